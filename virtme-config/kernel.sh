#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kernel.sh stock|debug
# Makes /cache/NAME a tree that modules build against. Runs inside the root.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/lib.sh"

RELEASE=$(</etc/stock-kernel)
SOURCE=$CACHE/linux
FRAGMENT=$CHECKOUT/virtme-config/debug.config
BUILD=$CACHE/${1-}

# Code that never touches a driver's objects, and in which an emulated guest
# spends most of its time: booting, starting programs and unwinding stacks.
UNCHECKED='arch/% crypto/% fs/% init/% ipc/% mm/% security/% net/9p/% lib/zstd/%'
UNCHECKED+=' drivers/acpi/% drivers/char/% drivers/pci/% drivers/tty/% drivers/virtio/%'
UNCHECKED+=' kernel/cgroup/% kernel/events/% kernel/irq/% kernel/module/% kernel/printk/%'
UNCHECKED+=' kernel/sched/% kernel/extable kernel/kallsyms kernel/stacktrace'

kmake() {
	make -C "$SOURCE" O="$BUILD" -j"$(nproc)" "$@"
}

unpack() {
	rm -rf "$SOURCE" "$CACHE"/{stock,debug} "$CACHE"/stamps/{stock,debug}
	mkdir "$SOURCE"
	tar -C "$SOURCE" --strip-components=1 -xf "/usr/src/linux-source-$KERNEL_SERIES.tar.xz"
}

prepare_stock() {
	# Debian's headers lack the `kernel` crate's metadata.
	KSOURCE=$SOURCE "$CHECKOUT/packaging/rust-metadata.sh" "/usr/src/linux-headers-$RELEASE" "$BUILD"

	# Debian leaves out siw, which the benchmarks compare against.
	rm -rf "$BUILD/siw"
	cp -r "$SOURCE/drivers/infiniband/sw/siw" "$BUILD/siw"
	make -C "$BUILD" -j"$(nproc)" M="$BUILD/siw" CONFIG_RDMA_SIW=m modules
	install -D -t "/lib/modules/$RELEASE/updates" "$BUILD/siw/siw.ko"
}

# Rust with KASAN needs Clang.
build_debug() {
	local lost

	# Kbuild expands this in each folder, unless that folder's Makefile sets it.
	export KASAN_SANITIZE="\$(if \$(filter $UNCHECKED,\$(obj)/\$(target-stem)),n)"

	mkdir -p "$BUILD"
	kmake CC=clang KCONFIG_ALLCONFIG="$FRAGMENT" allnoconfig
	lost=$(grep ^CONFIG_ "$FRAGMENT" | grep -vxFf "$BUILD/.config" || true)
	[[ -z $lost ]] || die "these options did not stick:" $'\n'"$lost"
	kmake CC=clang bzImage modules
	rm -rf "$BUILD/installed"
	kmake CC=clang INSTALL_MOD_PATH="$BUILD/installed" modules_install
}

[[ ${1-} =~ ^(stock|debug)$ ]] || die "KERNEL is 'stock' or 'debug', not '${1-}'"

tools=$({ echo "$RELEASE"; rustc --version; gcc-14 --version; bindgen --version; } | digest -)
step source "$tools" "unpacking Linux $RELEASE (about 1 minute)" unpack
case $1 in
stock) step stock "$tools" "preparing the stock kernel's tree (about 3 minutes)" prepare_stock ;;
debug) step debug "$tools $(digest "$FRAGMENT" - <<<"$UNCHECKED")" "building the debug kernel (about 20 minutes on two cores)" build_debug ;;
esac
