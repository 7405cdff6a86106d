#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Objects, programs, links and modules go under load, in random order and at once.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/guest/lib/stress.sh
source "$GUEST/lib/stress.sh"

# Each of these takes rdma_a away.
REMOVALS=("rmmod rdma_rxe" "on a ip link delete veth_a" "rmmod $(module_of "$DRIVER")"
	"rdma link delete rdma_a" "ip netns delete a")
FLAP="ip_on a 'link set veth_a down' 'link set veth_a up'"

# removed_under_load SEED COMMAND-LINE...
removed_under_load() {
	local ready=$SCRATCH/ready.$BASHPID program

	RANDOM=$1
	shift
	[[ $* != *rdma_rxe* ]] || load rxe
	two_hosts "$DRIVER" "$DRIVER"
	READY=$ready "$PROGRAMS/verbs" "$(port_of a "${IPV4[a]}")" "$(port_of b "${IPV4[b]}")" \
		havoc.program_outlives_its_device &
	program=$!
	job_reaches "$program" test -e "$ready"
	at_once "$@"
	wait "$program"
	eventually not has_device rdma_a
}

begin_seeded
needs_modules "$(module_of "$DRIVER")"
two_hosts "$DRIVER" "$DRIVER"
verbs "two devices" 4 a b 'havoc.objects_*' 'havoc.killed_*'
full verbs "one device" 4 a a 'havoc.objects_*'
full verbs "two devices" 4 a b 'outage.*'
if wants_both_providers; then
	# With this provider, some of the regions are on device memory.
	TRANSPORT=xrc MEMORY=implicit with_provider roxide verbs "XRC, implicit" 4 a b 'havoc.objects_*' \
		'havoc.killed_*' 'teardown.dereg*'
fi
run_deferred

# Each removal comes first in one round, and some of the others follow at once.
is_quick && rounds=1 || rounds=$(amount 3 30)
for ((round = 0; round < rounds; round++)); do
	first=${REMOVALS[round % ${#REMOVALS[@]}]}
	others=("${REMOVALS[@]}" "$FLAP")
	shuffle others
	commands=("$first" "${others[@]:0:RANDOM % 4}")
	printf -v title '%s; ' "${commands[@]}"
	check "a busy program gets errors after: ${title%; }" removed_under_load "$RANDOM" "${commands[@]}"
done
if wants_both_providers; then
	TRANSPORT=xrc MEMORY=implicit with_provider roxide check "so does one that uses XRC and implicit regions" \
		removed_under_load "$RANDOM" "rmmod roxide"
fi
finish
