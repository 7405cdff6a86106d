#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Device memory, implicit on-demand paging, and importing the objects of another process.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/guest/lib/features.sh
source "$GUEST/lib/features.sh"
# shellcheck source=selftests/guest/lib/trace.sh
source "$GUEST/lib/trace.sh"

OWN=({dm,implicit,import}.'*')
# The cases for other regions, without those that need one to be pinned or to end.
LIKE_OTHERS=({rc,atomic,memory,advice,ud,uc,window}.'*' '!*.pinned_region*' '!advice.wrong_key*'
	'!window.bind_cannot_exceed*' '!memory.region_may*')
is_quick && LIKE_OTHERS=('memory.on_demand*' 'advice.range*')

# implicit LABEL FAMILY HOST HOST PATTERN...
implicit() {
	MEMORY=implicit verbs "$1, implicit" "${@:2}"
}

begin_features
needs_rules
two_hosts roxide roxide
verbs "two devices" 4 a b "${OWN[@]}" '!implicit.memory_follows*'
full verbs "two devices" 4 a b 'implicit.memory_follows*'
implicit "two devices" 4 a b "${LIKE_OTHERS[@]}"
full verbs "one device" 4 a a 'dm.is_*' 'implicit.*' '!implicit.memory_follows*'
full spoil_both
full verbs "lossy" 4 a b 'dm.is_*' '!dm.*_sends' 'implicit.stays*' 'import.qp_*'
full implicit "lossy" 4 a b 'lossy.*'
run_deferred

STRICT_SEED=1 two_hosts roxide roxide
full verbs "strict" 4 a b "${OWN[@]}" '!implicit.memory_follows*'
full implicit "strict" 4 a b 'strict.*' '!strict.seed*' '!strict.*_mapped_anew'
finish
