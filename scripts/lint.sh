#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# lint.sh CHECK
# One of the static checks of `make test`. Runs inside the root.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/../virtme-config/lib.sh"
cd "$CHECKOUT"

# sources [FIND-TEST...]: the project's files, with no need for git.
sources() {
	find . \( -name .git -o -name build -o -name target -o -name __pycache__ \) -prune -o \
		-type f "$@" -print
}

case ${1-} in
rustfmt)
	sources -name '*.rs' | xargs rustfmt --check
	;;
clippy-host)
	cargo clippy --locked --target-dir build/cargo --all-targets -- -D warnings
	virtme-config/provider.sh
	RDMA_CORE_BINDINGS=$CHECKOUT/build/provider/bindings.rs cargo clippy --locked \
		--target-dir build/cargo --profile provider --package roxide-provider \
		--lib --examples -- -D warnings
	# Only its panic handler calls abort, and that is kept only if something can reach it.
	imports=$(nm --dynamic --undefined-only build/provider/libroxide.so)
	[[ $imports != *" abort@"* ]] || die "something in the provider can panic"
	;;
clippy-fuzz)
	selftests/fuzz/run.sh lint
	;;
clippy-kernel)
	# The kernel's own lints apply too.
	virtme-config/kernel.sh debug
	make -s -j"$(nproc)" KDIR="$CACHE/debug" BUILD=build/clippy CLIPPY=1 KRUSTFLAGS=-Dwarnings modules
	;;
panics)
	virtme-config/modules.sh stock
	scripts/panics.py build/stock/roxide.ko
	;;
shellcheck)
	sources -name '*.sh' | xargs shellcheck -x .ci/run
	;;
ruff)
	sources -name '*.py' | xargs ruff check --no-cache
	sources -name '*.py' | xargs ruff format --no-cache --check
	;;
mypy)
	# Debian's matplotlib has no type information.
	mypy --strict --ignore-missing-imports --cache-dir build/mypy scripts/*.py bench/*.py
	;;
spdx)
	missing=$(sources ! -name LICENSE ! -name Cargo.lock ! -name '*.png' ! -name '*.ko' |
		xargs grep -L 'SPDX-License-Identifier: GPL-2.0' || true)
	[[ -z $missing ]] || die "these files have no SPDX header:" $'\n'"$missing"
	;;
*)
	die "there is no check '${1-}'"
	;;
esac
