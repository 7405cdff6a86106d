#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The module can be loaded, used and unloaded again and again. What that leaks
# is for the kmemleak suite to find.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"

MODULE=$(module_of "$DRIVER")

# Odd rounds leave the links for the module's exit to remove.
load_use_unload() {
	mark_log
	add_link a "$DRIVER"
	add_link b "$DRIVER"
	wait_ready a
	wait_ready b
	rping_between a b
	(($1 % 2)) || run_deferred
	rmmod "$MODULE"
	not has_device rdma_a
	not has_device rdma_b
	no_errors_logged
}

begin
needs rping
needs_modules "$MODULE"
[[ ! -d /sys/module/$MODULE ]] || rmmod "$MODULE"
two_networked_hosts
is_quick && rounds=2 || rounds=20
for ((round = 1; round <= rounds; round++)); do
	check "load, use and unload with a clean log, round $round" load_use_unload "$round"
done
finish
