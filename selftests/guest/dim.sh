#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# DIM follows the load on user and kernel CQs, and only when it is switched on.
# It steers by rates, so this suite runs in counted mode, where they are steady.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/guest/lib/moderation.sh
source "$GUEST/lib/moderation.sh"
# shellcheck source=selftests/guest/lib/nvme.sh
source "$GUEST/lib/nvme.sh"
# shellcheck source=selftests/guest/lib/trace.sh
source "$GUEST/lib/trace.sh"

# counts_seen DEPTH: the CQ's count at each sample of the load at that depth.
counts_seen() {
	sed -n "s/.* depth=$1 count=\([0-9]*\) .*/\1/p" "$SCRATCH/load"
}

user_cq_follows_the_load() {
	user_dim Y
	needs_tracing
	start_trace dim
	verbs_case load.as_created | tee "$SCRATCH/load"
	prints "roxide_dim: dev=rdma_. cq=[0-9]+ count=4 period_us=[1-9]" traced
	at_least "$(counts_seen 128 | sort -n | tail -n 1)" 4
	# One of the last samples may catch a probe.
	equal "$(counts_seen 1 | tail -n 2 | sort -n | head -n 1)" 1
}

user_cq_is_left_alone() {
	verbs_case load.as_created | tee "$SCRATCH/load"
	equal "$(counts_seen '[0-9]*' | sort -u)" 0
}

explicit_setting_wins() {
	user_dim Y
	verbs_case load.with_fixed_moderation | tee "$SCRATCH/load"
	equal "$(counts_seen '[0-9]*' | sort -u)" 16
}

quiet_cq_starts_again() {
	user_dim Y
	prints "fail:0 xfail:0 xpass:0 skip:0" verbs_case load.slow_profile_is_dropped_after_silence
}

# The receiver outranks the sender, so without DIM it takes an event a message.
unmodified_program_gets_dim() {
	local completions events

	user_dim Y
	completions=$(counter rdma_b cq_completions)
	events=$(counter rdma_b cq_events)
	prompt_perftest a b ib_send_bw -e -s 64 -n 20000
	at_least $(($(counter rdma_b cq_completions) - completions)) $((2 * ($(counter rdma_b cq_events) - events)))
}

# steps_under FIO-OPTION...: for each profile that DIM applies, prints its count
# plus its period, which rises with each level.
steps_under() {
	: >"$TRACING/trace"
	nvme_fio --rw=randread --bs=4k "$@" >/dev/null
	sed -n 's/.*cq_modify:.* comps=\([0-9]*\) usec=\([0-9]*\).*/\1 \2/p' "$TRACING/trace" |
		awk '{ print $1 + $2 }'
}

# nvme_with_dim on|off
nvme_with_dim() {
	needs_nvme
	nvme_wire "$DRIVER"
	rdma dev set rdma_initiator adaptive-moderation "$1"
	nvme_fast_disk
	echo 1 >"$TRACING/events/rdma_core/cq_modify/enable"
	defer sh -c "echo 0 >$TRACING/events/rdma_core/cq_modify/enable"
}

# Prints a log for fio of reads whose rate rises by a third in every 16, which is one of
# DIM's samples. ib_core's first periods are shorter than the time between two completions,
# so stepping to them changes nothing, and under a steady load only noise would move DIM.
rising_load() {
	awk -v disk="$(nvme_disk)" 'BEGIN {
		print "fio version 3 iolog\n0", disk, "add\n0", disk, "open"
		for (gap = 2000; gap > 110; gap *= 0.98)
			print int(time += gap), disk, "read 0 4096"
		print int(time), disk, "close"
	}'
}

kernel_cq_follows_the_load() {
	local rising steady peak last

	nvme_with_dim on
	singly
	rising_load >"$SCRATCH/rising"
	rising=$(steps_under --iodepth=1 --read_iolog="$SCRATCH/rising")
	steady=$(steps_under --iodepth=1 --io_size=2m)
	echo "rising:" "${rising//$'\n'/ }"
	echo "steady:" "${steady//$'\n'/ }"
	peak=$(sort -n <<<"$rising" | tail -n 1)
	last=$(tail -n 1 <<<"${steady:-$rising}")
	at_least "$peak" 10 # the fourth level
	((last < peak)) || fail "DIM stayed at $last"
}

kernel_cq_is_left_alone() {
	nvme_with_dim off
	equal "$(steps_under --iodepth=1 --io_size=2m && steps_under --iodepth=64 --io_size=8m)" ""
}

begin
[[ $DRIVER != rxe ]] || skip_suite "rxe has no moderation"
needs_counted_mode
two_hosts "$DRIVER" "$DRIVER"
singly
check "a user CQ's profile climbs under load and falls afterwards" user_cq_follows_the_load
check "user CQs are left alone by default" user_cq_is_left_alone
full check "modify_cq takes a user CQ out of DIM" explicit_setting_wins
check "a user CQ that goes quiet drops its profile" quiet_cq_starts_again
full check "an unmodified ib_send_bw -e gets DIM" unmodified_program_gets_dim
run_deferred
check "under NVMe-oF, cq_modify shows DIM climbing and falling" kernel_cq_follows_the_load
full check "under NVMe-oF, cq_modify shows nothing with DIM off" kernel_cq_is_left_alone
finish
