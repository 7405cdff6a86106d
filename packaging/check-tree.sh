#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# check-tree.sh KDIR
# Says in one sentence why the module cannot be built against a kernel tree.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/../virtme-config/lib.sh"

tree=$1

has() {
	grep -qE "^CONFIG_$1=[ym]" "$tree/.config"
}

[[ -f $tree/.config && -f $tree/include/config/kernel.release ]] ||
	die "$tree is not a configured and prepared kernel tree; install the kernel's headers, or name a tree with KDIR="
release=$(<"$tree/include/config/kernel.release")
[[ $release =~ ^${KERNEL_SERIES/./\\.}([^0-9]|$) ]] ||
	die "$tree is Linux $release, and the module needs $KERNEL_SERIES"
for option in RUST MODULES 64BIT INFINIBAND_{USER_ACCESS,VIRT_DMA,ON_DEMAND_PAGING} NETFILTER CRC32; do
	has "$option" || die "$tree is configured without CONFIG_$option"
done
! has PREEMPT_RT || die "$tree is a PREEMPT_RT kernel, which the module does not support"
[[ -f $tree/Module.symvers ]] ||
	die "$tree has no Module.symvers; build its modules, or copy the file from the kernel's header package"

wanted=$(sed -n 's/^CONFIG_RUSTC_VERSION_TEXT="\(.*\)"/\1/p' "$tree/.config")
[[ $("${RUSTC:-rustc}" --version 2>/dev/null) == "$wanted" ]] ||
	die "$tree was built with $wanted, so the module must be too; name that compiler with RUSTC="
command -v "${BINDGEN:-bindgen}" >/dev/null || die "bindgen is not installed"
