#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Static completion moderation of user CQs; the cases are in selftests/verbs.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/guest/lib/relay.sh
source "$GUEST/lib/relay.sh"

# The case arms one CQ 5 times, and gives it 4 completions for each.
totals_are_exact() {
	local completions events

	completions=$(counter rdma_b cq_completions)
	events=$(counter rdma_b cq_events)
	"$PROGRAMS/verbs" "$(port_of a "${IPV4[a]}")" "$(port_of b "${IPV4[b]}")" \
		'moderation.*_one_event_per_arming'
	equal $(($(counter rdma_b cq_completions) - completions)) 20
	equal $(($(counter rdma_b cq_events) - events)) 5
}

begin
[[ $DRIVER != rxe ]] || skip_suite "rxe has no moderation"
two_hosts "$DRIVER" "$DRIVER"
verbs "two devices" 4 a b 'moderation.*'
verbs "one device" 4 a a 'moderation.count_raises*' 'moderation.period_raises*'
check "the device's totals count each completion and event" totals_are_exact
finish
