#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# run.sh [VARIABLE=VALUE...] [SUITE...]
# Runs the suites in this folder, all by default, as nested KTAP. The suites see
# the variables: DRIVER=rxe tests the C driver, PROVIDER=roxide has programs use
# roxide's provider, ONLY=regex picks cases by name, and QUICK=1 asks for the
# quick forms. REPEATS=n runs the suites n times, and LEAKS=0 turns kmemleak off,
# which makes the debug kernel much quicker.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"

: "${SUITE_TIMEOUT:=1200}"
export STRICT=${STRICT:-1}
passed=0 failed=0 skipped=0

# Indents a suite's output, adds its cases to the totals, and sets `cases`,
# `passes`, `failures` and `plan`.
tally() {
	local line

	while IFS= read -r line; do
		echo "  $line"
		case $line in
		"not ok "*) ((++cases, ++failures)) ;;
		"ok "*"# SKIP"*) ((++cases, ++skipped)) ;;
		"ok "*) ((++cases, ++passes)) ;;
		"1..0 # SKIP"*) plan=0 reason=${line#*SKIP } ;;
		1..*) plan=${line#1..} ;;
		esac
	done
}

# run_suite NAME
run_suite() {
	local name=$1 start=$SECONDS cases=0 passes=0 failures=0 plan=none reason='' status=0

	echo "  # Subtest: $name"
	tally < <(timeout --kill-after=60 "$SUITE_TIMEOUT" bash "$GUEST/$name.sh" 2>&1)
	wait $! || status=$?
	echo "# $name took $((SECONDS - start)) s"

	((status != KSFT_SKIP)) || status=0
	if [[ $plan != "$cases" ]] || ((status && !failures)); then
		echo "# $name ended with status $status after $cases cases; its plan: $plan"
		((++failures))
	fi
	((passed += passes, failed += failures, 1))
	[[ $name == kmemleak || $reason == "no case was chosen" ]] || any_chosen=1
	if ((failures)); then
		ktap_test_fail "$name"
	elif ((cases == 0)); then
		((++skipped))
		report_skip "$name" "$reason"
	elif ((passes == 0)); then
		report_skip "$name" "each case was skipped"
	else
		ktap_test_pass "$name"
	fi
}

suites=()
for argument; do
	if [[ $argument == *=* ]]; then
		export "${argument?}"
	else
		[[ -f $GUEST/$argument.sh ]] || fail "there is no suite '$argument' in selftests/guest"
		suites+=("$argument")
	fi
done
if ((${#suites[@]} == 0)); then
	for script in "$GUEST"/*.sh; do
		script=${script##*/}
		[[ $script =~ ^(lib|run|kmemleak)\.sh$ ]] || suites+=("${script%.sh}")
	done
fi
[[ ${REPEATS:=1} =~ ^[1-9][0-9]*$ ]] || fail "REPEATS is a number, not '$REPEATS'"
round=("${suites[@]}")
for ((repeat = 1; repeat < REPEATS; repeat++)); do
	suites+=("${round[@]}")
done
if [[ -e $KMEMLEAK && ${LEAKS-} == 0 ]]; then
	echo off >"$KMEMLEAK"
elif [[ -e $KMEMLEAK ]]; then
	echo scan=off >"$KMEMLEAK" # a scan in the background would take a CPU from the tests
	[[ " ${suites[*]} " == *" kmemleak "* ]] || suites+=(kmemleak)
fi

# Each program would otherwise load the providers of twenty cards that are not here.
mkdir "$SCRATCH/drivers"
cp /etc/libibverbs.d/{rxe,siw}.driver "$SCRATCH/drivers"
mount --bind "$SCRATCH/drivers" /etc/libibverbs.d
defer umount --lazy /etc/libibverbs.d

echo "KTAP version 1"
ktap_set_plan ${#suites[@]}
for suite in "${suites[@]}"; do
	run_suite "$suite"
done

if [[ ${ONLY-} && ! ${any_chosen-} ]]; then
	echo "# no case matches ONLY='$ONLY'"
	((++failed))
fi
echo "$passed passed, $failed failed, $skipped skipped"
((failed == 0))
