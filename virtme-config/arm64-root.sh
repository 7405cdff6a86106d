#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Makes the root of an arm64 guest, with GUEST_PACKAGES, and prints its folder. The packages
# are only unpacked, since their scripts cannot run here. Runs inside the root.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=virtme-config/archive.sh
source "$CHECKOUT/virtme-config/archive.sh"

PACKAGES="$(guest_packages) ${GUEST_PACKAGES-}"
NAME=arm64-root-$(digest - <<<"$PACKAGES")
ROOT=$CACHE/$NAME

unpack() {
	rm -rf --one-file-system "$ROOT"
	mmdebstrap --mode=root --variant=extract --architectures=arm64 --skip=setup/mknod,check/qemu \
		--include='?essential' --include="$PACKAGES" trixie "$ROOT" "deb $MIRROR trixie main"
	cp /etc/{fstab,group,hosts,nsswitch.conf,passwd,shadow} "$ROOT/etc"
	mkdir -p "$ROOT"/{media,mnt}
	ln -s mawk "$ROOT/usr/bin/awk"
	ln -s /usr/bin/busybox "$ROOT/usr/sbin/poweroff"
}

step "$NAME" trixie "making an arm64 root (about 1 minute)" unpack
echo "$ROOT"
