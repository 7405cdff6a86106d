#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# roxide.img [OPTION...] COMMAND...
# The start of an image, which runs COMMAND in a guest as ci.sh does: see Documentation/ci.md.
# pack.sh puts the files that this sources before it, with `places` and IMAGE_SIZE.

# shellcheck source=virtme-config/lib.sh
source ../lib.sh
# shellcheck source=virtme-config/settings.sh
source ../settings.sh
# shellcheck source=virtme-config/qemu.sh
source ../qemu.sh

IMAGE=$(realpath "${BASH_SOURCE[0]}")

# extract NUMBER FILE
extract() {
	local start size

	read -r start size <<<"${places[$1]?}"
	dd if="$IMAGE" of="$2" bs=1M iflag=skip_bytes,count_bytes skip="$start" count="$size" status=none
}

# share TAG FOLDER on|off: the last says whether it is read-only.
share() {
	qemu+=(-virtfs "local,mount_tag=$1,path=${2//,/,,},readonly=$3,security_model=none,multidevs=remap")
}

read_options '' "$@"
command -v qemu-system-x86_64 >/dev/null || die "the image needs qemu-system-x86_64"
(($(stat --format %s "$IMAGE") == ${IMAGE_SIZE?})) || die "$IMAGE is not whole: make or fetch it again"

job=$(mktemp -d)
trap 'rm -rf "$job"' EXIT
mkdir "$job/results"
extract 0 "$job/kernel"
extract 1 "$job/initrd"
printf '%q ' "$HOSTS" "$DRIVER" "$MTU" "${COMMAND[@]}" >"$job/arguments"

qemu=(qemu-system-x86_64 -machine q35 -smp "$CPUS" -m "$MEMORY" -nodefaults -display none -no-reboot
	-kernel "$job/kernel" -initrd "$job/initrd" -serial "file:$job/kernel.log"
	-drive "if=virtio,format=raw,readonly=on,offset=${places[2]% *},file.filename=${IMAGE//,/,,},file.locking=off"
	-chardev 'file,id=output,path=/dev/stdout' -device 'virtio-serial-pci,max_ports=2'
	-device 'virtserialport,chardev=output,nr=1')
share job "$job" off
share share "$DIR" on
share results "${RESULTS:-$job/results}" off
arguments="console=ttyS0 loglevel=7 oops=panic panic=-1 PROVIDER=$PROVIDER"
if kvm_works "$job/kernel"; then
	qemu+=(-accel kvm -cpu host)
else
	qemu+=("${EMULATION[@]}")
	arguments+=" tsc=reliable"
fi

status=0
timeout --foreground --kill-after=10 "$TIMEOUT" "${qemu[@]}" -append "$arguments" </dev/null | cat || status=$?
[[ -f $job/kernel.log ]] || die "QEMU did not start"
if [[ -s $job/status ]]; then
	status=$(<"$job/status")
elif ((status == 0)); then
	tail -n 20 "$job/kernel.log" >&2
	status=255
fi
[[ -z $RESULTS ]] || cp "$job/kernel.log" "$RESULTS/kernel.log"
judge "$status" "$job/kernel.log" "kernel.log in the folder that --results names"
# What follows is not a script.
exit
