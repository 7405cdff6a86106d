#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# vm.sh [SCRIPT [ARGUMENT...]]
# Boots a guest and runs SCRIPT, or a shell. Runs inside the root, after the modules are
# built; KERNEL, COUNTED, TIMEOUT, NICS, PROVIDER, CPUS and MEMORY are as for `make vm`.

# What is mounted for one guest must not show in another.
[[ ${VM_UNSHARED-} ]] || VM_UNSHARED=1 exec unshare --mount "$0" "$@"

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=virtme-config/target.sh
source "$CHECKOUT/virtme-config/target.sh"
# shellcheck source=virtme-config/settings.sh
source "$CHECKOUT/virtme-config/settings.sh"
# shellcheck source=virtme-config/qemu.sh
source "$CHECKOUT/virtme-config/qemu.sh"

: "${COUNTED:=0}" "${NICS:=0}"
check_machine
choose_target "${KERNEL:-stock}"
release=$(target_release)
[[ $MODULES == /usr/lib/modules ]] || mount --bind "$MODULES" /usr/lib/modules

# The link leads to whichever checkout is mounted, so the index changes only
# with the modules' names, aliases and dependencies.
modules=$CHECKOUT/build/$TARGET/modules
mkdir -p "$modules"
ln -sfn "$modules" "/lib/modules/$release/extra"
if [[ $TARGET == own ]]; then
	depmod "$release"
else
	index=$({
		cat "$CACHE/stamps/$TARGET"
		find "$modules" -name '*.ko' -exec modinfo {} + | sed -nE '/^(name|alias|depends):/p'
	} | digest -)
	step "index-$TARGET" "$release $index" "indexing the $TARGET kernel's modules" depmod "$release"
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
: >"$scratch/kernel.log"
results=$CHECKOUT/build/results
mkdir -p "$results"
# From here, virtme-ng looks for the modules in /lib/modules and nowhere else.
image=$scratch/vmlinuz-$release
cp "/lib/modules/$release/vmlinuz.unsigned" "$image"

root=''
if [[ $GUEST_ARCH ]]; then
	root=$("$CHECKOUT/virtme-config/arm64-root.sh")
	for folder in "$CHECKOUT" /mnt/share /usr/lib/modules /usr/lib/python3/dist-packages/virtme; do
		mount --mkdir --rbind "$folder" "$root$folder"
	done
	mount --mkdir --bind "$CACHE" "$root$CACHE"
fi

# 9p throughout: with virtiofs, emulated programs crash at random.
virtme=(virtme-run --kimg "$image" --mods use --force-9p --name roxide --memory "$MEMORY" --root "$root/"
	--cwd "$root$CHECKOUT" --overlay-rwdir /tmp --rwdir "$results=$results" --kopt loglevel=7
	--force-initramfs --kopt "init=$CHECKOUT/virtme-config/init.sh")
qemu=(-virtfs "local,path=$root/,mount_tag=cached,security_model=none,readonly=on,multidevs=remap")
# Setting up unused serial ports would be much of a debug boot.
qemu+=(-global virtio-serial-pci.max_ports=2)
if [[ $PROVIDER == roxide ]]; then
	# As on a host that has it installed: libibverbs loads the last line first.
	drivers=$root/etc/libibverbs.d/rxe.driver
	cat "$drivers" - <<<"driver $CHECKOUT/build/provider/libroxide" >"$scratch/rxe.driver"
	mount --bind "$scratch/rxe.driver" "$drivers"
	virtme+=(--kopt PROVIDER=roxide)
fi
# One of the kernel's own tests warns under PREEMPT_RT.
[[ $FLAVOUR ]] || virtme+=(--kopt kunit.enable=1 --kopt kunit.autorun=1 --kopt 'kunit.filter_glob=roxide_*.*')
[[ $NICS != 1 ]] || virtme+=(--net loop)
if [[ $COUNTED == 1 ]]; then
	CPUS=1
	virtme+=(--kopt COUNTED=1)
	qemu+=(-icount 'shift=0,sleep=off')
fi
virtme+=(--cpus "$CPUS")

second_port=uart8250,io,0x2f8
if [[ $GUEST_ARCH ]]; then
	virtme+=(--arch aarch64 --busybox "$root/usr/bin/busybox")
	# It has all three page sizes, and no pointer authentication, which is slow to emulate.
	qemu+=(-cpu neoverse-n1)
	second_port=pl011,0x9040000
elif [[ $COUNTED == 1 ]]; then
	# With ERMS, a copy would count as one instruction a byte.
	virtme+=(--disable-kvm)
	qemu+=(-cpu 'max,-erms,-fsrm')
elif ! kvm_works "$image"; then
	virtme+=(--disable-kvm --kopt tsc=reliable)
	qemu+=("${EMULATION[@]}")
fi

if (($# == 0)); then
	[[ -t 0 ]] || die "a shell needs a terminal; give SCRIPT=file to run without one"
	"${virtme[@]}" --overlay-rwdir /etc --qemu-opts "${qemu[@]}"
	exit
fi

# The kernel's log leaves by a port of its own, so it survives a crash.
qemu+=(-serial "file:$scratch/kernel.log")
virtme+=(--kopt "earlycon=$second_port" --kopt keep_bootcon) # only one ttyS can be a console
virtme+=(--kopt oops=panic)
command=$(printf '%q ' "$CHECKOUT/virtme-config/guest.sh" "$@")
status=0
timeout --kill-after=10 "$TIMEOUT" "${virtme[@]}" --script-sh "$command" \
	--qemu-opts "${qemu[@]}" </dev/null 2>&1 | cat || status=$?
: "${KERNEL_LOG:=build/$TARGET/kernel.log}"
cp "$scratch/kernel.log" "$CHECKOUT/$KERNEL_LOG"
judge "$status" "$scratch/kernel.log" "$KERNEL_LOG"
