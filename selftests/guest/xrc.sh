#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# XRC: its own cases, those of RC, the stock tools, and its packets as tshark reads them.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/guest/lib/features.sh
source "$GUEST/lib/features.sh"
# shellcheck source=selftests/guest/lib/trace.sh
source "$GUEST/lib/trace.sh"

# The cases for RC, without those that need a receive queue to flush or a window of type 2.
LIKE_RC=({rc,atomic,access,retry,window,srq}.'*' '!atomic.atomic_write*' '!atomic.flush*'
	'!access.denied_write_with_imm*' '!window.type_2*' '!srq.unreliable*' '!srq.qp_in_error*')
is_quick && LIKE_RC=('rc.*_every_size_*' 'atomic.fetch*')

# over_xrc LABEL FAMILY HOST HOST PATTERN...
over_xrc() {
	TRANSPORT=xrc verbs "$1, over XRC" "${@:2}"
}

# perftest_reports CLIENT SERVER PROGRAM [OPTION...]
perftest_reports() {
	prints $'\n (8|5000) +20 ' perftest "$@" -c XRC -n 20 -u 18
}

xsrq_pingpong() {
	prints "success" with_gids a b -g ibv_xsrq_pingpong -n 20 "$@"
}

# It connects by rdma_cm, and sends one message.
xclient() {
	serve b rdma_xserver -c x
	server_is cm_listening b
	client a rdma_xclient -c x -s "${IPV4[b]}"
}

# Its dissector reads an XRC packet's BTH. The XRCETH is the word after that, which it leaves undecoded.
tshark_reads_every_opcode() {
	local capture srqn

	needs tcpdump tshark ethtool
	on a ethtool -K veth_a tx-udp-segmentation off
	on b ethtool -K veth_b tx-udp-segmentation off
	on b tcpdump -i veth_b --immediate-mode -U -s 128 -w "$SCRATCH/pcap" udp port 4791 2>"$SCRATCH/tcpdump" &
	capture=$!
	job_reaches "$capture" grep -q listening "$SCRATCH/tcpdump"
	srqn=$(verbs_case xrc.every_opcode_is_sent | awk '$2 == "srqn" { printf "%08x", $3 }')
	nap 0.5
	pkill -INT tcpdump
	wait "$capture"
	tshark -r "$SCRATCH/pcap" -T fields -e infiniband.bth.opcode -e udp.payload >"$SCRATCH/fields"
	equal "$(tshark -r "$SCRATCH/pcap" -O infiniband | grep -F 'Opcode: Extended Reliable Connection' | sort -u | wc -l)" 23
	equal "$(cut -f1 "$SCRATCH/fields" | sort -un | xargs)" "$(echo {160..180} 182 183)"
	equal "$(awk '$1 < 173 || $1 > 178 { print substr($2, 25, 8) }' "$SCRATCH/fields" | sort -u)" "$srqn"
}

begin_features
needs_rules
needs ibv_xsrq_pingpong rdma_x{client,server} ib_{send,write,read,atomic}_{bw,lat}
two_hosts roxide roxide
verbs "two devices" 4 a b 'xrc.*'
over_xrc "two devices" 4 a b "${LIKE_RC[@]}"
full over_xrc "two devices" 4 a b 'memory.on_demand*' 'rules.*' '!rules.qp_fatal*' \
	'!rules.failed_request_flushes*' '!rules.fatal_device*'
full over_xrc "IPv6" 6 a b 'rc.*_every_size_*'
full verbs "one device" 4 a a 'xrc.*'
full over_xrc "one device" 4 a a "${LIKE_RC[@]}"

check "ibv_xsrq_pingpong" xsrq_pingpong
full check "ibv_xsrq_pingpong -e" xsrq_pingpong -e
check "rdma_xclient and rdma_xserver" xclient
check "ib_send_bw -c XRC" perftest_reports a b ib_send_bw -s 5000
for tool in ib_{write,read}_bw ib_{send,write,read}_lat; do
	full check "$tool -c XRC" perftest_reports a b "$tool" -s 5000
done
full check "ib_send_bw -c XRC -b -q 2" prints ' 5000 +[24]0 ' perftest a b ib_send_bw -c XRC -s 5000 -n 20 -b -q 2
full check "ib_atomic_bw -c XRC" perftest_reports a b ib_atomic_bw
full check "tshark reads every opcode" tshark_reads_every_opcode

full spoil_both
full over_xrc "lossy" 4 a b 'lossy.*' '!lossy.uc*'
run_deferred

STRICT_SEED=1 two_hosts roxide roxide
full verbs "strict" 4 a b 'xrc.*'
over_xrc "strict" 4 a b 'rc.read_of*' 'strict.*' '!strict.seed*' '!strict.opcode_of_a_failed*'
finish
