#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The trace events and the standard port counters.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/guest/lib/relay.sh
source "$GUEST/lib/relay.sh"
# shellcheck source=selftests/guest/lib/trace.sh
source "$GUEST/lib/trace.sh"

# traces SERVER
traces() {
	local event

	start_trace post packet_{out,in} drop retransmit state completion fault
	inject "rdma_$1" "drop opcode=send_middle"
	pingpong a "$1" rc -n 1 -m 1024
	for event in "post: dev=rdma_a qpn=[0-9]+ wr_id=0x2 opcode=2 \(send\) length=4096" \
		"packet_out: dev=rdma_a .*opcode=0x00 \(send_first\) psn=[0-9]+ length=1040" \
		"packet_in: dev=rdma_$1 .*opcode=0x02 \(send_last\)" "fault: .*reason=drop on send_middle" \
		"drop: .*reason=fault_rule" "retransmit: .*reason=gap" \
		"state: .*from=RTR to=RTS" "completion: .*wr_id=0x1 opcode=128 status=0 \(success\) length=4096"; do
		grep -qE "roxide_$event" <<<"$(traced)" || fail "no event matches '$event': $(traced)"
	done
}

perf_records() {
	needs perf
	perf record -q -a -o "$SCRATCH/perf.data" -e roxide:roxide_post --filter 'length == 61' -- \
		"$PROGRAMS/verbs" "$(port_of a "${IPV4[a]}")" "$(port_of b "${IPV4[b]}")" 'rules.corrupt*' >/dev/null
	prints "roxide_post: dev=rdma_a .*\(rdma_write\) length=61" perf script -i "$SCRATCH/perf.data"
}

has_standard_counters() {
	local counters=/sys/class/infiniband/rdma_a/ports/1/counters errors

	errors=$(counter rdma_a icrc_errors)
	inject rdma_a corrupt
	pingpong a b rc -n 30 -m 1024
	equal "$(counter rdma_a icrc_errors)" "$((errors + 1))"
	at_least "$(counter rdma_a sent_pkts)" 100
	equal "$(<$counters/port_xmit_packets)" "$(counter rdma_a sent_pkts)"
	equal "$(<$counters/port_rcv_packets)" "$(counter rdma_a rcvd_pkts)"
	equal "$(<$counters/port_xmit_data)" $(($(counter rdma_a sent_bytes) / 4))
	equal "$(<$counters/port_rcv_data)" $(($(counter rdma_a rcvd_bytes) / 4))
	equal "$(<$counters/port_rcv_errors)" "$(counter rdma_a icrc_errors)"
	equal "$(<$counters/link_downed)" "$(counter rdma_a link_downed)"
}

begin
[[ $DRIVER == roxide ]] || skip_suite "it is for roxide alone"
needs_rules
needs_tracing
two_hosts roxide roxide
check "the events trace a loss between two devices" traces b
full check "the events trace a loss within one device" traces a
full check "perf records an event" perf_records
check "the standard counters agree with the device's own" has_standard_counters
finish
