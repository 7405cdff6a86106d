# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# A tree that will not do gets one sentence.

TREE=$SCRATCH/tree

# The least of Debian's headers that gets as far as needing the source.
copy_headers() {
	rm -rf "$TREE"
	mkdir "$TREE"
	env -C "/usr/src/linux-headers-$RELEASE" \
		cp --parents .config Makefile Module.symvers include/config/kernel.release "$TREE"
}

# sentence REGEX [MAKE-ARGUMENT...]: that is all that make says, besides its own last line.
sentence() {
	refused "^roxide: [^"$'\n'"]*$1[^"$'\n'"]*"$'\n'"make[^"$'\n'"]*$" \
		make KDIR="$TREE" BUILD="$SCRATCH/build" METADATA="$SCRATCH/metadata" "${@:2}"
}

unsuitable_trees() {
	local version

	sentence 'not a configured and prepared kernel tree'
	copy_headers
	sentence 'was built with rustc' RUSTC=true
	sed -i /^CONFIG_INFINIBAND_ON_DEMAND_PAGING=/d "$TREE/.config"
	sentence 'without CONFIG_INFINIBAND_ON_DEMAND_PAGING'
	sed -i -e /^CONFIG_RUST=/d -e /^CONFIG_IPV6=/d "$TREE/.config"
	sentence 'without CONFIG_RUST, CONFIG_INFINIBAND_ON_DEMAND_PAGING, CONFIG_IPV6'
	for version in 6.12.0 7.1.9; do
		echo $version >"$TREE/include/config/kernel.release"
		sentence "is Linux $version"
	done
}

later_series_is_tried() {
	local version

	copy_headers
	mkdir "$TREE/rust"
	touch "$TREE/rust/libkernel.rmeta"
	printf 'modules:\n\t@echo tried; false\n' >"$TREE/Makefile"
	for version in 7.10.1 8.0.0-rc1; do
		echo $version >"$TREE/include/config/kernel.release"
		refused "tried.*does not build for ${version%.*}: .*porting.md" make KDIR="$TREE" BUILD="$SCRATCH/build"
	done
}

unbootable_trees() {
	copy_headers
	sentence 'has no kernel to boot' vm
	sed -i -e /^CONFIG_9P_FS=/d -e /^CONFIG_VETH=/d "$TREE/.config"
	sentence 'without CONFIG_9P_FS, CONFIG_VETH' vm
}

missing_sources() {
	copy_headers
	sentence 'which KSOURCE=/absent is not' KSOURCE=/absent
	sentence 'install rust-src' RUST_LIB_SRC=/absent
	mount --bind /dev/null "/usr/src/linux-source-$KERNEL_SERIES.tar.xz"
	defer umount "/usr/src/linux-source-$KERNEL_SERIES.tar.xz"
	sentence "install linux-source-$KERNEL_SERIES=$KERNEL_SERIES" KDIR="/lib/modules/$RELEASE/build"
}

other_source() {
	local source=$SCRATCH/linux

	copy_headers
	mkdir -p "$source"/{rust/kernel,scripts,drivers/{base,android/binder}}
	touch "$source"/{rust/kernel/lib.rs,scripts/generate_rust_target.rs,drivers/base/base.h}
	printf '%s = 1\n' VERSION PATCHLEVEL SUBLEVEL >"$source/Makefile"
	refused "needs the source of Linux $KERNEL_SERIES.*, but $source is 1.1.1" \
		make KDIR="$TREE" METADATA="$SCRATCH/metadata" KSOURCE="$source"
}

check "an unsuitable tree is refused in one sentence" unsuitable_trees
check "a series that is not known is tried" later_series_is_tried
check "a tree that a guest cannot boot is refused, with each option that it lacks" unbootable_trees
check "what the metadata needs and lacks is named" missing_sources
check "the source of another version is refused" other_source
