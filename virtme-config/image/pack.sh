#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# pack.sh FILE [PACKAGE...]
# Makes an image of the guest that KERNEL and SERIES choose. It is the script run.sh and then,
# each at a multiple of 1 MiB, the kernel, an initramfs and a squashfs of the root. Runs
# inside the root, after the modules are built.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=virtme-config/archive.sh
source "$CHECKOUT/virtme-config/archive.sh"
# shellcheck source=virtme-config/target.sh
source "$CHECKOUT/virtme-config/target.sh"

# What initramfs-init.sh needs in order to mount the root and the host's folders.
BOOT_MODULES=(virtio_{pci,blk,console} squashfs overlay 9p 9pnet_virtio)
# Drivers for hardware that the guest lacks.
UNUSED=(sound drivers/{bluetooth,comedi,gpu,hid,hwmon,iio,input,media,platform,staging,usb}
	drivers/net/{can,dsa,ethernet,usb,wireless} drivers/infiniband/hw)
HERE=$CHECKOUT/virtme-config/image

make_root() {
	mmdebstrap --mode=root --variant=essential --skip=setup/mknod --include="$(guest_packages) $*" \
		--dpkgopt=path-exclude=/usr/share/{doc,info,locale,man}/\* trixie "$ROOT" "deb $MIRROR trixie main"
	mkdir -p "$ROOT"/{mnt/{job,share},roxide/build/results,usr/lib/modules}

	tar -C "$MODULES" --exclude="$RELEASE"/{build,extra,source,vmlinuz.unsigned} \
		"${UNUSED[@]/#/--exclude=$RELEASE/kernel/}" -c "$RELEASE" | tar -C "$ROOT/usr/lib/modules" -x
	install -D -t "$ROOT/usr/lib/modules/$RELEASE/updates" "build/$TARGET/modules"/{roxide,rdma_pingpong}.ko
	depmod --basedir "$ROOT" "$RELEASE"

	cp -a --parents build/provider/{libroxide*,bin} drivers/provider/include selftests/guest/lib{,.sh} \
		virtme-config/{guest.sh,ci-guest.sh,image/init.sh} "$ROOT/roxide"
	cp --parents "$CACHE/linux/tools/testing/selftests/kselftest/ktap_helpers.sh" "$ROOT"
	mksquashfs "$ROOT" "$SCRATCH/squashfs" -comp zstd -Xcompression-level 6 -no-xattrs -no-progress
}

make_initramfs() {
	local folder=$SCRATCH/initramfs number=100 module

	install -D "$ROOT/usr/bin/busybox" "$folder/bin/busybox"
	install "$HERE/initramfs-init.sh" "$folder/init"
	mkdir "$folder"/{dev,modules,lower,upper,root}
	# Their names give the order of loading.
	modprobe --dirname "$ROOT" --set-version "$RELEASE" --show-depends --all "${BOOT_MODULES[@]}" |
		awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | while read -r module; do
		((++number))
		xzcat --force "$module" >"$folder/modules/$number.ko"
	done
	(cd "$folder" && find . | cpio --create --format=newc --quiet) >"$SCRATCH/initrd"
}

# The script has each part's place, so the parts are laid out first.
assemble() {
	local part places=()

	truncate --size 1M "$SCRATCH/image"
	for part in "$MODULES/$RELEASE/vmlinuz.unsigned" "$SCRATCH"/{initrd,squashfs}; do
		places+=("$(stat --format %s "$SCRATCH/image") $(stat --format %s "$part")")
		cat "$part" >>"$SCRATCH/image"
		truncate --size %1M "$SCRATCH/image"
	done
	{
		printf '#!/bin/bash\nset -euo pipefail\n'
		declare -p places
		echo "IMAGE_SIZE=$(stat --format %s "$SCRATCH/image")"
		declare -f die clean
		cat "$CHECKOUT"/virtme-config/{settings,qemu}.sh
		grep -v '^source ' "$HERE/run.sh"
	} | dd of="$SCRATCH/image" conv=notrunc status=none
}

file=$1
shift
choose_target "${KERNEL:-stock}"
[[ $FLAVOUR && ! $GUEST_ARCH$GUEST_RDMA_CORE ]] || die "an image has one of Debian's x86-64 kernels, and its rdma-core"
RELEASE=$(target_release)
SCRATCH=$(mktemp -d -p "$CACHE")
trap 'rm -rf --one-file-system "$SCRATCH"' EXIT
ROOT=$SCRATCH/root

with_progress "making the image's root (about 2 minutes)" "$CACHE/logs/image.log" make_root "$@"
make_initramfs
assemble
install "$SCRATCH/image" "$file"
