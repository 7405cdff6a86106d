#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What depends on timing: DIM for one CQ, the cost and delay of a watched send ring,
# and batches of a kernel consumer's doorbells. Runs in counted mode, where it is steady.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/guest/lib/features.sh
source "$GUEST/lib/features.sh"
# shellcheck source=selftests/guest/lib/nvme.sh
source "$GUEST/lib/nvme.sh"

WITH_DIM=1 WITHOUT_DIM=2

# highest_count CQ-FLAGS: the most completions that an event waited for under load.
highest_count() {
	CQ_FLAGS=$1 direct verbs_case load.as_created | sed -n 's/.* count=\([0-9]*\) .*/\1/p' |
		sort -n | tail -n 1
}

cq_asks_for_dim() {
	at_least "$(highest_count "$WITH_DIM")" 4
}

cq_declines_dim() {
	user_dim Y
	equal "$(highest_count "$WITHOUT_DIM")" 0
}

# buffers_for_reads DEPTH: how many the initiator sends for 1,024 reads.
buffers_for_reads() {
	local sent=/sys/class/net/veth_initiator/statistics/tx_packets before

	before=$(<"$sent")
	nvme_fio --rw=randread --bs=4k --io_size=4m --iodepth="$1" >/dev/null
	echo $(($(<"$sent") - before))
}

# The shallow queue comes second, since it makes trials rare for a while.
deep_queue_goes_in_batches() {
	local deep

	needs_nvme
	MTU=9000 nvme_wire roxide
	nvme_fast_disk
	deep=$(buffers_for_reads 32)
	at_least "$(buffers_for_reads 1)" $((deep * 3 / 2))
}

# With no trials, a deep queue on one CPU cannot be told from a shallow one.
trials_can_be_switched_off() {
	needs_nvme
	switch_off trials
	MTU=9000 nvme_wire roxide
	nvme_fast_disk
	at_least "$(buffers_for_reads 32)" 1024
}

begin_features
needs_counted_mode
two_hosts roxide roxide
singly
check "a CQ can ask for DIM while user_dim is off" cq_asks_for_dim
full check "a CQ can decline DIM while user_dim is on" cq_declines_dim
direct verbs "counted" 4 a b 'watcher.*'
run_deferred
check "a deep NVMe-oF queue goes in batches" deep_queue_goes_in_batches
full check "with trials off, its commands go singly" trials_can_be_switched_off
finish
