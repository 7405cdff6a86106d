#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# vm.sh [SCRIPT [ARGUMENT...]]
# Boots a guest and runs SCRIPT, or a shell. Runs inside the root, after the
# modules are built; KERNEL, COUNTED, TIMEOUT, NICS and PROVIDER are as for `make vm`.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/lib.sh"

: "${KERNEL:=stock}" "${COUNTED:=0}" "${TIMEOUT:=1800}" "${NICS:=0}" "${PROVIDER:=stock}"

# How the kernel opens a report of a bug.
REPORTS='WARNING:|BUG:|kernel BUG at|Oops|Kernel panic|general protection fault|UBSAN:|ODEBUG:'
REPORTS+='|INFO: (task .* blocked|rcu_.* stall|trying to register)|rust_kernel: panicked'
REPORTS+='|unregister_netdevice: waiting|ref_tracker: [^m]'

# /dev/kvm can exist, and even open, on a processor that cannot virtualise.
kvm_works() {
	grep -qwE 'vmx|svm' /proc/cpuinfo && [[ -w /dev/kvm ]] &&
		echo quit | timeout 10 qemu-system-x86_64 -accel kvm -cpu host -nodefaults \
			-display none -monitor stdio -S &>/dev/null
}

[[ $TIMEOUT =~ ^[1-9][0-9]*$ ]] || die "TIMEOUT is a number of seconds, not '$TIMEOUT'"
[[ $PROVIDER =~ ^(stock|roxide)$ ]] || die "PROVIDER is 'stock' or 'roxide', not '$PROVIDER'"

if [[ $KERNEL == stock ]]; then
	release=$(</etc/stock-kernel)
	image=/lib/modules/$release/vmlinuz.unsigned
else
	release=$(<"$CACHE/debug/include/config/kernel.release")
	ln -sfn "$CACHE/debug/installed/lib/modules/$release" "/lib/modules/$release"
	image=$CACHE/debug/arch/x86/boot/bzImage
fi

# The link leads to whichever checkout is mounted, so the index changes only
# with the modules' names, aliases and dependencies.
modules=$CHECKOUT/build/$KERNEL/modules
mkdir -p "$modules"
ln -sfn "$modules" "/lib/modules/$release/extra"
index=$({
	cat "$CACHE/stamps/$KERNEL"
	find "$modules" -name '*.ko' -exec modinfo {} + | sed -nE '/^(name|alias|depends):/p'
} | digest -)
step "index-$KERNEL" "$release $index" "indexing the $KERNEL kernel's modules" depmod "$release"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
: >"$scratch/kernel.log"
results=$CHECKOUT/build/results
mkdir -p "$results"
# From here, virtme-ng looks for the modules in /lib/modules and nowhere else.
cp "$image" "$scratch/vmlinuz"

# 9p throughout: with virtiofs, emulated programs crash at random.
virtme=(virtme-run --kimg "$scratch/vmlinuz" --mods use --force-9p --name roxide --memory 4G
	--cwd "$CHECKOUT" --overlay-rwdir /tmp --rwdir "$results=$results" --kopt loglevel=7
	--force-initramfs --kopt "init=$CHECKOUT/virtme-config/init.sh")
# shellcheck disable=SC2054 # the commas are QEMU's
qemu=(-virtfs local,path=/,mount_tag=cached,security_model=none,readonly=on,multidevs=remap)
# Setting up unused serial ports would be much of a debug boot.
qemu+=(-global virtio-serial-pci.max_ports=2)
if [[ $PROVIDER == roxide ]]; then
	# As on a host that has it installed: libibverbs loads the last line first.
	drivers=/etc/libibverbs.d/rxe.driver
	cat "$drivers" - <<<"driver $CHECKOUT/build/provider/libroxide" >"$scratch/rxe.driver"
	mount --bind "$scratch/rxe.driver" "$drivers"
	trap 'umount --lazy "$drivers"; rm -rf "$scratch"' EXIT
	virtme+=(--kopt PROVIDER=roxide)
fi
[[ $KERNEL != debug ]] || virtme+=(--kopt kunit.enable=1 --kopt kunit.autorun=1)
[[ $NICS != 1 ]] || virtme+=(--net loop)
if [[ $COUNTED == 1 ]]; then
	# With ERMS, a copy would count as one instruction a byte.
	virtme+=(--cpus 1 --disable-kvm --kopt COUNTED=1)
	qemu+=(-cpu 'max,-erms,-fsrm' -icount 'shift=0,sleep=off')
elif kvm_works; then
	virtme+=(--cpus 2)
else
	# Five-level paging makes each emulated TLB miss dearer.
	virtme+=(--cpus 2 --disable-kvm --kopt tsc=reliable)
	# On a busy host the TSC can be calibrated against the PIT many times too slow.
	qemu+=(-cpu 'max,la57=off' -machine pit=off)
fi

if (($# == 0)); then
	[[ -t 0 ]] || die "a shell needs a terminal; give SCRIPT=file to run without one"
	"${virtme[@]}" --overlay-rwdir /etc --qemu-opts "${qemu[@]}"
	exit
fi

# The kernel's log leaves by a port of its own, so it survives a crash.
qemu+=(-serial "file:$scratch/kernel.log")
virtme+=(--kopt 'earlycon=uart8250,io,0x2f8' --kopt keep_bootcon) # only one ttyS can be a console
virtme+=(--kopt oops=panic)
command=$(printf '%q ' "$CHECKOUT/virtme-config/guest.sh" "$@")
status=0
timeout --kill-after=10 "$TIMEOUT" "${virtme[@]}" --script-sh "$command" \
	--qemu-opts "${qemu[@]}" </dev/null 2>&1 | cat || status=$?
: "${KERNEL_LOG:=build/$KERNEL/kernel.log}"
cp "$scratch/kernel.log" "$CHECKOUT/$KERNEL_LOG"

if grep -aqE "$REPORTS" "$scratch/kernel.log"; then
	grep -aE -m 1 -A 80 "$REPORTS" "$scratch/kernel.log" >&2
	die "the kernel reported a bug; its log is $KERNEL_LOG"
fi
case $status in
0) grep -aq 'Linux version' "$scratch/kernel.log" || die "the kernel's log was not captured, so a bug could have gone unseen" ;;
124 | 137) die "the script failed with status $status, or did not finish in TIMEOUT=$TIMEOUT seconds" ;;
*) echo "roxide: the script failed with status $status" >&2 && exit "$status" ;;
esac
