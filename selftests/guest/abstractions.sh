#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The abstractions stand without roxide: a second driver runs on them, and their KUnit tests pass.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/guest/lib/moderation.sh
source "$GUEST/lib/moderation.sh"

CONTROL=/sys/kernel/debug/rdma_pingpong/rdma_loop

load_loop() {
	needs_modules rdma_loop rdma_pingpong
	modprobe -a rdma_loop rdma_pingpong
	defer rmmod rdma_loop rdma_pingpong
}

# run_on_loop OPTION...
run_on_loop() {
	echo "$*" >$CONTROL
}

loop_carries_messages() {
	load_loop
	port_is rdma_loop ACTIVE
	run_on_loop depth=1 iterations=100
	run_on_loop depth=64 iterations=1000
	equal "$(field iterations "$(<$CONTROL)")" 1000
}

loop_lacks_optional_verbs() {
	load_loop
	refused "not supported" run_on_loop count=4 period=10
	not test -e /sys/class/infiniband/rdma_loop/device/infiniband_verbs
	refused "Invalid argument" rdma link delete rdma_loop
}

loop_unloads_under_a_connection() {
	load_loop
	run_on_loop iterations=10 keep
	rmmod rdma_loop
	not has_device rdma_loop
	not test -e $CONTROL
}

# kunit_passes SUITE: it ran cases, and none failed or was skipped.
kunit_passes() {
	logged "# $1: pass:[1-9][0-9]* fail:0 skip:0"
}

kunit_suites() {
	local suite

	if ! modprobe --dry-run --quiet roxide_kunit; then
		report_skip "the KUnit tests" "this kernel has no KUnit"
		return
	fi
	mark_log
	modprobe roxide_kunit
	rmmod roxide_kunit
	for suite in roxide_{kext,ibcore,doctests}; do
		check "the KUnit suite $suite passes" kunit_passes "$suite"
	done
}

begin
check "the ping-pong runs on rdma_loop" loop_carries_messages
check "rdma_loop refuses the verbs that it does not have" loop_lacks_optional_verbs
check "unloading rdma_loop ends a connection that was kept" loop_unloads_under_a_connection
kunit_suites
finish
