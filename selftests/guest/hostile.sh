#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# A peer that forges packets and a program that misuses the verbs harm only themselves.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/guest/lib/stress.sh
source "$GUEST/lib/stress.sh"

CGROUP=/sys/fs/cgroup/selftest

# log_is_quiet SINCE: a device's lines about QPs and verbs kept to 100 in five seconds. Others that
# differ only in their numbers came five seconds apart.
log_is_quiet() {
	local periods=$(((SECONDS - $1) / 5 + 2)) owned=': (verbs\[[0-9]+\]|kernel): ' count line

	logged "dropped a malformed packet"
	at_least $((100 * periods)) "$(kernel_log | grep -cE "rdma_b$owned")"
	read -r count line < <(kernel_log | grep -vE "$owned" | sed -E 's/\[[ 0-9.]+\]//; s/[0-9]+//g' |
		sort | uniq -c | sort -rn)
	((count <= periods)) || fail "$count times in $((SECONDS - $1)) s: $line"
}

begin_seeded
needs ethtool
[[ $DRIVER == roxide ]] || skip_suite "it is for roxide alone"
two_hosts roxide roxide
on a ethtool -K veth_a tx-udp-segmentation off >/dev/null

mark_log
start=$SECONDS
verbs "two devices" 4 a b 'forged.*' 'wild.*' 'secrets.*'
((SOAK == 0)) || verbs "one device" 4 a a 'wild.*'
# The lifetimes suite has the quick form of this one.
for ((round = 0; round < $(amount 0 30); round++)); do
	SEED=$((SEED + round)) verbs "round $round" 4 a b 'rings.*'
done
TRANSPORT=xrc with_provider roxide verbs "XRC" 4 a b 'rings.*'
for memory in device implicit; do
	MEMORY=$memory with_provider roxide verbs "$memory memory" 4 a b 'rings.*'
done
check "forged packets and wild attributes do not flood the log" log_is_quiet "$start"

echo +memory >${CGROUP%/*}/cgroup.subtree_control
mkdir $CGROUP
defer rmdir $CGROUP
with_provider roxide verbs "two devices" 4 a b 'quota.device_memory*'
verbs "two devices" 4 a b 'quota.*' '!quota.device_memory*'
finish
