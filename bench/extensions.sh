#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# extensions.sh MODE
# Prints a table of what timestamps and the memory doorbell do to the rate of
# 64-byte SENDs. The cases are in selftests/verbs/direct/speed.c.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/../selftests/guest/lib.sh"
# shellcheck source=selftests/guest/lib/features.sh
source "$GUEST/lib/features.sh"

MODE=$1
ROW='%-8s %-29s %14s %14s %15s\n'

# The memory doorbell needs one CPU for the poster and one for the kernel.
if [[ $MODE == counted ]]; then
	cases=speed.of_timestamps
else
	cases='speed.*'
fi

two_hosts roxide roxide
text=$(direct verbs_case "$cases") || fail "$text"
awk -v row="$ROW" -v mode="$MODE" '
	BEGIN { print ""; printf row, "mode", "feature", "kmsg/s without", "kmsg/s with", "with / without" }
	$2 == "figure" {
		printf row, mode, $3, sprintf("%.2f", 1e6 / $4), sprintf("%.2f", 1e6 / $5), sprintf("%.3f", $4 / $5)
	}' <<<"$text"
