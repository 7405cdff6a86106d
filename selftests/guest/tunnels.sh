#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Links on netdevs that have no Ethernet header, and on tunnels.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"

# talks NETDEV: both hosts have one. Its addresses come after the link, as on a VPN that reconnects.
talks() {
	local host

	for host in a b; do
		add_link "$host" "$DRIVER" "$1"
		configure "$host" "$1"
		wait_ready "$host"
	done
	FAMILY=4 rping_between a b
	FAMILY=4 pingpong a b rc -e -s 65536
	FAMILY=4 full pingpong a b ud -e -s 1000
	FAMILY=6 full rping_between a b
	FAMILY=6 full pingpong a b rc -e -s 65536
	FAMILY=6 pingpong a b ud -e -s 1000
	equal "$(counter rdma_b icrc_errors)" 0
}

underlay() {
	add_host a
	add_host b
	MTU=1600 add_veth a b
	ip_on a "address add 203.0.113.1/24 dev veth_a" "link set veth_a up"
	ip_on b "address add 203.0.113.2/24 dev veth_b" "link set veth_b up"
}

over_tun() {
	needs python3
	modprobe tun
	add_host a
	add_host b
	on a python3 -IS "$GUEST/programs/tun_relay.py" tunnel other &
	job_reaches $! on a ip link set other netns b name tunnel
	talks tunnel
}

over_wireguard() {
	local host peer

	needs wg
	modprobe wireguard || skip "this kernel has no WireGuard"
	underlay
	for host in a b; do
		(umask 077 && wg genkey >"$SCRATCH/key_$host")
	done
	for host in a:b:2 b:a:1; do
		IFS=: read -r host peer number <<<"$host"
		on "$host" ip link add tunnel type wireguard
		on "$host" wg set tunnel listen-port 51820 private-key "$SCRATCH/key_$host" \
			peer "$(wg pubkey <"$SCRATCH/key_$peer")" allowed-ips 0.0.0.0/0,::/0 endpoint "203.0.113.$number:51820"
	done
	talks tunnel
}

# add_tunnels TYPE [OPTION...]
add_tunnels() {
	on a ip link add tunnel type "$@" remote 203.0.113.2
	on b ip link add tunnel type "$@" remote 203.0.113.1
}

# Counts the IPv4 buffers that a hands to its netdevs for them to segment.
watch_offload() {
	on a nft "add table ip watch; add chain ip watch output { type filter hook output priority 0; };
		add rule ip watch output udp dport 4791 meta length gt 1500 counter"
}

# over TYPE [OPTION...]: a NIC under a tunnel would give every segment one inner IPv4 id.
over() {
	underlay
	add_tunnels "$@"
	watch_offload
	talks tunnel
	prints "counter packets 0 " on a nft list table ip watch
}

# A bridge of veths is left to segment, until a tunnel joins it.
tunnel_joins_a_bridge() {
	two_hosts "$DRIVER" "$DRIVER"
	ip_on a "address flush dev veth_a scope global" "link add bridge type bridge" "link set veth_a master bridge"
	configure a bridge
	wait_ready a
	watch_offload
	keep_busy a b
	prints "counter packets [1-9]" on a nft list table ip watch
	ip_on a "link add tunnel type vxlan id 7 dstport 4789" "link set tunnel master bridge"
	on a nft reset rules >/dev/null
	counts rdma_a rdma_sends 1 nap 2
	prints "counter packets 0 " on a nft list table ip watch
}

refuses_ipip() {
	underlay
	add_tunnels ipip
	mark_log
	refused "not supported" on a rdma link add refused type "$DRIVER" netdev tunnel
	logged "tunnel is neither Ethernet nor like TUN"
}

begin
needs ibv_rc_pingpong ibv_ud_pingpong nft rping
needs_modules geneve ip_gre ipip nf_tables vxlan
full check "TUN" over_tun
check "WireGuard" over_wireguard
check "VXLAN gets single packets" over vxlan id 7 dstport 4789
full check "Geneve gets single packets" over geneve id 7
full check "GRE with Ethernet gets single packets" over gretap
full check "a live QP notices a tunnel that joins its bridge" tunnel_joins_a_bridge
full check "a tunnel that rdma_cm cannot use is refused" refuses_ipip
finish
