#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# own-kernel.sh KDIR [MAKE-ARGUMENT...]
# Builds the modules against a developer's built tree, and copies what a guest needs of that
# tree to build/own. Runs on the host, where the tree's compilers are.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/lib.sh"

# What a guest needs in order to boot, and to have hosts with links.
NEEDED=(X86_64 BINFMT_{ELF,SCRIPT} BLK_DEV_INITRD DEVTMPFS PROC_FS SYSFS TMPFS OVERLAY_FS 9P_FS NET_9P_VIRTIO
	VIRTIO_{PCI,CONSOLE} ACPI SERIAL_8250_CONSOLE UNIX NET_NS VETH DUMMY INFINIBAND_ADDR_TRANS)

tree=$1 output=$CHECKOUT/build/own
shift

"$CHECKOUT/packaging/check-tree.sh" "$tree" "${NEEDED[@]}"
[[ -f $tree/arch/x86/boot/bzImage && -f $tree/modules.order ]] ||
	die "$tree has no kernel to boot; run 'make bzImage modules' there"
release=$(<"$tree/include/config/kernel.release")

echo "roxide: building the module for Linux $release" >&2
"$CHECKOUT/packaging/build-module.sh" "$tree" "$output" "$CHECKOUT/build/metadata" -s -j"$(nproc)" TEST_MODULES=1 "$@" >&2

identity=$(realpath "$tree" | digest - "$tree"/{arch/x86/boot/bzImage,modules.order})
identity+=$(find "$tree/" -name '*.ko' -printf '%T@\n' | digest -)
[[ ! -f $output/boot/identity || $(<"$output/boot/identity") != "$identity" ]] || exit 0
rm -rf "${output:?}/boot"
make -s -C "$tree" "$@" INSTALL_MOD_PATH="$output/boot/usr" INSTALL_MOD_STRIP=1 DEPMOD=true modules_install >&2
cp "$tree/arch/x86/boot/bzImage" "$output/boot/usr/lib/modules/$release/vmlinuz.unsigned"
echo "$identity" >"$output/boot/identity"
