# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What vm.sh and an image share: choosing KVM or emulation, and judging how a guest ended.

# How the kernel opens a report of a bug.
REPORTS='WARNING:|BUG:|kernel BUG at|Oops|Kernel panic|general protection fault|UBSAN:|ODEBUG:|CFI failure'
REPORTS+='|INFO: (task .* blocked|rcu_.* stall|trying to register)|rust_kernel: panicked'
REPORTS+='|unregister_netdevice: waiting|ref_tracker: [^m]'

# For an emulated x86-64 guest. Five-level paging makes each TLB miss dearer, and on a
# busy host the TSC can be calibrated against the PIT many times too slow.
# shellcheck disable=SC2034 # used by the scripts that source this file
EMULATION=(-cpu 'max,la57=off' -machine pit=off)

# kvm_works KERNEL-IMAGE: /dev/kvm can exist, and even open, where no guest runs. So this
# boots the kernel until it wants a root, which it is not given.
kvm_works() {
	local console

	grep -qwE 'vmx|svm' /proc/cpuinfo && [[ -w /dev/kvm ]] || return
	console=$(timeout --kill-after=5 "${KVM_SECONDS:-20}" qemu-system-x86_64 -accel kvm -cpu host -smp 2 -m 1G \
		-nodefaults -display none -serial stdio -no-reboot -kernel "$1" \
		-append 'console=ttyS0 quiet panic=-1 kunit.enable=0' </dev/null 2>&1) || true
	[[ $console != *'Unable to mount root'* ]] || return 0
	echo "roxide: KVM did not boot a kernel, so the guest is emulated" >&2
	return 1
}

# judge STATUS LOG LOG-NAME: exits as the guest's command did, unless its kernel has reported a bug.
judge() {
	if grep -aqE "$REPORTS" "$2"; then
		grep -aE -m 1 -A 80 "$REPORTS" "$2" >&2
		die "the kernel reported a bug; its log is $3"
	fi
	case $1 in
	0) grep -aq 'Linux version' "$2" || die "the kernel's log was not captured, so a bug could have gone unseen" ;;
	124 | 137) die "the script failed with status $1, or did not finish in TIMEOUT=$TIMEOUT seconds" ;;
	*) echo "roxide: the script failed with status $1" >&2 && exit "$1" ;;
	esac
}
