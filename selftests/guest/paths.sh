#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# A QP's path attributes reach the IP and UDP headers, wrong ones are refused, and a
# firewall is obeyed.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"

# headers PERFTEST-OPTION...: prints a line for each packet that a sends to b.
headers() {
	: >"$SCRATCH/tcpdump"
	# The first 20 packets cover four QPs of five messages.
	on b tcpdump -c 20 -s 200 -i veth_b -Q in -ntv --immediate-mode -Z root udp dst port 4791 \
		>"$SCRATCH/capture" 2>>"$SCRATCH/tcpdump" &
	local capture=$!

	job_reaches "$capture" grep -q listening "$SCRATCH/tcpdump"
	perftest a b ib_write_bw -s 64 -n 5 -q 4 "$@" >&2
	wait "$capture"
	# An IPv4 packet takes two lines.
	sed -z 's/\n  */ /g' "$SCRATCH/capture"
}

# every_packet_has REGEX PERFTEST-OPTION...
every_packet_has() {
	headers "${@:2}" >"$SCRATCH/headers"
	cat "$SCRATCH/headers"
	equal "$(grep -cE "$1" "$SCRATCH/headers")" 20
}

# Ports are hashes, so two of the QPs may share one.
qps_differ_in_source_port() {
	local ports

	ports=$(headers | sed -E 's/.*\.([0-9]+) > .*/\1/' | sort -nu)
	echo "$ports"
	at_least "$(wc -l <<<"$ports")" 3
	at_least 4 "$(wc -l <<<"$ports")"
	at_least "${ports%%$'\n'*}" 49152
}

# modify_qp DESTINATION|none PATH-MTU
modify_qp() {
	on a "$PROGRAMS/set_path" rdma_a "$(gid_index rdma_a "${IPV4[a]}")" "$@"
}

refuses_path_mtu() {
	mark_log
	counts rdma_a path_mtu_err 2 twice refused "Invalid argument" modify_qp "::ffff:${IPV4[b]}" 2048
	logged "path MTU"
}

# The second refusal is too soon to be logged, but must be counted.
twice() {
	"$@"
	"$@"
}

# ib_core resolves a unicast address, and refuses mixed versions, before the driver sees it.
refuses_mixed_gids() {
	mark_log
	counts rdma_a bad_gid_err 2 twice refused "Invalid argument" \
		on a "$PROGRAMS/send_datagram" rdma_a "$(gid_index rdma_a "${IPV4[a]}")" ff0e::1 0
	logged "same IP version"
}

# The driver takes packets in a netfilter hook of its own, which must come after any firewall's.
firewall_stops() {
	local received

	needs nft
	modprobe nf_tables || skip "this kernel has no nf_tables"
	on b nft add table inet wall
	defer on b nft delete table inet wall
	on b nft "add chain inet wall input { type filter hook input priority 1000000; }"
	on b nft add rule inet wall input udp dport 4791 counter drop
	received=$(counter rdma_b rcvd_pkts)
	refused "Failed status 12" perftest a b ib_write_bw -s "$1" -n 5 -t 1 -u 10
	prints "counter packets [1-9]" on b nft list table inet wall
	equal "$(counter rdma_b rcvd_pkts)" "$received"
}

begin
needs ethtool ib_write_bw tcpdump
two_hosts "$DRIVER" "$DRIVER"
FAMILY=4 full check "a firewall stops single IPv4 packets" firewall_stops 64
FAMILY=4 full check "a firewall stops runs of IPv4 packets" firewall_stops 16384
FAMILY=6 full check "a firewall stops single IPv6 packets" firewall_stops 64
FAMILY=6 check "a firewall stops runs of IPv6 packets" firewall_stops 16384
on a ethtool -K veth_a tx-udp-segmentation off >/dev/null
# ib_core replaces a connected QP's hop limit with the route's.
on a sysctl -q net.ipv4.ip_default_ttl=7 net.ipv6.conf.veth_a.hop_limit=7
full check "IPv4 carries the traffic class and hop limit" \
	every_packet_has "tos 0x68, ttl 7," --tclass=104
FAMILY=6 check "IPv6 carries the traffic class, flow label and hop limit" \
	every_packet_has "class 0x68, flowlabel 0x12345, hlim 7," --tclass=104 --flow_label=74565
check "the flow label 0x11111 gives the source port that cards use" every_packet_has "\.53525 > " --flow_label=69905
FAMILY=6 full check "and so does 0x22222" every_packet_has "\.57898 > " --flow_label=139810
full check "each QP keeps a UDP source port of its own" qps_differ_in_source_port
check "a path that the link can carry is accepted" modify_qp "::ffff:${IPV4[b]}" 1024
check "a path MTU above the port's gets EINVAL" refuses_path_mtu
check "a group of the other IP version gets EINVAL" refuses_mixed_gids
check "an address with no GRH gets EINVAL" refused "Invalid argument" modify_qp none 1024
full check "a GID with no route gets ETIMEDOUT from ib_core" \
	refused "Connection timed out" modify_qp ::ffff:203.0.113.1 1024
finish
