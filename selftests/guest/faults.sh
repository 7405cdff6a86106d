#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# On a faulty network each RC operation completes once, or ends in the right error.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/guest/lib/stress.sh
source "$GUEST/lib/stress.sh"
# shellcheck source=selftests/guest/lib/netem.sh
source "$GUEST/lib/netem.sh"

EVERYTHING="loss 3% duplicate 3% corrupt 3% delay 2ms 1ms reorder 10%"

# suffers LABEL COUNTER NETEM-OPTIONS [CASE]: the counter shows that the fault struck.
suffers() {
	impair "$3"
	SYMPTOM=$2 verbs "$1$3" 4 a b "faults.${4:-work_completes_once}"
}

every_fault() {
	local loss

	for loss in 1 5 20; do
		suffers "$1" out_of_seq_request "loss $loss%"
	done
	suffers "$1" duplicate_request "duplicate 20%"
	suffers "$1" out_of_seq_request "delay 5ms reorder 25%"
	suffers "$1" icrc_errors "corrupt 10%"
	# A round trip takes longer than the ACK timeout.
	suffers "$1" completer_retry_err "delay 50ms"
}

# queued LABEL CASE QDISC...: a's own transmit queue overflows.
queued() {
	on a tc qdisc add dev veth_a root "${@:3}"
	verbs "$1" 4 a b "faults.$2"
	check "$1: the queue refused packets" prints "dropped [1-9]" on a tc -s qdisc show dev veth_a
	on a tc qdisc delete dev veth_a root
}

against_rxe() {
	rdma link delete rdma_b
	add_link b rxe
	wait_ready b
	((SOAK == 0)) || every_fault "with rxe, "
	suffers "with rxe, " out_of_seq_request "$EVERYTHING"
}

begin_seeded
needs ethtool tc
two_distant_hosts "$DRIVER" "$DRIVER"
verbs "sound network" 4 a b faults.dead_peer_is_an_error_on_time
queued "short queue" work_is_only_delayed netem delay 5ms limit 2
full queued "stuck queue" dead_peer_is_an_error_on_time pfifo limit 0
full every_fault ""
suffers "" retry_exceeded_err "loss 20%" spent_retries_flush_the_rest_in_order
suffers "" icrc_errors "$EVERYTHING"

full against_rxe
finish
