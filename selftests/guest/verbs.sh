#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The cases of selftests/verbs: between two devices, within one, and against C
# rxe in both roles. The main pairings run with each provider.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/guest/lib/relay.sh
source "$GUEST/lib/relay.sh"
# shellcheck source=selftests/guest/lib/trace.sh
source "$GUEST/lib/trace.sh"

# Cases in which both ends take part, those that are about one end alone, and
# those whose path is different when both ends share a device.
PROTOCOL=({rc,retry,access,state,ud,uc,atomic,window,multicast}.'*' 'notify.solicited*'
	'provider.is_the_one_chosen*')
ONE_END=({attributes,limits,cq,extended}.'*')
MEMORY=({srq,memory,notify,teardown,rings}.'*')
# The quick form runs every case in one pairing, and only a sample in the others.
PAIRED=("${PROTOCOL[@]}")
if is_quick; then
	PAIRED=(rc.{send,write,read}'_of_*' {ud.grh,uc.message,atomic.fetch,provider.is_the_one}'*')
fi
# Every page size has huge pages of this size, though not as its default.
HUGE_PAGES=/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages

# spoil HOST: what arrives there is lost, doubled and reordered. rxe has no rules, so netem does it.
spoil() {
	local -A other=([a]=b [b]=a)

	if [[ -e /sys/class/infiniband/rdma_$1/strict ]]; then
		spoil_by_rules "$1"
	else
		on "${other[$1]}" tc qdisc add dev "veth_${other[$1]}" root netem \
			loss 3% duplicate 3% delay 1ms reorder 5% seed 1
		defer on "${other[$1]}" tc qdisc delete dev "veth_${other[$1]}" root
	fi
}

# lossy LABEL [HOST]: runs the cases for a bad link from a to b, or HOST, and checks that it was one.
lossy() {
	local to=${2:-b} CLEANUPS=$SCRATCH/lossy-cleanups repeats gaps

	repeats=$(counter "rdma_$to" duplicate_request)
	gaps=$(counter "rdma_$to" out_of_seq_request)
	# ib_core does not wait for a second ARP request, so the first must not be lost.
	on a bash -c "echo >/dev/udp/${IPV4[$to]}/9"
	spoil a
	[[ $to == a ]] || spoil "$to"
	verbs "$1" 4 a "$to" 'lossy.*'
	run_deferred
	check "$1: lossy link caused duplicates" counter_exceeds "rdma_$to" duplicate_request "$repeats"
	check "$1: lossy link caused gaps" counter_exceeds "rdma_$to" out_of_seq_request "$gaps"
}

# against_rxe LABEL TYPE TYPE
against_rxe() {
	two_hosts "$2" "$3"
	verbs "$1" 4 a b "${PAIRED[@]}"
	full verbs "$1, IPv6" 6 a b rc.{send,read}'_of_*' 'ud.grh*'
	if wants_both_providers; then
		with_provider roxide full verbs "roxide provider, $1" 4 a b \
			'provider.is_the_one_chosen*' rc.{send,write,read}'_of_*' 'ud.grh*'
	fi
	full lossy "$1"
	run_deferred
}

jumbo_frames() {
	MTU=9000 two_hosts "$DRIVER" "$DRIVER"
	verbs "MTU 9000" 4 a b '*_every_size_*'
	run_deferred
}

begin
needs tc
if [[ -f $HUGE_PAGES ]]; then
	echo 2 >"$HUGE_PAGES"
	defer sh -c "echo 0 >$HUGE_PAGES"
fi

two_hosts "$DRIVER" "$DRIVER"
verbs "two devices" 4 a b "${PROTOCOL[@]}" "${ONE_END[@]}" "${MEMORY[@]}"
verbs "two devices, IPv6" 6 a b 'rc.*_every_size_*' 'ud.*' 'multicast.*' '!*rdma_cm*'
verbs "one device" 4 a a "${PAIRED[@]}"
full verbs "one device" 4 a a "${MEMORY[@]}"
if wants_both_providers; then
	with_provider roxide verbs "roxide provider, two devices" 4 a b "${PAIRED[@]}"
	with_provider roxide full verbs "roxide provider, two devices" 4 a b "${ONE_END[@]}" "${MEMORY[@]}"
fi
full lossy "two devices"
[[ $DRIVER == rxe ]] || full lossy "one device" a
verbs "two devices" 4 a b 'port.*'
run_deferred

full jumbo_frames

if [[ $DRIVER != rxe ]]; then
	against_rxe "to rxe" "$DRIVER" rxe
	against_rxe "from rxe" rxe "$DRIVER"
fi
finish
