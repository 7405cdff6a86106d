# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The settings of cases.sh that have a router between the hosts, in counted mode alone. Both
# drivers have perftest's ACK timeout of 67 ms.

# shellcheck source=selftests/guest/lib/router.sh
source "$GUEST/lib/router.sh"

SENDERS=(near near2 near3 near4)

# netem's own limit of 1,000 packets would lose some.
DELAY="netem limit 100000 delay"

# through QDISC VERB MESSAGES [PERFTEST-OPTION...]: goodput between near and far. TCP runs for
# SPAN or 1 seconds.
through() {
	shape "$1"
	case $PEER in
	tcp) socket_figure near far tcp_bw 65536 ;;
	*) bandwidth perftest near far "$2" -n "$(messages "$3")" "${@:4}" ;;
	esac
}

# routed_case NAME QDISC MESSAGES VERB...
routed_case() {
	local verb

	for verb in "${@:4}"; do
		[[ $PEER != tcp || $verb == send ]] || continue
		measure "$1_$verb" MiB/s through "$2" "$verb" "$3"
	done
}

set_up_routed() {
	local host

	behind_a_router far="$PEER" near="$PEER"
	for host in near far; do
		on "$host" sysctl -q net.ipv4.tcp_no_metrics_save=1 net.ipv4.tcp_ecn=1
	done
}

cases_routed() {
	local verb

	[[ $PEER =~ roxide|rxe|tcp && $MODE != wall ]] || return 0
	routed_case unshaped "" 500 send read
	routed_case bottleneck "$BOTTLENECK" 200 send write read
	routed_case loss_1 "netem loss 1%" 200 send read
	routed_case reordering "netem delay 200us reorder 1%" 300 send read
	SPAN=2 routed_case delay_10 "$DELAY 10ms" "$(messages_for_delay)" send read
	marking_cases
	curve_cases
	[[ $PEER != tcp ]] || return 0
	for verb in send write read; do
		measure "bottleneck_8_qps_$verb" MiB/s through "$BOTTLENECK" "$verb" 25 -q 8
	done
	measure beside_tcp % share_beside_tcp
}

# A sender takes some round trips to speed up. rxe never does, and would take long over as many.
messages_for_delay() {
	[[ $PEER == roxide ]] && echo 2500 || echo 200
}

# The traffic class is ECT(0).
marking_cases() {
	measure marking_send MiB/s through "$MARKING_BOTTLENECK" send 400 --tclass=2
	[[ $PEER != tcp ]] || return 0
	measure marking_read MiB/s through "$MARKING_BOTTLENECK" read 400 --tclass=2
	measure marking_sent_once % sent_once "$MARKING_BOTTLENECK" 400 --tclass=2
}

# sent_once QDISC MESSAGES [PERFTEST-OPTION...]: the packets that SENDs take, as a share of those sent.
sent_once() {
	local before

	before=$(counter rdma_near sent_pkts)
	through "$1" send "${@:2}" >/dev/null
	jq -n "100 * 64 * $(messages "$2") / ($(counter rdma_near sent_pkts) - $before)"
}

# More points for the plot.
curve_cases() {
	local point

	[[ $MODE == counted && ${repeat-} == 1 ]] || return 0
	for point in 0.01 0.1 3 10; do
		routed_case "loss_$point" "netem loss $point%" "$([[ $PEER == rxe && $point != 0.* ]] && echo 30 || echo 300)" send
	done
	for point in 0.1 1 30; do
		SPAN=2 routed_case "delay_$point" "$DELAY ${point}ms" "$(messages_for_delay)" send
	done
}

set_up_rxe_peer() {
	behind_a_router far=rxe near=roxide
}

cases_rxe_peer() {
	local verb

	[[ $PEER == roxide && $MODE != wall ]] || return 0
	for verb in send read; do
		measure "loss_1_${verb}_to_rxe" MiB/s through "netem loss 1%" "$verb" 600
		measure "loss_1_${verb}_by_rxe" MiB/s asked_by_far "netem loss 1%" "$verb" 600
		measure "bottleneck_${verb}_to_rxe" MiB/s through "$BOTTLENECK" "$verb" 200
		measure "bottleneck_${verb}_by_rxe" MiB/s asked_by_far "$BOTTLENECK" "$verb" 200
	done
}

# asked_by_far QDISC VERB MESSAGES
asked_by_far() {
	shape "$1"
	bandwidth perftest far near "$2" -n "$(messages "$3")"
}

set_up_incast() {
	behind_a_router far="$PEER" "${SENDERS[@]/%/=$PEER}"
}

cases_incast() {
	[[ $PEER =~ roxide|rxe && $MODE != wall ]] || return 0
	measure incast_total MiB/s incast add
	measure incast_fairness % incast '100 * add * add / (length * (map(. * .) | add))'
}

# stream HOST PORT: starts SENDs of 64 KiB to far that last until the case ends.
stream() {
	local options=(--events -F -s 65536 -n 1000000 -p "$2") before

	before=$(counter "rdma_$1" rdma_sends)
	serve far ib_send_bw "${options[@]}" -d rdma_far -x "$(gid_index rdma_far "${IPV4[far]}")"
	server_is tcp_listening far "$2"
	on "$1" ib_send_bw "${options[@]}" -d "rdma_$1" -x "$(gid_index "rdma_$1" "${IPV4[$1]}")" \
		"${IPV4[far]}" >/dev/null &
	job_reaches $! counter_exceeds "rdma_$1" rdma_sends "$before"
}

# sent_by HOST...: prints the time in seconds and the bytes that each has delivered, in JSON.
sent_by() {
	local host list=$EPOCHREALTIME

	for host; do
		case $host in
		tcp) list+=,$(on near ss -Htin "dport = 19766" | grep -Po 'bytes_acked:\K\d+') ;;
		*) list+=,$(($(<"/sys/class/infiniband/rdma_$host/ports/1/hw_counters/rdma_sends") * 65536)) ;;
		esac
	done
	echo "[$list]"
}

# rates JQ-EXPRESSION HOST...: evaluates it on the MiB/s of each, over the same four seconds.
rates() {
	local first host

	nap 0.5
	first=$(sent_by "${@:2}")
	nap 4
	jq -n "[$first, $(sent_by "${@:2}")] | transpose | map(.[1] - .[0]) | .[0] as \$span |
		.[1:] | map(. / \$span / 1048576) | $1"
	for host in "${@:2}"; do
		[[ $host == tcp || $(on "$host" rdma resource show qp link "rdma_$host/1") != *" ERR "* ]] ||
			fail "a request of $host has failed"
	done
}

# incast JQ-EXPRESSION
incast() {
	local nth

	shape "$BOTTLENECK"
	for nth in "${!SENDERS[@]}"; do
		stream "${SENDERS[nth]}" $((TOOL_PORT + nth))
	done
	rates "$1" "${SENDERS[@]}"
}

share_beside_tcp() {
	shape "$BOTTLENECK"
	serve far qperf
	server_is tcp_listening far 19765
	on near qperf "${IPV4[far]}" --ip_port 19766 --time 100 tcp_bw &
	stream near "$TOOL_PORT"
	rates '100 * .[0] / add' near tcp
}
