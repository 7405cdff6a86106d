#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Links that share a bridge, a VRF or a namespace, and containers that share a link.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"

# between DEVICE ADDRESS DEVICE ADDRESS TOOL...: a stock tool, with its server on the second.
# The two meet over TCP in host b, since a QP goes by its GID and not by its process's namespace.
between() {
	local from_gid to_gid

	eventually has_gid "$1" "$2"
	eventually has_gid "$3" "$4"
	from_gid=$(gid_index "$1" "$2") to_gid=$(gid_index "$3" "$4")
	serve b "${@:5}" -c -e -n 20 -d "$3" -g "$to_gid"
	server_is tcp_listening b "$TOOL_PORT"
	client b "${@:5}" -c -e -n 20 -d "$1" -g "$from_gid" localhost
	[[ $(<"$SCRATCH/server") != *"invalid data"* ]] || fail "$(<"$SCRATCH/server")"
}

# two_ports MASTER...: a's netdevs veth_a and `second` lead to b and c, and have the links rdma_a and
# rdma_second. Both are under `upper`, which is of that type.
two_ports() {
	local host

	for host in a b c; do
		add_host "$host"
	done
	add_veth a b
	ip_on a "link add second type veth peer name veth_c netns c" "link add upper type $*" \
		"link set veth_a master upper" "link set second master upper" \
		"link set upper up" "link set veth_a up" "link set second up"
	add_link a "$DRIVER"
	add_link a "$DRIVER" second rdma_second
	for host in b c; do
		configure "$host" "veth_$host"
		add_link "$host" "$DRIVER"
		wait_ready "$host"
	done
}

# Both links have the bridge's address, and each can reach the hosts behind either port.
under_one_bridge() {
	local device

	two_ports bridge
	configure a upper
	for device in rdma_a rdma_second; do
		counts "$device" rdma_recvs 20 between "$device" "${IPV4[a]}" rdma_b "${IPV4[b]}" ibv_rc_pingpong
		full counts "$device" rdma_recvs 20 between "$device" "${IPV4[a]}" rdma_c "${IPV4[c]}" ibv_rc_pingpong
		full counts "$device" rdma_recvs 20 between "$device" "${IPV6[a]}" rdma_b "${IPV6[b]}" ibv_ud_pingpong
	done
	between rdma_a "${IPV4[a]}" rdma_second "${IPV4[a]}" ibv_rc_pingpong
	rping_between c a
	full rping_between a c
	equal "$(counter rdma_a misdirected_pkts) $(counter rdma_second misdirected_pkts)" "0 0"
}

in_one_vrf() {
	IPV4[c]=198.51.100.5 IPV6[c]=2001:db8:1::5
	two_ports vrf table 7
	configure a veth_a
	on a ip address add 198.51.100.1/24 dev second
	counts rdma_a rdma_recvs 20 between rdma_a "${IPV4[a]}" rdma_b "${IPV4[b]}" ibv_rc_pingpong
	counts rdma_second rdma_recvs 20 between rdma_second 198.51.100.1 rdma_c "${IPV4[c]}" ibv_rc_pingpong
	# Packets that were segmented on the way have checksums.
	on b ethtool -K veth_b tx-udp-segmentation off >/dev/null
	between rdma_a "${IPV4[a]}" rdma_b "${IPV4[b]}" ibv_rc_pingpong -s 65536
	between rdma_a "${IPV6[a]}" rdma_b "${IPV6[b]}" ibv_rc_pingpong -s 65536
}

# b and c have one address, and so have a's two netdevs.
same_addresses_in_two_vrfs() {
	IPV4[c]=${IPV4[b]}
	two_ports vrf table 7
	ip_on a "link add other type vrf table 8" "link set other up" "link set second master other"
	configure a veth_a
	configure a second
	counts rdma_a rdma_recvs 20 between rdma_a "${IPV4[a]}" rdma_b "${IPV4[b]}" ibv_rc_pingpong
	counts rdma_second rdma_recvs 20 between rdma_second "${IPV4[a]}" rdma_c "${IPV4[c]}" ibv_ud_pingpong
}

