#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# guest.sh SAMPLES MODE REPEATS FILTER PEERS
# Measures the chosen cases, adding a line to SAMPLES for each measurement. The
# peers take turns within a repeat, so that drift in the host reaches them alike.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/../selftests/guest/lib.sh"
# shellcheck source=bench/cases.sh
source "$(dirname "$0")/cases.sh"

SAMPLES=$1 MODE=$2 REPEATS=$3 FILTER=$4 PEERS=$5
taken=0 failures=0

# measure CASE UNIT COMMAND...: one sample of PEER, which COMMAND prints.
measure() {
	local name=$1 unit=$2 start=$SECONDS value STATUS
	shift 2

	[[ $name =~ $FILTER ]] || return 0
	if [[ ! $ready ]]; then
		"set_up_$setting"
		ready=yes
	fi
	within 120 "$@" >"$SCRATCH/value" 2>"$SCRATCH/errors"
	value=$(<"$SCRATCH/value")
	if ((STATUS)) || [[ ! $value =~ ^[0-9.]*[1-9][0-9.]*$ ]]; then
		cat "$SCRATCH/value" "$SCRATCH/errors"
		value=failed
		((++failures))
	fi
	((++taken))
	printf '%s\t%s\t%s\t%s\t%s\n' "$MODE" "$name" "$unit" "$PEER" "$value" >>"$SAMPLES"
	echo "$MODE $repeat/$REPEATS: $name, $PEER: $value $unit ($((SECONDS - start)) s)"
}

for ((repeat = 1; repeat <= REPEATS; repeat++)); do
	for setting in "${SETTINGS[@]}"; do
		for PEER in roxide rxe siw tcp udp; do
			[[ $PEER =~ ^($PEERS)$ ]] || continue
			ready=
			"cases_$setting"
			run_deferred
		done
	done
done
if [[ moderation =~ $FILTER && roxide =~ ^($PEERS)$ ]]; then
	bash "$(dirname "$0")/moderation.sh" "$MODE" >>"${SAMPLES%/*}/moderation.txt"
	((++taken))
fi
if [[ extensions =~ $FILTER && roxide =~ ^($PEERS)$ ]]; then
	bash "$(dirname "$0")/extensions.sh" "$MODE" >>"${SAMPLES%/*}/extensions.txt"
	((++taken))
fi
((taken)) || fail "no case matches FILTER='$FILTER' and PEERS='$PEERS'; see bench/cases.sh"
((failures == 0)) || fail "$failures measurements failed"
