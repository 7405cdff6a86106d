#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# check-tree.sh KDIR [OPTION...]
# Says in one sentence why the module cannot be built against a kernel tree, or which of
# those further options the tree lacks.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/../virtme-config/lib.sh"

tree=$1
shift

has() {
	grep -qE "^CONFIG_$1=[ym]" "$tree/.config"
}

[[ -f $tree/.config && -f $tree/include/config/kernel.release ]] ||
	die "$tree is not a configured and prepared kernel tree; install the kernel's headers, or name a tree with KDIR="
release=$(<"$tree/include/config/kernel.release")
is_recent_enough "$(series_of "$release")" || die "$tree is Linux $release, and the module needs $OLDEST_SERIES or later"
has X86_64 || has ARM64 || die "$tree is for neither x86-64 nor arm64"
missing=''
for option in RUST MODULES INFINIBAND_{USER_ACCESS,VIRT_DMA,ON_DEMAND_PAGING} IPV6 NETFILTER CRC32 "$@"; do
	has "$option" || missing+=${missing:+, }CONFIG_$option
done
[[ -z $missing ]] || die "$tree is configured without $missing"
[[ -f $tree/Module.symvers ]] ||
	die "$tree has no Module.symvers; build its modules, or copy the file from the kernel's header package"

wanted=$(sed -n 's/^CONFIG_RUSTC_VERSION_TEXT="\(.*\)"/\1/p' "$tree/.config")
[[ $("${RUSTC:-rustc}" --version 2>/dev/null) == "$wanted" ]] ||
	die "$tree was built with $wanted, so the module must be too; name that compiler with RUSTC="
command -v "${BINDGEN:-bindgen}" >/dev/null || die "bindgen is not installed"
