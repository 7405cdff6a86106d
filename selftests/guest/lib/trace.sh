# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# roxide's trace events and fault rules.

TRACING=/sys/kernel/tracing

# The kernels that the test bed builds have none, so this is never a failure.
needs_tracing() {
	grep -qw tracefs /proc/filesystems || STRICT=0 lacks "a kernel with tracepoints"
	mountpoint -q $TRACING || mount -t tracefs tracefs $TRACING
}

needs_rules() {
	mountpoint -q /sys/kernel/debug || mount -t debugfs debugfs /sys/kernel/debug || lacks "debugfs"
}

# start_trace EVENT...: those of roxide, less their prefix, until the check ends.
start_trace() {
	local event

	: >$TRACING/trace
	defer sh -c "echo 0 >$TRACING/events/roxide/enable"
	for event; do
		echo 1 >"$TRACING/events/roxide/roxide_$event/enable"
	done
}

traced() {
	sed '/^#/d' $TRACING/trace
}

# inject DEVICE LINE...: its rules last until the check ends.
inject() {
	local file=/sys/kernel/debug/roxide/$1/faults

	printf '%s\n' "${@:2}" >"$file"
	defer sh -c "echo clear >$file"
}

# rules_of DEVICE
rules_of() {
	echo "$(<"/sys/kernel/debug/roxide/$1/faults")"
}

# spoil_by_rules HOST: what arrives there is lost, doubled and reordered.
spoil_by_rules() {
	needs_rules
	inject "rdma_$1" {"drop seed=1","duplicate seed=2","delay us=1000 seed=3"}" probability=0.03 times=all"
}

spoil_both() {
	spoil_by_rules a
	spoil_by_rules b
}
