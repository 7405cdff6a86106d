#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# lint.sh CHECK [KERNEL]
# One of the static checks of `make test`. Runs inside the root.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/../virtme-config/lib.sh"
# shellcheck source=virtme-config/target.sh
source "$CHECKOUT/virtme-config/target.sh"
cd "$CHECKOUT"

# sources [FIND-TEST...]: the project's files, with no need for git.
sources() {
	find . \( -name .git -o -name build -o -name target -o -name __pycache__ \) -prune -o \
		-type f "$@" -print
}

# clippy_module KERNEL: with the kernel's own lints, whose settings are in its source.
clippy_module() {
	choose_target "$1"
	virtme-config/kernel.sh "$KERNEL"
	make -s -j"$(nproc)" KDIR="$TREE" BUILD="build/clippy-$TARGET" CLIPPY=1 CLIPPY_CONF_DIR="$SOURCE" \
		KRUSTFLAGS=-Dwarnings "${TOOLS[@]}" modules
}

case ${1-} in
rustfmt)
	sources -name '*.rs' | xargs rustfmt --check
	;;
clippy-host)
	cargo clippy --locked --target-dir build/cargo --all-targets -- -D warnings
	cargo clippy --locked --target-dir build/cargo --profile tool --package roxide-run -- -D warnings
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
	clippy_module "${2:-stock}"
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
	roots=(drivers/provider/direct/roxidedv.rs tools/roxide-run/main.rs)
	for crate in kext ibcore softrdma roce rules roxide provider pingpong; do
		roots+=("drivers/$crate/$crate.rs")
	done
	python3 -B scripts/imports_test.py --quiet
	scripts/imports.py "${roots[@]}"
	# The trace events are declarations, and wrap nothing.
	lines=$(find include-shim -name '*.[ch]' ! -name 'trace.*' -exec cat {} + | wc -l)
	((lines <= 550)) || die "include-shim has $lines lines of wrappers, and may have 550"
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
