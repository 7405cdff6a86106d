#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# profile.sh CASE...
# The guest's half of `make profile`: where the time goes in cases of cases.sh.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/../guest/lib.sh"
# shellcheck source=selftests/bench/cases.sh
source "$(dirname "$0")/cases.sh"

PEER=$DRIVER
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
		--output "$SCRATCH/perf.data" &
	recorder=$!
	eventually test -s "$SCRATCH/perf.data"
	value=$("$@")
	kill -TERM "$recorder"
	wait "$recorder" || true

	echo "== $name: $value $unit"
	perf report --input "$SCRATCH/perf.data" --stdio --quiet --sort dso,symbol --percent-limit 0.4 |
		c++filt | awk 'NF { $1 = sprintf("%7s", $1); print substr($0, 1, 140) }'
	((++profiled))
}

for setting in "${SETTINGS[@]}"; do
	ready=
	"cases_$setting"
	run_deferred
done
((profiled == $#)) || fail "not all of '$*' are cases; see selftests/bench/cases.sh"
