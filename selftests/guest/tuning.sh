#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What the direct verbs' flags do to timing: DIM for one CQ, and the cost and
# delay of a watched send ring. Runs in counted mode, where those are steady.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/guest/lib/features.sh
source "$GUEST/lib/features.sh"

WITH_DIM=1 WITHOUT_DIM=2

# highest_count CQ-FLAGS: the most completions that an event waited for under load.
highest_count() {
	CQ_FLAGS=$1 direct verbs_case load.as_created | sed -n 's/.* count=\([0-9]*\) .*/\1/p' |
		sort -n | tail -n 1
}

cq_asks_for_dim() {
	at_least "$(highest_count "$WITH_DIM")" 4
}

cq_declines_dim() {
	user_dim Y
	equal "$(highest_count "$WITHOUT_DIM")" 0
}

begin_features
(($(nproc) == 1)) || skip_suite "it needs counted mode"
two_hosts roxide roxide
singly
check "a CQ can ask for DIM while user_dim is off" cq_asks_for_dim
check "a CQ can decline DIM while user_dim is on" cq_declines_dim
direct verbs "counted" 4 a b 'watcher.*'
finish
