#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# moderation.sh MODE
# Puts a user and a kernel consumer through light, heavy and light load, with
# moderation off, fixed and under DIM. Prints lines for moderation.py.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/../selftests/guest/lib.sh"
# shellcheck source=selftests/guest/lib/moderation.sh
source "$GUEST/lib/moderation.sh"

MODE=$1

# user SETTING CASE
user() {
	verbs_case "load.$2" | sed -nE "s/^# (phase|profile) /\1 mode=$MODE consumer=user setting=$1 /p"
}

# The time that all CPUs have been busy, which the kernel samples at each tick.
busy_ns() {
	awk '$1 == "cpu" { printf "%.0f\n", ($2 + $3 + $4 + $7 + $8) * 1e7 }' /proc/stat
}

# kernel SETTING [OPTION...]: the CQs are kept from the first phase to the last.
kernel() {
	local phase name depth iterations keep completions events busy report

	for phase in light:1:20000:keep heavy:64:40000:keep light_again:1:20000:; do
		IFS=: read -r name depth iterations keep <<<"$phase"
		completions=$(counter rdma_a cq_completions) events=$(counter rdma_a cq_events) busy=$(busy_ns)
		report=$(kernel_pingpong a "depth=$depth" "iterations=$iterations" "$keep" "${@:2}")
		echo "phase mode=$MODE consumer=kernel setting=$1 name=$name cpu_ns=$(($(busy_ns) - busy))" \
			"completions=$(($(counter rdma_a cq_completions) - completions))" \
			"events=$(($(counter rdma_a cq_events) - events)) $report"
	done
}

two_hosts roxide roxide
singly
user off as_created
user fixed with_fixed_moderation
user_dim Y
user dim as_created

defer rmmod rdma_pingpong
kernel off
kernel fixed count=16 period=32
rdma dev set rdma_a adaptive-moderation on
kernel dim
