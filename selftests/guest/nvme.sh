#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# NVMe over Fabrics moves verified data, and survives losing its target.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/guest/lib/nvme.sh
source "$GUEST/lib/nvme.sh"
# shellcheck source=selftests/guest/lib/stress.sh
source "$GUEST/lib/stress.sh"

# From capsules with their data inside to transfers of many pages.
VERIFIED=(--rw=randwrite --bsrange=4k-128k --size=4m --iodepth=8 --verify=crc32c --verify_fatal=1)

# connected one_host|nvme_wire
connected() {
	"$1" "$DRIVER"
	nvme_target memory_backed=1
	nvme_connect --reconnect-delay=1 --queue-size=32
}

controller_is() {
	[[ $(cat /sys/class/nvme/nvme*/state) == "$1" ]]
}

verifies_on_one_device() {
	connected one_host
	nvme_fio "${VERIFIED[@]}"
}

# The target reads use_srq only as it is loaded.
verifies_with_an_srq() {
	modprobe -r nvmet-rdma
	modprobe nvmet-rdma use_srq=1
	defer rmmod nvmet-rdma
	connected nvme_wire
	prints "nvmet_rdma" rdma resource show srq
	nvme_fio "${VERIFIED[@]}"
}

verifies_across_reconnection() {
	connected nvme_wire
	counts rdma_initiator rcvd_bytes 4000000 counts rdma_init rcvd_bytes 4000000 \
		nvme_fio "${VERIFIED[@]}"
	nvme_disconnect
	eventually not nvme_disk
	nvme_connect
	nvme_fio "${VERIFIED[@]}" --verify_only
}

# The target is on the machine that is short, and must need no memory to take a write. So the disk's
# pages are there beforehand, and each write is small enough to go inside its command.
swaps() {
	local disk

	needs mkswap python3
	[[ -e /proc/swaps ]] || skip "this kernel has no swap"
	nvme_wire "$DRIVER"
	[[ $DRIVER == rxe ]] || grep -qsx "kworker/R-$DRIVER" /proc/[0-9]*/comm || fail "its workqueue has no rescuer"
	nvme_target memory_backed=1 size=256
	dd if=/dev/zero of=/dev/exported bs=1M count=256 oflag=direct status=none
	# Reclaim can hold up an emulated machine for longer than the usual timeout.
	nvme_connect --keep-alive-tmo=300
	disk=$(nvme_disk)
	echo 4 >"/sys/block/${disk##*/}/queue/max_sectors_kb"
	mkswap --quiet "$disk"
	swapon "$disk"
	defer swapoff "$disk"
	counts rdma_init rcvd_bytes $((20 << 20)) counts rdma_initiator rcvd_bytes $((20 << 20)) \
		python3 -IS "$GUEST/programs/overcommit.py"
}

# start_load FIO-OPTION...: returns once fio's writes are flowing.
start_load() {
	local before

	before=$(counter rdma_init rcvd_bytes)
	nvme_fio "${VERIFIED[@]}" "$@" &
	LOAD=$!
	job_reaches "$LOAD" counter_exceeds rdma_init rcvd_bytes $((before + 500000))
}

# The rate makes the job outlast the outage's start on any machine.
resumes_after_outage() {
	connected nvme_wire
	start_load --rate=,1m
	nvme_withdraw
	eventually controller_is connecting
	kill -0 "$LOAD"
	nvme_publish
	wait "$LOAD"
	controller_is live
}

# load_ends_after COMMAND...
load_ends_after() {
	connected nvme_wire
	start_load --loops=100000
	"$@"
	not wait "$LOAD"
}

# everything_goes SEED
everything_goes() {
	local removals=(nvme_withdraw nvme_disconnect "rdma link delete rdma_init"
		"rdma link delete rdma_initiator")

	RANDOM=$1
	shuffle removals
	at_once "${removals[@]}"
}

begin_seeded
needs_nvme
full check "fio verifies its data on one device" verifies_on_one_device
check "data verifies over veth, and again after reconnecting" verifies_across_reconnection
full check "data verifies when the target receives through an SRQ" verifies_with_an_srq
full check "swap goes on while the machine is short of memory" swaps
full check "fio resumes and verifies when a removed target returns" resumes_after_outage
full check "disconnecting under fio ends it with an error" load_ends_after nvme_disconnect
check "deleting the link under fio ends it with an error" load_ends_after rdma link delete rdma_initiator
# A controller that is being deleted ignores error completions. If its target has
# gone, it waits this long for the answer to its shutdown, with any RDMA device.
modprobe nvme-core
tune /sys/module/nvme_core/parameters/admin_timeout 20
for ((round = 1; round <= $(amount 1 10); round++)); do
	full check "the target, the controller and both links go at once under fio, round $round" \
		load_ends_after everything_goes "$RANDOM"
done
finish