# container HOST ADDRESS: it has a macvlan of a's netdev.
container() {
	IPV4[$1]=$2
	add_host "$1"
	on a ip link add "mac_$1" link veth_a netns "$1" type macvlan mode bridge
	ip_on "$1" "address add $2/24 dev mac_$1" "link set mac_$1 up"
	eventually has_gid rdma_a "$2"
}

containers_talk() {
	two_hosts "$DRIVER" "$DRIVER"
	container c 192.0.2.5
	container d 192.0.2.6
	rping_between c b
	rping_between c d
	rping_between c c
	between rdma_a "${IPV4[c]}" rdma_b "${IPV4[b]}" ibv_rc_pingpong
	between rdma_a "${IPV4[c]}" rdma_a "${IPV4[d]}" ibv_ud_pingpong
}

# Two containers on one link are not looped back past each other's firewall.
container_keeps_its_firewall() {
	needs nft
	modprobe nf_tables || skip "this kernel has no nf_tables"
	two_hosts "$DRIVER" "$DRIVER"
	container c 192.0.2.5
	container d 192.0.2.6
	on d nft "add table inet wall; add chain inet wall input { type filter hook input priority 0; };
		add rule inet wall input udp dport 4791 counter drop"
	on c "$PROGRAMS/send_datagram" rdma_a "$(gid_index rdma_a "${IPV4[c]}")" "::ffff:${IPV4[d]}" 1
	prints "counter packets 1 " on d nft list table inet wall
}

# The process is outside, so nothing keeps the namespace alive while its QP has a route there.
container_goes_under_traffic() {
	local gid

	two_hosts "$DRIVER" "$DRIVER"
	container c 192.0.2.5
	rping_between b c
	gid=$(gid_index rdma_a "${IPV4[c]}")
	serve b ibv_rc_pingpong -e -n 100000000 -d rdma_b -g "$(gid_index rdma_b "${IPV4[b]}")"
	server_is tcp_listening b "$TOOL_PORT"
	on b ibv_rc_pingpong -e -n 100000000 -d rdma_a -g "$gid" localhost &
	job_reaches $! counter_exceeds rdma_a rdma_sends 50
	ip netns delete c
	eventually not has_gid rdma_a "${IPV4[c]}"
	# Namespaces exit in turn, so this link goes only once that one's exit has finished.
	one_host "$DRIVER" last
	ip netns delete last
	eventually not has_device rdma_last
	rping_between a b
}

# beside_rxe FIRST SECOND: links of those types are added in that order to one namespace.
beside_rxe() {
	IPV4[c]=198.51.100.5 IPV6[c]=2001:db8:1::5
	two_hosts "$1" "$DRIVER"
	add_host c
	ip_on a "link add second type veth peer name veth_c netns c" "address add 198.51.100.1/24 dev second" \
		"link set second up"
	configure c veth_c
	add_link a "$2" second rdma_second
	add_link c "$DRIVER"
	wait_ready c
	eventually has_gid rdma_second 198.51.100.1
	counts rdma_a rcvd_pkts 10 rping_between a b
	counts rdma_second rcvd_pkts 10 rping_between a c
	rdma link delete rdma_a
	counts rdma_second rcvd_pkts 10 rping_between a c
}

begin
IPV4[last]=192.0.2.9 IPV6[last]=2001:db8::9
needs ethtool ibv_rc_pingpong ibv_ud_pingpong rping
needs_modules bridge macvlan vrf
check "two links under one bridge each get their own packets" under_one_bridge
full check "two links in one VRF each get their own packets" in_one_vrf
full check "two VRFs may use the same addresses" same_addresses_in_two_vrfs
full check "containers on one link talk to the outside, each other and themselves" containers_talk
full check "a container's firewall holds against its neighbour" container_keeps_its_firewall
check "a container goes while a QP sends from it" container_goes_under_traffic
check "a link joins an rxe link in its namespace" beside_rxe rxe "$DRIVER"
full check "an rxe link joins ours" beside_rxe "$DRIVER" rxe
finish
