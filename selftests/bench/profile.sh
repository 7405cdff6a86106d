#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# profile.sh CASE...
# The guest's half of `make profile`: samples cases of cases.sh, for hotspots.py.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/../guest/lib.sh"
# shellcheck source=selftests/bench/cases.sh
source "$(dirname "$0")/cases.sh"

PEER=$DRIVER RESULTS=$CHECKOUT/build/results
wanted=" $* " profiled=0

# Longer runs make starting the programs a small part of the profile.
# shellcheck disable=SC2034 # read by lib/figures.sh
LONGER=10

# measure CASE UNIT COMMAND...: as in guest.sh, but under perf.
measure() {
	local name=$1 unit=$2 recorder value
	shift 2

	[[ $wanted == *" $name "* ]] || return 0
	[[ $ready ]] || "set_up_$setting"
	ready=yes
	perf record --quiet --all-cpus --event cpu-clock --count 100000 --no-buildid \
		--output "$SCRATCH/$name.perf" &
	recorder=$!
	# No time limit: a counted guest's clock runs on while it waits for the host's disk.
	until [[ -s $SCRATCH/$name.perf ]]; do
		kill -0 "$recorder"
		nap 0.1
	done
	value=$("$@")
	kill -TERM "$recorder"
	wait "$recorder" || true

	echo "== $name: $value $unit"
	cp "$SCRATCH/$name.perf" "$RESULTS"
	((++profiled))
}

for setting in "${SETTINGS[@]}"; do
	ready=
	"cases_$setting"
	run_deferred
done
cat /proc/kallsyms >"$RESULTS/kallsyms"
((profiled == $#)) || fail "not all of '$*' are cases; see selftests/bench/cases.sh"
