#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The distribution's tools work between two devices, on one, and against C rxe.
# Between two devices they run with each provider.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"

describes_device() {
	prints "transport:\s+InfiniBand.*max_qp:\s+[1-9].*PORT_ACTIVE.*Ethernet.*::ffff:${IPV4[$1]}, RoCE v2" \
		on "$1" ibv_devinfo -v -d "rdma_$1"
}

# reports RUNNER CLIENT SERVER PROGRAM [OPTION...]: 20 messages of five packets.
reports() {
	# On a busy host, rxe under KASAN can outlast the default ACK timeout and its retries.
	prints $'\n 5000 +20 ' "$@" -s 5000 -n 20 -u 18
}

# run_tools TITLE CLIENT SERVER
run_tools() {
	local title=$1 verb
	local -a events
	shift

	full check "$title: ibv_rc_pingpong" pingpong "$@" rc
	check "$title: ibv_rc_pingpong -e" pingpong "$@" rc -e
	check "$title: ibv_ud_pingpong" pingpong "$@" ud -e -s 1000
	check "$title: rping" rping_between "$@"
	full check "$title: ucmatose" cm_tool "$@" ucmatose -c 2
	for verb in send write read; do
		events=(-e)
		[[ $verb != write ]] || events=()
		check "$title: ib_${verb}_bw" reports perftest "$@" "ib_${verb}_bw" "${events[@]}"
		full check "$title: ib_${verb}_bw -R" reports perftest_cm "$@" "ib_${verb}_bw" "${events[@]}"
		full check "$title: ib_${verb}_lat" reports perftest "$@" "ib_${verb}_lat" "${events[@]}"
	done
	FAMILY=6 full check "$title: ibv_ud_pingpong over IPv6" pingpong "$@" ud -e -s 1000
	FAMILY=6 check "$title: rping over IPv6" rping_between "$@"
}

against_rxe() {
	two_hosts "$DRIVER" rxe
	run_tools "rxe as server" a b
	run_tools "rxe as client" b a
}

begin
needs ibv_devinfo ibv_{rc,ud}_pingpong ib_{send,write,read}_{bw,lat} rping ucmatose
two_hosts "$DRIVER" "$DRIVER"
check "ibv_devinfo -v describes the device" describes_device a
run_tools "two devices" a b
full run_tools "one device" a a
if wants_both_providers; then
	with_provider roxide check "roxide provider: serves the tools" is_served_by_ours a
	with_provider roxide full run_tools "roxide provider, two devices" a b
fi
run_deferred

full against_rxe
finish
