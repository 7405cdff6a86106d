#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# build-module.sh KDIR BUILD METADATA [MAKE-ARGUMENT...]
# Builds BUILD/roxide.ko. If KDIR lacks the Rust metadata, as header packages do,
# a tree that has it is made and kept in the folder METADATA.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/../virtme-config/lib.sh"

tree=$1 build=$2 metadata=$3
shift 3

"$CHECKOUT/packaging/check-tree.sh" "$tree"
if [[ ! -f $tree/rust/libkernel.rmeta ]]; then
	headers=$tree
	tree=$metadata/$(<"$headers/include/config/kernel.release")
	"$CHECKOUT/packaging/rust-metadata.sh" "$headers" "$tree" "$@"
fi
mkdir -p "$build"
make -C "$tree" M="$CHECKOUT" MO="$(realpath "$build")" "$@" modules || {
	series=$(series_of "$(<"$tree/include/config/kernel.release")")
	[[ " ${TESTED_SERIES[*]} " == *" $series "* ]] ||
		die "the module has been tested on Linux ${TESTED_SERIES[*]}, and does not build for $series:" \
			"use one of those or a later roxide, or see Documentation/porting.md"
	exit 1
}
