#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# How roxide's provider is chosen, how it lives beside the stock one, and what it
# refuses. The verbs, tools and pyverbs suites run traffic through it.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/guest/lib/features.sh
source "$GUEST/lib/features.sh"

# The guest's own choice is the one that it was booted with.
default_is_the_guests() {
	unset RDMAV_DRIVERS
	if [[ " $(</proc/cmdline) " == *" PROVIDER=roxide "* ]]; then
		is_served_by_ours a
	elif [[ $(ldconfig -p) == *libroxide* ]]; then
		skip "this machine has roxide's provider installed"
	else
		not is_served_by_ours a
	fi
}

# side_by_side CLIENT SERVER: two providers ping each other on one device.
side_by_side() {
	local tool=(ibv_rc_pingpong -c -n 20 -d rdma_a -g "$(gid_index rdma_a "${IPV4[a]}")")
	local -A options=([stock]=-N [roxide]=-t)

	with_provider "$2" serve a "${tool[@]}" "${options[$2]}"
	server_is tcp_listening a "$TOOL_PORT"
	with_provider "$1" client a "${tool[@]}" "${options[$1]}" "${IPV4[a]}"
	[[ $(<"$SCRATCH/server") != *"invalid data"* ]]
}

rust_example_runs() {
	prints 'request 1 completed at tick [1-9].*received: posted by writing memory' \
		"$PROVIDER_DIR/loopback" rdma_a "$(gid_index rdma_a "${IPV4[a]}")"
}

begin_features
needs ibv_devinfo ibv_rc_pingpong
two_hosts roxide roxide
check "a program gets the provider that the guest was given" default_is_the_guests
with_provider stock check "the stock provider has no timestamps" \
	refused "isn't completion timestamp capable" ibv_rc_pingpong -t -d rdma_a
check "side by side: stock as client, roxide's as server" side_by_side stock roxide
check "side by side: roxide's as client, stock as server" side_by_side roxide stock
check "the Rust example posts and polls by the direct verbs" rust_example_runs
verbs "two devices" 4 a b 'provider.*' 'udata.*'
with_provider stock verbs "stock provider" 4 a b 'provider.only_ours*'
direct verbs "two devices" 4 a b 'library.*' '!*_of_rxe_*'
run_deferred

two_hosts roxide rxe
verbs "beside rxe" 4 a b 'provider.is_the_one_chosen*'
# This program has the provider by linking it.
unset RDMAV_DRIVERS
direct verbs "beside rxe, linked" 4 a a 'provider.is_the_one_chosen*' 'library.*_of_rxe_*'
finish
