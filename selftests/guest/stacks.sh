#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Where ping reaches an address in a link's GID table, RDMA does too. The stacks of
# netdevs are generated: every one of up to three layers on host a's veth.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"

LAYERS=(vlan macvlan ipvlan bridge bond vrf)

# Host b has a netdev for each number of VLAN tags, and 10.TAGS.0.0/16 on it.
prepare() {
	local tags lower=veth_b

	two_hosts "$DRIVER" "$DRIVER"
	add_host container
	on b ip address add 10.0.0.1/16 dev veth_b
	for tags in 1 2 3; do
		ip_on b "link add tags$tags link $lower type vlan id $((tags + 10))" \
			"address add 10.$tags.0.1/16 dev tags$tags" "address add fd00:$tags::1/64 dev tags$tags nodad" \
			"link set tags$tags up"
		lower=tags$tags
	done
	on b ip address add fd00:0::1/64 dev veth_b nodad
}

# build LAYER...: sets TOP to the netdev that is to have the address, and TAGS to the number of
# VLANs under it. A VRF takes the netdev so far, and the next layer goes on that netdev too.
build() {
	local layer depth=0 commands=() undo=()

	TOP=veth_a TAGS=0
	for layer; do
		local name=layer$((++depth))

		case $layer in
		vlan) commands+=("link add $name link $TOP type vlan id $((++TAGS + 10))") ;;
		macvlan) commands+=("link add $name link $TOP type macvlan") ;;
		ipvlan) commands+=("link add $name link $TOP type ipvlan mode l2") ;;
		bridge) commands+=("link add $name type bridge" "link set $TOP master $name") ;;
		bond) commands+=("link add $name type bond" "link set $TOP down" "link set $TOP master $name") ;;
		vrf) commands+=("link add $name type vrf table $depth" "link set $TOP master $name") ;;
		esac
		commands+=("link set $name up")
		undo=("link delete $name" "${undo[@]}")
		[[ $layer == vrf ]] || TOP=$name
	done
	defer dismantle "${undo[@]}" "address flush dev veth_a to 10.0.0.0/8" \
		"address flush dev veth_a to fd00::/16" "link set veth_a up"
	ip_on a "${commands[@]}" || skip "the kernel refuses this stack"
}

dismantle() {
	local IFS=$'\n'

	on a ip -force -batch - <<<"$*"
}

# pings_both_ways HOST: a stack that receives nothing can still get one answer by way of a lower netdev,
# so it must ask first. Then b forgets it, so that a lower netdev may answer b's ARP.
pings_both_ways() {
	local -A peer=([4]=10.$TAGS.0.1 [6]=fd00:$TAGS::1)
	# A bridge or a bond takes up to a second to notice its carrier.
	local ping=(ping -q -c 1 -i 0.2 -w 4)

	on "$1" "${ping[@]}" -I "$TOP" "${peer[$FAMILY]}" &&
		on b ip neighbour flush to "$(address_of "$1")" &&
		on b "${ping[@]}" "$(address_of "$1")"
}

# talks HOST: TOP is there. Each case has addresses of its own, so no neighbour entry is stale.
talks() {
	local host=$1 number=$KTAP_TESTNO

	IPV4[$host]=10.$TAGS.$((number / 250 + 1)).$((number % 250 + 1))
	IPV6[$host]=fd00:$TAGS::1:$number
	ip_on "$host" "link set $TOP up" "address add ${IPV4[$host]}/16 dev $TOP" \
		"address add ${IPV6[$host]}/64 dev $TOP nodad"
	for FAMILY in ${FAMILIES-4 6}; do
		pings_both_ways "$host" || skip "ping does not reach it over IPv$FAMILY"
		(PATIENCE=5 eventually has_gid rdma_a "$(address_of "$host")") || skip "ib_core makes no GID for it"
		mark_log
		within 60 rping_between b "$host"
		# A lower netdev in a VRF may have answered ARP, and then a socket gets nothing either.
		((STATUS == 0)) || logged "came in by another VRF"
	done
}

linked_below() {
	build "$@"
	talks a
}

in_a_container() {
	build "$@"
	on a ip link set "$TOP" netns container || skip "its top netdev cannot leave its namespace"
	defer on container ip link delete "$TOP"
	talks container
}

linked_on_top() {
	build "$@"
	add_link a "$DRIVER" "$TOP"
	talks a
}

# each_stack DEPTH COMMAND...: runs COMMAND with the layers of each stack of that depth.
each_stack() {
	local depth=$1 layer
	shift

	((depth)) || { "$@" && return; }
	for layer in "${LAYERS[@]}"; do
		each_stack $((depth - 1)) "$@" "$layer"
	done
}

# try FUNCTION LAYER...
try() {
	# A bridge, a bond and a VRF stay in their namespace.
	[[ $1 != in_a_container || ${*: -1} == *vlan ]] || return 0
	# There are so many of three layers that they take turns at the IP versions.
	(($# < 4)) || local FAMILIES=$((4 + KTAP_TESTNO % 2 * 2))
	CHECK_TIMEOUT=120 check "${1//_/ }: ${*:2}" "$@"
}

begin
needs ping rping
needs_modules 8021q bonding bridge ipvlan macvlan vrf
prepare
if is_quick; then
	try linked_below vlan macvlan vrf
	try linked_below bond bridge ipvlan
	try in_a_container vlan macvlan
	rdma link delete rdma_a
	try linked_on_top macvlan
else
	for depth in 1 2 3; do
		each_stack "$depth" try linked_below
		each_stack "$depth" try in_a_container
	done
	rdma link delete rdma_a
	for depth in 1 2 3; do
		each_stack "$depth" try linked_on_top
	done
fi
# A fault in the helpers above would turn every case into a skip.
[[ ${ONLY-} ]] || check "most stacks could be tried" at_least "$KTAP_CNT_PASS" $((KTAP_CNT_SKIP + 1))
finish
