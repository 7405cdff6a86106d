#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Builds the packages for arm64, and the module from the source that DKMS would be given.
# Runs inside the root, with GUEST_ARCH=arm64.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/../../virtme-config/lib.sh"
# shellcheck source=virtme-config/target.sh
source "$CHECKOUT/virtme-config/target.sh"
cd "$CHECKOUT"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

choose_target stock
virtme-config/modules.sh stock
CROSS_COMPILE=aarch64-linux-gnu- CC=aarch64-linux-gnu-gcc dpkg-architecture --host-arch arm64 \
	--command packaging/deb.sh build/provider "$scratch"
dpkg-deb --extract "$scratch"/roxide-provider_*_arm64.deb "$scratch/root"
dpkg-deb --extract "$scratch"/roxide-dkms_*_all.deb "$scratch/root"
env -C "$scratch"/root/usr/src/roxide-* packaging/build-module.sh "$TREE" build unused -s -j"$(nproc)" "${TOOLS[@]}"
for file in "$scratch"/root/usr/{lib/aarch64-linux-gnu/{libroxide.so.1,libibverbs/librxe-*},src/*/build/roxide.ko}; do
	[[ $(readelf --file-header "$file") == *AArch64* ]] || die "${file##*/} is not for arm64"
done
