#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# profile.sh CASE...
# The guest's half of `make profile`: samples cases of cases.sh, for hotspots.py.

set -euo pipefail

bench=$(dirname "$0")
results=$bench/../build/results

# Longer runs make starting the programs a small part of the profile.
export LONGER=5
for name; do
	perf record --quiet --all-cpus --event cpu-clock --count 97000 --no-buildid --output /tmp/perf \
		-- bash "$bench/guest.sh" /tmp/samples profiled 1 "^$name\$" "${DRIVER:-roxide}"
	cp /tmp/perf "$results/$name.perf"
done
cat /proc/kallsyms >"$results/kallsyms"
