#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Completion timestamps from both sources; most cases are in selftests/verbs.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/guest/lib/features.sh
source "$GUEST/lib/features.sh"

export OUT_MS=40 BACK_MS=20 AGE_US=200000 RATE_PPM=50000

# With a delay each way, no two receives can complete less than a round trip apart.
pingpong_prints_times() {
	local text

	delay a 5
	delay b 5
	text=$(pingpong a b rc -t)
	[[ $text =~ Min\ receive\ completion\ clock\ cycles\ =\ ([0-9]+) ]] || fail "$text"
	at_least "${BASH_REMATCH[1]}" 10000000
}

stock_provider_has_none() {
	use_provider stock
	refused "completion timestamp" on a ibv_rc_pingpong -t -d rdma_a -g 0
}

choose_hardware() {
	echo hardware >"/sys/class/infiniband/rdma_$1/timestamp_source"
}

veth_cannot_stamp() {
	mark_log
	refused "not supported" choose_hardware a
	logged "rdma_a.*PTP clock"
	equal "$(</sys/class/infiniband/rdma_a/timestamp_source)" software
}

# refusal_is_logged CASE REGEX
refusal_is_logged() {
	mark_log
	prints "pass:1 " verbs_case "$1"
	logged "$2"
}

send_has_the_stamp_of_its_ack() {
	choose_hardware a
	choose_hardware b
	delay b "$BACK_MS"
	prints "pass:1 " verbs_case 'delay.send_*'
}

removal_releases_the_nic() {
	[[ $(on a ethtool --get-hwtimestamp-cfg veth_a 2>&1) != *"netlink interface"* ]] ||
		skip "the kernel lacks ethtool's netlink interface"
	choose_hardware a
	prints "Receive Filter Mode:\s+all" on a ethtool --get-hwtimestamp-cfg veth_a
	rdma link delete rdma_a
	prints "Receive Filter Mode:\s+none" on a ethtool --get-hwtimestamp-cfg veth_a
}

# stamping_hosts PARAMETER...: a and b, joined by the two netdevs of stamping_nic.
stamping_hosts() {
	local host number=0

	modprobe stamping_nic "age_us=$AGE_US" "rate_ppm=$RATE_PPM" "$@"
	defer rmmod stamping_nic
	for host in a b; do
		add_host "$host"
		ip link set "stamp$((number++))" netns "$host" name "veth_$host"
		configure "$host" "veth_$host"
		add_link "$host" roxide
	done
	wait_ready a
	wait_ready b
}

begin_features
needs ethtool ibv_rc_pingpong tc
two_hosts roxide roxide
verbs "software" 4 a b 'stamps.*'
verbs "software, one device" 4 a a 'stamps.sends_*' 'stamps.*backwards*'
check "ibv_rc_pingpong -t prints completion times" pingpong_prints_times
check "the stock provider still refuses -t" stock_provider_has_none
check "the hardware source is refused on veth, with the reason" veth_cannot_stamp
delay a "$OUT_MS"
delay b "$BACK_MS"
verbs "software" 4 a b 'delay.*'
run_deferred

needs_modules stamping_nic
stamping_hosts
direct verbs "hardware" 4 a b 'source.*'
check "hardware: an RC send has the stamp of its ACK, one trip after the receive" send_has_the_stamp_of_its_ack
check "a PTP daemon's setting is kept, and the refusal says why" \
	refusal_is_logged 'nic.*_only_ptp_*' "rdma_a.*only some packets"
check "a dma-buf that the CPU cannot map is refused, with the reason" \
	refusal_is_logged 'dmabuf.unmappable*' "rdma_a.*dma-buf"
verbs "hardware" 4 a b 'nic.*' '!*_only_ptp_*' '!nic.missed*'
run_deferred

stamping_hosts deferred=1 miss_every=3
verbs "hardware, stamps deferred" 4 a b 'nic.missed*'
check "deleting the link turns the NIC's stamping off again" removal_releases_the_nic
finish
