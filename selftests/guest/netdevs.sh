#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Every kind of netdev can carry a link.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"

# talks NETDEV NETDEV [LINKED LINKED]: a and b talk by addresses on these
# netdevs, with links on them or else on the LINKED netdevs beneath.
talks() {
	configure a "$1"
	configure b "$2"
	add_link a "$DRIVER" "${3:-$1}"
	add_link b "${PEER:-$DRIVER}" "${4:-$2}"
	wait_ready a
	wait_ready b
	counts rdma_b rcvd_pkts 10 rping_between a b
	FAMILY=6 rping_between b a
}

bare_veth() {
	add_host a
	add_host b
	add_veth a b
	on a ip link set veth_a up
	on b ip link set veth_b up
}

# over IP-COMMAND...: the commands build the netdev `upper` over veth_a.
over() {
	bare_veth
	ip_on a "$@"
	talks upper veth_b
}

# over_vlan [LINKED]: b has addresses only in the VLAN, so it proves the tag.
over_vlan() {
	bare_veth
	on a ip link add upper link veth_a type vlan id 7
	on b ip link add upper link veth_b type vlan id 7
	talks upper upper "${1:-upper}" veth_b
}

over_virtio() {
	local nics

	modprobe virtio_net
	nics=(/sys/bus/virtio/drivers/virtio_net/virtio*/net/*)
	((${#nics[@]} == 2)) || skip "the guest has no virtio NICs; boot it with NICS=1"
	nics=("${nics[@]##*/}")
	add_host a
	add_host b
	ip link set "${nics[0]}" netns a
	defer on a ip link set "${nics[0]}" netns 1
	ip link set "${nics[1]}" netns b
	defer on b ip link set "${nics[1]}" netns 1
	talks "${nics[@]}"
}

over_dummy() {
	one_host "$DRIVER" a
	rping_between a a
	FAMILY=6 pingpong a a rc -e
}

# ib_core warns each time that it asks a netdev for its speed in vain.
has_no_speed() {
	add_host a
	add_dummy a lower
	ip_on a "link set lower up" "link add upper link lower type macvlan" "link set upper up"
	add_link a "$DRIVER" upper
	mark_log
	prints PORT_ACTIVE ibv_devinfo -d rdma_a
	not has_logged "speed is unknown"
}

over_loopback() {
	IPV4[a]=127.0.0.1 IPV6[a]=::1
	add_host a
	mark_log
	add_link a "$DRIVER" lo
	logged "rdma_cm cannot use a link on lo.*dummy"
	wait_ready a
	pingpong a a rc -e
	FAMILY=6 pingpong a a rc -e
}

begin
needs ibv_devinfo ibv_rc_pingpong rping
check "loopback" over_loopback
full check "dummy" over_dummy
full check "a VLAN as the netdev" over_vlan
full check "a VLAN on top of the netdev" over_vlan veth_a
full check "bridge" over "link add upper type bridge" "link set veth_a master upper"
full check "bond" over "link add upper type bond mode active-backup" "link set veth_a down" \
	"link set veth_a master upper"
full check "macvlan" over "link add upper link veth_a type macvlan"
full check "macvlan over dummy, which has no speed" has_no_speed
check "virtio NICs" over_virtio
PEER=rxe full check "virtio NICs, against rxe" over_virtio
finish
