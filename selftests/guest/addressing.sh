#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Links follow their addresses, routes, netdev names and namespaces.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/guest/lib/router.sh
source "$GUEST/lib/router.sh"

# link_local HOST
link_local() {
	on "$1" ip -6 -o address show dev "veth_$1" scope link | grep -o 'fe80[^/]*'
}

uses_link_local() {
	two_hosts "$DRIVER" "$DRIVER"
	IPV6=([a]=$(link_local a) [b]=$(link_local b))
	equal "$(gid_index rdma_a "${IPV6[a]}")" 0
	FAMILY=6 pingpong a b rc -e
	FAMILY=6 SCOPE=link rping_between a b
}

# Host b is on another subnet, behind the host `router`.
routed_hosts() {
	IPV4[b]=198.51.100.2 IPV6[b]=2001:db8:1::2
	OFFLOAD=on behind_a_router a="$DRIVER" b="$DRIVER"
}

crosses_a_router() {
	routed_hosts
	rping_between a b
	FAMILY=6 rping_between a b
}

logs_a_lost_route() {
	routed_hosts
	keep_busy a b
	mark_log
	on a ip route delete default
	PATIENCE=10 eventually has_logged "no route to"
}

# follows_address FAMILY ADDRESS/PREFIX
follows_address() {
	two_hosts "$DRIVER" "$DRIVER"
	on b ip address add "$2" dev veth_b
	eventually has_gid rdma_b "${2%/*}"
	printf -v "IPV$1[b]" %s "${2%/*}"
	FAMILY=$1 rping_between a b
	on b ip address delete "$2" dev veth_b
	eventually not has_gid rdma_b "${2%/*}"
}

follows_rename() {
	two_hosts "$DRIVER" "$DRIVER"
	ip_on a "link set veth_a down" "link set veth_a name renamed" "link set renamed up"
	eventually port_is rdma_a ACTIVE
	eventually has_gid rdma_a "${IPV4[a]}"
	prints "netdev renamed" on a rdma link show rdma_a/1
	rping_between a b
}

# To its old namespace a netdev that moves is one that is deleted.
follows_move() {
	two_hosts "$DRIVER" "$DRIVER"
	add_host c
	on a ip link set veth_a netns c
	eventually not has_device rdma_a
	configure c veth_a
	add_link c "$DRIVER" veth_a
	wait_ready c
	rping_between c b
}

# The mode changes only once the kernel has freed every other namespace.
set_mode() {
	eventually rdma system set netns "$1"
}

works_in_exclusive_mode() {
	load "$DRIVER"
	set_mode exclusive
	defer set_mode shared
	two_networked_hosts
	for host in a b; do
		add_link "$host" "$DRIVER"
		! has_device "rdma_$host" || rdma dev set "rdma_$host" netns "$host"
		defer on "$host" rdma link delete "rdma_$host"
	done
	equal "$(on a rdma -j dev show | jq -r '.[].ifname')" rdma_a
	rping_between a b
}

begin
needs ibv_rc_pingpong jq rping
check "exclusive namespace mode" works_in_exclusive_mode
full check "GID 0, the IPv6 link-local address" uses_link_local
check "a routed hop between two subnets" crosses_a_router
full check "a route lost under traffic is logged" logs_a_lost_route
check "an IPv4 address added and removed" follows_address 4 192.0.2.9/24
full check "an IPv6 address added and removed" follows_address 6 2001:db8::9/64
full check "a renamed netdev keeps its link" follows_rename
full check "a netdev moved to another namespace can be linked there" follows_move
finish
