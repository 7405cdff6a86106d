#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Each allocation fails in turn. What that leaks is for the kmemleak suite to find.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/guest/lib/stress.sh
source "$GUEST/lib/stress.sh"

FAULTS=/sys/kernel/debug

# Sleeping allocations and single pages can fail too, but not the checkers' own.
allow_faults() {
	local cache kind

	for cache in /sys/kernel/slab/*; do
		[[ $cache =~ kmemleak|debug_objects ]] || echo 1 >"$cache/failslab"
	done
	tune $FAULTS/failslab/cache-filter Y
	tune $FAULTS/fail_page_alloc/ignore-gfp-highmem N
	tune $FAULTS/fail_page_alloc/min-order 0
	tune $FAULTS/fail_usercopy/verbose 0
	for kind in failslab fail_page_alloc; do
		tune "$FAULTS/$kind/verbose" 0
		tune "$FAULTS/$kind/ignore-gfp-wait" N
	done
}

# pin_neighbour HOST PEER: ARP allocates too, and once it gives up the path is dead for seconds.
pin_neighbour() {
	local mac

	read -r _ _ mac _ < <(on "$2" ip -brief link show "veth_$2")
	on "$1" ip neighbour replace "${IPV4[$2]}" lladdr "$mac" dev "veth_$1" nud permanent
}

# data_path LABEL HOST HOST: a case that failed would leave its faults on.
data_path() {
	local host

	for host in a b; do
		rdma link delete "rdma_$host"
		add_link "$host" roxide
		wait_ready "$host"
	done
	verbs "$1" 4 "$2" "$3" 'unwinding.data_path_*'
	write_to $FAULTS/failslab/probability 0
	write_to $FAULTS/fail_page_alloc/probability 0
}

# A reference that a failed call had kept would hold up one of these.
everything_goes() {
	ip link delete spare
	rdma link delete rdma_a
	rdma link delete rdma_b
	on a ip link delete veth_a
	rmmod roxide
}

begin_seeded
needs_modules roxide
[[ -d $FAULTS/failslab ]] || skip_suite "this kernel has no fault injection"
[[ $DRIVER == roxide ]] || skip_suite "it is for roxide alone"
two_hosts roxide roxide
add_dummy init spare
allow_faults
verbs "two devices" 4 a b 'unwinding.of_*'
with_provider roxide verbs "two devices" 4 a b 'unwinding.ours_*'
verbs "two devices, IPv6" 6 a b unwinding.of_{groups,address_handles}
pin_neighbour a b
pin_neighbour b a
data_path "two devices" a b
data_path "one device" a a
ONLY=. check "the links, their netdevs and the module can then be removed" everything_goes
finish
