#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Adding links, and what the port, GID table and counters show of the netdev.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"

adds_and_deletes() {
	one_host "$DRIVER" "$1"
	prints "state ACTIVE physical_state LINK_UP netdev dummy_$1" on "$1" rdma link show "rdma_$1/1"
	on "$1" rdma link delete "rdma_$1"
	not has_device "rdma_$1"
}

# udp_port_bound HOST
udp_port_bound() {
	local sockets

	sockets=$(on "$1" ss -Hlun 'sport = 4791') || fail "ss cannot list the sockets of $1"
	[[ $sockets ]]
}

# refuses_link ERROR LOG-LINE HOST NETDEV
refuses_link() {
	mark_log
	refused "$1" add_link_now "$3" "$4"
	not has_device refused
	logged "$2"
}

add_link_now() {
	defer rdma link delete refused
	on "$1" rdma link add refused type "$DRIVER" netdev "$2"
}

refuses_used_name() {
	add_dummy a spare
	refused "Too many open files in system" on a rdma link add rdma_a type "$DRIVER" netdev spare
	add_link a "$DRIVER" spare rdma_spare
}

works_beside_a_socket() {
	add_host c
	on c python3 -ISc 'import signal, socket
held = socket.socket(type=socket.SOCK_DGRAM)
held.bind(("", 4791))
signal.pause()' &
	job_reaches $! udp_port_bound c
	on a ip link add veth_c link veth_a netns c type macvlan
	configure c veth_c
	add_link c "$DRIVER"
	wait_ready c
	rping_between b c
}

refuses_netdev_of_rxe() {
	one_host rxe c
	refuses_link "File exists" "already has a link of another type" c dummy_c
	rping_between c c
}

names_its_parent() {
	equal "$(</sys/class/infiniband/rdma_a/parent)" veth_a
}

# state_follows HOST: rdma_a's port follows HOST's end of the veth.
state_follows() {
	defer configure_again "$1"
	watch_events a
	on "$1" ip link set "veth_$1" down
	eventually port_is rdma_a DOWN
	eventually saw_event PORT_ERR
	configure_again "$1"
	eventually saw_event PORT_ACTIVE
	wait_ready a
	wait_ready b
	pingpong a b rc -e
	# rdma_cm needs QP1 to have survived.
	rping_between a b
}

# A netdev that goes down loses its IPv6 addresses.
configure_again() {
	ip_on "$1" "link set veth_$1 up" "address replace ${IPV6[$1]}/64 dev veth_$1 nodad"
}

starts_down() {
	add_dummy a spare
	add_link a "$DRIVER" spare rdma_spare
	port_is rdma_spare DOWN
	on a ip link set spare up
	eventually port_is rdma_spare ACTIVE
}

mtu_follows() {
	local mtus

	for mtus in 9000:4096 4096:2048 1280:1024 1500:1024; do
		on a ip link set veth_a mtu "${mtus%:*}"
		prints "active_mtu:\s+${mtus#*:} " on a ibv_devinfo -d rdma_a
	done
}

gids_are_roce_v2() {
	local port=/sys/class/infiniband/rdma_a/ports/1 index

	[[ $(<$port/gids/0) == fe80:* ]] || fail "GID 0 is $(<$port/gids/0)"
	for index in 0 "$(gid_index rdma_a "${IPV4[a]}")" "$(gid_index rdma_a "${IPV6[a]}")"; do
		equal "$(<"$port/gid_attrs/types/$index")" "RoCE v2"
		equal "$(<"$port/gid_attrs/ndevs/$index")" veth_a
	done
	not has_gid rdma_a "${IPV4[b]}"
}

# Each host sends 20 messages of four packets.
counters_follow_traffic() {
	counts rdma_a sent_pkts 80 counts rdma_b rcvd_pkts 80 \
		counts rdma_a sent_bytes 81920 counts rdma_b rcvd_bytes 81920 \
		counts rdma_a rdma_sends 20 counts rdma_b rdma_recvs 20 \
		pingpong a b rc -s 4096 -m 1024
	prints "sent_pkts [1-9]" on a rdma statistic show link rdma_a/1
}

no_errors_counted() {
	local name

	for name in malformed_pkts icrc_errors remote_access_err invalid_request_err send_err; do
		equal "$name $(counter rdma_b "$name")" "$name 0"
	done
}

begin
needs ibv_asyncwatch ibv_devinfo ibv_rc_pingpong python3 rping
two_hosts "$DRIVER" "$DRIVER"
check "a link is added and deleted in the first namespace" adds_and_deletes init
full check "a link is added and deleted in another namespace" adds_and_deletes c
check "a missing netdev gets ENODEV" refused "No such device" add_link_now a missing
check "a second link on a netdev gets EEXIST" refuses_link "File exists" "already has a link" a veth_a
check "a name in use is refused and leaves the netdev free" refuses_used_name
full check "a socket on UDP 4791 does not keep a link out" works_beside_a_socket
check "a netdev that has an rxe link gets EEXIST" refuses_netdev_of_rxe
check "the file parent names the netdev" names_its_parent
check "the GID table holds the netdev's addresses" gids_are_roce_v2
check "the counters follow traffic" counters_follow_traffic
check "good traffic counts no errors" no_errors_counted
check "the port's MTU follows the netdev's" mtu_follows
check "a link on a netdev that is down starts down" starts_down
check "the port follows the netdev's state" counts rdma_a link_downed 1 state_follows a
full check "the port follows the carrier" state_follows b
finish
