#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The in-kernel ping-pong runs on any device, and kernel CQs can be moderated.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/guest/lib/moderation.sh
source "$GUEST/lib/moderation.sh"

# runs_at_depth HOST DEPTH: each round trip is two receives.
runs_at_depth() {
	local qps

	counts "rdma_$1" rdma_recvs 600 prints "^depth=$2 iterations=300 .*median_ns=[1-9]" \
		kernel_pingpong "$1" "depth=$2" iterations=300
	qps=$(rdma resource show qp link "rdma_$1/1")
	[[ $qps != *"type RC"* ]] || fail "a QP is left"
}

# events_for OPTION...: prints how many events a run on host a raises.
events_for() {
	local before

	before=$(counter rdma_a cq_events)
	kernel_pingpong a "$@" >&2
	echo $(($(counter rdma_a cq_events) - before))
}

# At depth 1 a CQ never gathers 100, so each message waits out a whole period.
period_holds_each_event() {
	local report

	report=$(kernel_pingpong a depth=1 iterations=10 count=100 period=20000)
	at_least "$(field median_ns "$report")" 20000000
}

# The 40 completions of ten round trips need an event for each message at least, and cannot
# have more than one each. The connection is kept, since its end flushes hundreds of receives.
events_follow_messages() {
	local events

	defer kernel_pingpong a iterations=1
	events=$(events_for depth=1 iterations=10 count=100 period=20000 keep)
	at_least "$events" 10
	at_least 40 "$events"
}

removal_ends_a_kept_connection() {
	one_host "$DRIVER" c
	kernel_pingpong c iterations=10 keep
	kernel_pingpong c iterations=10 depth=4 keep
	rdma link delete rdma_c
	not test -e /sys/kernel/debug/rdma_pingpong/rdma_c
}

begin
needs_modules rdma_pingpong
one_host "$DRIVER" a
one_host rxe b
defer rmmod rdma_pingpong
for depth in 1 64; do
	check "it checks its sequence and tears down at depth $depth" runs_at_depth a "$depth"
	check "the same on rxe at depth $depth" runs_at_depth b "$depth"
done
check "a depth past the limit is refused" refused "Invalid argument" kernel_pingpong a depth=257
check "a kernel CQ's period holds each event" period_holds_each_event
check "a moderated kernel CQ raises one event a period" events_follow_messages
check "a count past the limit is refused" refused "Invalid argument" kernel_pingpong a count=4097 period=1
check "deleting the link ends a connection that was kept" removal_ends_a_kept_connection
finish
