#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Whatever a link depends on can go first, even while programs use the link.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"

# removed_in_use COMMAND...: it takes rdma_a from under traffic and a holder.
removed_in_use() {
	two_hosts "$DRIVER" "$DRIVER"
	watch_events a
	keep_busy a b
	"$@"
	eventually not has_device rdma_a
	eventually saw_event DEVICE_FATAL
}

namespace_goes_first() {
	two_hosts "$DRIVER" "$DRIVER"
	rping_between a b
	ip netns delete a
	eventually not has_device rdma_a
	# Its veth took the other end along.
	eventually not has_device rdma_b
}

link_comes_back() {
	removed_in_use rdma link delete rdma_a
	add_link a "$DRIVER"
	wait_ready a
	pingpong a b rc -e
}

rxe_comes_and_goes() {
	[[ ! -d /sys/module/rdma_rxe ]] || rmmod rdma_rxe
	two_hosts "$DRIVER" "$DRIVER"
	one_host rxe c
	rping_between c c
	ip netns delete c
	eventually not has_device rdma_c
	rping_between a b
}

# rxe's exit removes every device with its driver id, which roxide shares.
survives_unloading_rxe() {
	load rxe
	removed_in_use rmmod rdma_rxe
	not has_device rdma_b
	add_link a "$DRIVER"
	add_link b "$DRIVER"
	wait_ready a
	wait_ready b
	pingpong a b rc -e
}

unloading_spares_rxe() {
	two_hosts "$DRIVER" rxe
	rping_between a b
	rmmod "$(module_of "$DRIVER")"
	not has_device rdma_a
	rping_between b b
}

begin
needs ibv_asyncwatch ibv_rc_pingpong rping
needs_modules "$(module_of "$DRIVER")"
check "a link deleted in use raises a fatal event and can be added again" link_comes_back
full check "a netdev deleted in use takes its link along" removed_in_use on a ip link delete veth_a
full check "the module unloads while in use" removed_in_use rmmod "$(module_of "$DRIVER")"
check "a namespace deleted first takes its link along" namespace_goes_first
full check "links outlive rdma_rxe loading and losing a link" rxe_comes_and_goes
full check "unloading rdma_rxe removes the links, which can be added again" survives_unloading_rxe
full check "unloading leaves rxe's links working" unloading_spares_rxe
finish
