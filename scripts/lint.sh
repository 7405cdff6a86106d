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

# clippy_module KERNEL [MAKE-ARGUMENT...]: with the kernel's own lints, whose settings are in its source.
clippy_module() {
	virtme-config/kernel.sh "$1"
	make -s -j"$(nproc)" KDIR="$CACHE/$1" BUILD="build/clippy-$1" CLIPPY=1 CLIPPY_CONF_DIR="$CACHE/linux" \
		KRUSTFLAGS=-Dwarnings "${@:2}" modules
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
	clippy_module stock CC=x86_64-linux-gnu-gcc-14
	;;
clippy-debug)
	# Some code is compiled only with that kernel's options.
	clippy_module debug
	;;
panics)
	virtme-config/modules.sh stock
	scripts/panics.py build/stock/roxide.ko
	;;
layers)
	roots=(drivers/provider/direct/roxidedv.rs)
	for crate in kext ibcore softrdma roce roxide provider pingpong; do
		roots+=("drivers/$crate/$crate.rs")
	done
	python3 -B scripts/imports_test.py --quiet
	scripts/imports.py "${roots[@]}"
	lines=$(find include-shim -name '*.[ch]' -exec cat {} + | wc -l)
	((lines <= 550)) || die "include-shim has $lines lines of C, and may have 550"
	;;
shellcheck)
	# It is slow and has no cache of its own.
	mapfile -t scripts < <(sources -name '*.sh' | sort)
	scripts+=(.ci/run)
	step shellcheck "$(sha256sum "${scripts[@]}" /usr/bin/shellcheck | digest -)" "running shellcheck" \
		shellcheck -x "${scripts[@]}"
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
