#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Many objects cost no more each than a few, and one QP cannot starve the rest.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/guest/lib/stress.sh
source "$GUEST/lib/stress.sh"

spreads_only_many_qps() {
	local before

	[[ $DRIVER != rxe ]] || skip "rxe has no such counter"
	before=$(counter rdma_a spread_doorbells)
	perftest a b ib_write_bw -s 16384 -n 200 -t 4 >/dev/null
	equal "$(counter rdma_a spread_doorbells)" "$before"
	counts rdma_a spread_doorbells 20 perftest a b ib_write_bw -s 16384 -n 10 -q 64 -t 1
}

begin_seeded
needs ib_send_bw
MTU=9000 two_hosts "$DRIVER" "$DRIVER"
if is_quick; then
	verbs "two devices" 4 a b scale.connected_qps fairness.beside_a_flood_of_writes
else
	verbs "two devices" 4 a b 'scale.*' 'fairness.*' 'order.*'
fi
full verbs "one device" 4 a a 'fairness.*'
full check "ib_send_bw -r 16 -t 128 finishes" \
	prints $'\n 4096 +300 ' perftest a b ib_send_bw -e -r 16 -t 128 -s 4096 -n 300
if (($(nproc) > 1)); then
	check "a thread's many QPs use the other CPU, and its only QP does not" spreads_only_many_qps
	steer a veth_a 1
	steer b veth_b 2
	verbs "each end on its own CPU" 4 a b 'order.*'
	full verbs "each end on its own CPU" 4 a b 'rc.*'
else
	report_skip "each end on its own CPU" "it takes two CPUs"
fi
finish
