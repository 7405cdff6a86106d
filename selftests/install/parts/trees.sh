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
	sentence 'not a configured and prepared kernel tree'
	copy_headers
	sentence 'was built with rustc' RUSTC=true
	sed -i /^CONFIG_INFINIBAND_ON_DEMAND_PAGING=/d "$TREE/.config"
	sentence 'without CONFIG_INFINIBAND_ON_DEMAND_PAGING'
	sed -i /^CONFIG_RUST=/d "$TREE/.config"
	sentence 'without CONFIG_RUST'
	echo 6.12.0 >"$TREE/include/config/kernel.release"
	sentence 'is Linux 6.12.0'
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
check "what the metadata needs and lacks is named" missing_sources
check "the source of another version is refused" other_source
