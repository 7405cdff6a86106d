#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kernel.sh KERNEL
# Makes that kernel ready to boot, and a tree that modules build against: see
# target.sh. Runs inside the root.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=virtme-config/archive.sh
source "$CHECKOUT/virtme-config/archive.sh"
# shellcheck source=virtme-config/target.sh
source "$CHECKOUT/virtme-config/target.sh"

# Code that never touches a driver's objects, and in which an emulated guest
# spends most of its time: booting, starting programs and unwinding stacks.
UNCHECKED='arch/% crypto/% fs/% init/% ipc/% mm/% security/% net/9p/% lib/zstd/%'
UNCHECKED+=' drivers/acpi/% drivers/char/% drivers/pci/% drivers/tty/% drivers/virtio/%'
UNCHECKED+=' kernel/cgroup/% kernel/events/% kernel/irq/% kernel/module/% kernel/printk/%'
UNCHECKED+=' kernel/sched/% kernel/extable kernel/kallsyms kernel/stacktrace'

kmake() {
	make -C "$SOURCE" O="$TREE" -j"$(nproc)" "${TOOLS[@]}" "$@"
}

# The stock kernel is installed in the root. The others are only unpacked, so that DKMS does not see them.
download() {
	local downloads=$CACHE/apt/$TARGET package

	rm -rf "$downloads" "$TREE.boot"
	use_archive "$downloads" "deb $MIRROR trixie-backports main"
	kernel_packages "$VERSION" "$FLAVOUR" | env -C "$downloads" xargs apt-get download ||
		die "if Debian no longer has Linux $VERSION, delete the cache's stamps/{packages,source*} to get a later one"
	for package in "$downloads"/*.deb; do
		dpkg-deb --extract "$package" "$TREE.boot"
	done
	sed -i "s|^include /|include $TREE.boot/|" "$TREE.boot/usr/src/linux-headers-$1/Makefile"
	rm -rf "$downloads"
}

# add_modules RELEASE FOLDER MAKE-ARGUMENT...: builds what Debian leaves out of a folder of the source.
add_modules() {
	local copy=$TREE/${2//\//-}

	cp -r "$SOURCE/$2" "$copy"
	make -C "$TREE" -j"$(nproc)" M="$copy" "${TOOLS[@]}" "${@:3}" modules
	install -D -t "$MODULES/$1/updates" "$copy"/*.ko
}

prepare_debians() {
	local release

	release=$(debian_release "$VERSION" "$FLAVOUR")
	rm -rf "$TREE"
	[[ $TARGET == stock ]] || download "$release"
	# Debian's headers lack the `kernel` crate's metadata.
	KSOURCE=$SOURCE "$CHECKOUT/packaging/rust-metadata.sh" "${MODULES%/lib/modules}/src/linux-headers-$release" \
		"$TREE" "${TOOLS[@]}"
	# The benchmarks compare against siw. A guest has its root by 9p, and rxe as a peer.
	[[ $TARGET != stock ]] || add_modules "$release" drivers/infiniband/sw/siw CONFIG_RDMA_SIW=m
	if [[ $KERNEL == cloud ]]; then
		add_modules "$release" net/9p CONFIG_NET_9P{,_VIRTIO}=m
		add_modules "$release" fs/9p CONFIG_9P_FS=m KBUILD_EXTRA_SYMBOLS="$TREE/net-9p/Module.symvers"
		add_modules "$release" drivers/infiniband/sw/rxe CONFIG_RDMA_RXE=m
	fi
}

build() {
	local image

	# Kbuild expands this in each folder, unless that folder's Makefile sets it.
	export KASAN_SANITIZE="\$(if \$(filter $UNCHECKED,\$(obj)/\$(target-stem)),n)"

	"$CHECKOUT/virtme-config/configure.sh" "$SOURCE" "$TREE" "${FRAGMENTS[*]}" "${TOOLS[@]}"
	image=$(kmake -s image_name)
	kmake "${image##*/}" modules
	rm -rf "$TREE.boot"
	kmake INSTALL_MOD_PATH="$TREE.boot/usr" modules_install
	cp "$TREE/$image" "$MODULES/$(target_release)/vmlinuz.unsigned"
}

choose_target "${1-}"
"$CHECKOUT/virtme-config/source.sh"
[[ $TARGET != own ]] || exit 0

VERSION=$(<"$SOURCE/.debian-version")
key=$({ echo "$VERSION"; rustc --version; gcc-14 --version; bindgen --version; } | digest -)
if [[ $FLAVOUR ]]; then
	step "$TARGET" "$key" "preparing the $TARGET kernel's tree (about 3 minutes)" prepare_debians
else
	files=("${FRAGMENTS[@]/#/$CHECKOUT/virtme-config/}")
	key+=" $(digest "${files[@]/%/.config}" - <<<"$UNCHECKED")"
	step "$TARGET" "$key" "building the $TARGET kernel (up to 20 minutes on two cores)" build
fi
