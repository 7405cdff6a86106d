# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The settings that choose a guest, and what the test bed chooses by itself.

# chosen KERNEL [VARIABLE=VALUE...]
chosen() {
	# shellcheck disable=SC2016 # the inner shell expands them
	env "${@:2}" bash -c 'source virtme-config/lib.sh; source virtme-config/target.sh
		choose_target "$0"; echo "$TARGET/$GUEST_RDMA_CORE"' "$1"
}

settings_as_typed() {
	equal "$(chosen stock SERIES="$KERNEL_SERIES" GUEST_ARCH=AMD64 GUEST_RDMA_CORE=56)" stock/
	equal "$(chosen $' RT\r' SERIES=' 7.99 ' GUEST_ARCH=$'AArch64\r')" rt-7.99-arm64/
	equal "$(chosen Debug GUEST_RDMA_CORE=' v65.0')" debug/65
}

bad_settings() {
	refused "KERNEL is stock, .* not '64k'" chosen 64k
	refused "for arm64, KERNEL is .* not 'debug'" chosen debug GUEST_ARCH=arm64
	refused "SERIES is .* not '7.1'" chosen stock SERIES=7.1
	refused "GUEST_ARCH is .* not 'riscv64'" chosen stock GUEST_ARCH=riscv64
	refused "GUEST_RDMA_CORE is .* not '55'" chosen stock GUEST_RDMA_CORE=55
}

bad_options() {
	refused "hosts is 0 to 8" virtme-config/ci.sh --hosts 9 true
	refused "driver is .* not 'mlx5'" virtme-config/ci.sh --driver=mlx5 true
	refused "mtu is 1280 to 65535" virtme-config/ci.sh --mtu 1000 true
	refused "1 to 8 CPUs" virtme-config/ci.sh --cpus 0 true
	refused "512M of memory or more" virtme-config/ci.sh --memory '64 MiB' true
	refused "no folder" virtme-config/ci.sh --dir absent true
	refused "no option --path, only --hosts" virtme-config/ci.sh --path / true
	refused "not the name of a Debian package" virtme-config/enter.sh --packages --purge true
}

# series_among SERIES...: the default, when the archive has just those.
series_among() (
	# shellcheck source=virtme-config/archive.sh
	source virtme-config/archive.sh
	in_archive=("$@")
	# shellcheck disable=SC2317 # default_series calls it
	apt-cache() { printf 'linux-source-%s\n' "${in_archive[@]}"; }
	default_series
)

series_leave_the_archive() {
	equal "$(series_among 6.12 "${TESTED_SERIES[@]}" 9.1)" "${TESTED_SERIES[0]}"
	equal "$(series_among 6.12 "$OLDEST_SERIES" 9.1)" "$OLDEST_SERIES"
	equal "$(series_among 6.12 9.10 9.9)" 9.9
	refused "no source of Linux $OLDEST_SERIES or later; set DEBIAN_MIRROR" series_among 6.12
}

# kvm_with COMMAND: probes a machine that claims to have KVM, and whose QEMU does that.
kvm_with() {
	mkdir -p "$SCRATCH/bin"
	printf '#!/bin/sh\n%s\n' "$1" >"$SCRATCH/bin/qemu-system-x86_64"
	chmod +x "$SCRATCH/bin/qemu-system-x86_64"
	echo 'flags : svm' >"$SCRATCH/cpuinfo"
	# shellcheck disable=SC2016 # the inner shell expands it
	PATH=$SCRATCH/bin:$PATH KVM_SECONDS=1 unshare --mount bash -ec 'mount --bind "$0" /proc/cpuinfo
		mount -t tmpfs dev /dev; touch /dev/{kvm,null}; source virtme-config/qemu.sh; kvm_works vmlinuz' "$SCRATCH/cpuinfo"
}

kvm_must_boot_a_kernel() {
	silent kvm_with 'echo Kernel panic - not syncing: VFS: Unable to mount root fs'
	refused 'the guest is emulated' kvm_with 'echo KVM: entry failed; exit 1'
	refused 'the guest is emulated' kvm_with 'exec sleep 60'
}

check "settings work as people type them" settings_as_typed
check "a bad setting is named" bad_settings
check "a bad option of ci.sh is named" bad_options
check "the default series follows the archive" series_leave_the_archive
check "KVM is used only if it boots a kernel" kvm_must_boot_a_kernel
