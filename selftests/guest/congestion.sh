#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Congestion control and loss recovery behind a router, by their counters. Runs in counted mode,
# where no scheduler's delay is taken for a loss.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/guest/lib/moderation.sh
source "$GUEST/lib/moderation.sh"
# shellcheck source=selftests/guest/lib/router.sh
source "$GUEST/lib/router.sh"

# resent_by SENDER: how many packets it has sent again.
resent_by() {
	counter "rdma_$1" retransmitted_pkts
}

# resends VERB QDISC LIMIT [PERFTEST-OPTION...]: of 6,400 packets, at most LIMIT are sent again.
resends() {
	local sender=near before

	[[ $1 != read ]] || sender=far
	shape "$2"
	before=$(resent_by $sender)
	perftest near far "ib_$1_bw" --events -s 65536 -n 100 "${@:4}" >/dev/null
	at_least "$3" $(($(resent_by $sender) - before))
}

reads_through_a_token_bucket() {
	shape tbf rate 100mbit burst 16k limit 70k
	counts rdma_near window_cuts 1 perftest near far ib_read_bw --events -s 65536 -q 8 -n 16
}

# dropped_by_router PORT
dropped_by_router() {
	on router tc -j -s qdisc show dev "to_$1" | jq '.[0].drops'
}

loss_costs_about_one_packet() {
	local before

	before=$(resent_by near)
	counts rdma_far kept_pkts 50 resends send "netem loss 1%" 6400
	at_least $(($(dropped_by_router far) * 3 / 2)) $(($(resent_by near) - before))
}

# marks VERB SENDER RECEIVER
marks() {
	needs_modules sch_red
	counts "rdma_$3" np_ecn_marked_roce_packets 5 counts "rdma_$3" np_cnp_sent 5 \
		counts "rdma_$2" rp_cnp_handled 5 counts rdma_near window_cuts 5 \
		resends "$1" "$MARKING_BOTTLENECK" 30 --tclass=2
}

not_ect_is_never_marked() {
	local before

	needs_modules sch_red
	before=$(counter rdma_far np_cnp_sent)
	resends send "$MARKING_BOTTLENECK" 400
	equal "$(counter rdma_far np_cnp_sent)" "$before"
}

ipv6_marks() {
	FAMILY=6 marks send near far
}

switched_off() {
	local cuts

	switch_off congestion_control
	cuts=$(counter rdma_near window_cuts)
	counts rdma_near retransmitted_pkts 2000 resends send "$BOTTLENECK" 1000000
	equal "$(counter rdma_near window_cuts)" "$cuts"
}

# start_flood PORT: 32 QPs from near, as the job FLOOD.
start_flood() {
	local options=(--events -F -s 65536 -n 100000 -q 32 -t 2 -p "$1")

	on far ib_read_bw "${options[@]}" -d rdma_far -x "$(gid_index rdma_far "${IPV4[far]}")" &>/dev/null &
	job_reaches $! tcp_listening far "$1"
	(exec nsenter --net=/run/netns/near ib_read_bw "${options[@]}" -d rdma_near \
		-x "$(gid_index rdma_near "${IPV4[near]}")" "${IPV4[far]}") &>/dev/null &
	FLOOD=$!
}

some_qp_waits() {
	[[ $(rdma -dd resource show qp link rdma_near/1) == *cwnd*congestion_window* ]]
}

# One QP stays, so the window does.
dead_qps_give_their_room_back() {
	local stays

	shape "$BOTTLENECK"
	serve far rping -s -a "${IPV4[far]}" -S 30000
	server_is cm_listening far
	on near rping -c -a "${IPV4[far]}" -S 30000 -V &
	stays=$!
	start_flood 18600
	job_reaches "$FLOOD" some_qp_waits
	kill -KILL "$FLOOD"
	wait "$FLOOD" || true
	counts rdma_near rdma_sends 100 nap 1
	pkill -STOP -f 'rping -c'
	job_reaches "$stays" window_is_empty
}

window_is_empty() {
	[[ $(rdma -dd resource show qp link rdma_near/1) == *"in_flight 0 "* ]]
}

# with_rxe CLIENT SERVER
with_rxe() {
	local qdisc

	for qdisc in "$BOTTLENECK" "netem loss 1%" "netem delay 200us reorder 5%"; do
		shape "$qdisc"
		perftest "$1" "$2" ib_read_bw --events -s 65536 -n 20 >/dev/null
		# rxe can hang if an ACK is lost, and it then sends a message of several packets again.
		[[ $1 == far ]] || perftest "$1" "$2" ib_send_bw --events -s 65536 -n 20 >/dev/null
	done
}

begin
[[ $DRIVER != rxe ]] || skip_suite "rxe has no congestion control"
needs ethtool jq tc
needs_counted_mode
behind_a_router far=roxide near=roxide
check "READs on 8 QPs get through a token bucket" reads_through_a_token_bucket
check "READs overflow nothing on a clear path" resends read "" 0
full check "a bottleneck loses few SENDs" resends send "$BOTTLENECK" 200
check "a loss costs about one packet" loss_costs_about_one_packet
full check "reordering costs next to none" counts rdma_far kept_pkts 20 resends send "netem delay 200us reorder 1%" 10
check "marks on SENDs slow the requester" marks send near far
full check "marks on READ responses slow the requester" marks read far near
full check "marks on IPv6 do too" ipv6_marks
full check "what is not ECN-capable draws no CNP" not_ect_is_never_marked
full check "congestion_control=N gives a fixed window" switched_off
check "QPs that are destroyed while they wait give their room back" dead_qps_give_their_room_back
run_deferred
if ! is_quick; then
	behind_a_router far=rxe near=roxide
fi
full check "rxe answers through loss, reordering and a bottleneck" with_rxe near far
full check "rxe asks through them" with_rxe far near
finish
