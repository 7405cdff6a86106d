#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# extensions.sh MODE
# Prints a table of what timestamps, the memory doorbell, XRC, device memory and implicit on-demand
# paging do to the rate of messages. The cases are in selftests/verbs/direct/speed.c.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/../selftests/guest/lib.sh"
# shellcheck source=selftests/guest/lib/features.sh
source "$GUEST/lib/features.sh"

MODE=$1
ROW='%-8s %-29s %14s %14s %15s\n'

# The memory doorbell needs one CPU for the poster and one for the kernel.
cases=(speed.of_{timestamps,xrc,device_memory,implicit_paging})
[[ $MODE == counted ]] || cases+=(speed.of_the_memory_doorbell)

two_hosts roxide roxide
text=
for name in "${cases[@]}"; do
	text+=$(direct verbs_case "$name")$'\n' || fail "$text"
done
awk -v row="$ROW" -v mode="$MODE" '
	BEGIN { print ""; printf row, "mode", "feature", "kmsg/s without", "kmsg/s with", "with / without" }
	$2 == "figure" {
		printf row, mode, $3, sprintf("%.2f", 1e6 / $4), sprintf("%.2f", 1e6 / $5), sprintf("%.3f", $4 / $5)
	}' <<<"$text"
