#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Fault rules, and the causes that the log gives for errors.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/guest/lib/features.sh
source "$GUEST/lib/features.sh"
# shellcheck source=selftests/guest/lib/nvme.sh
source "$GUEST/lib/nvme.sh"
# shellcheck source=selftests/guest/lib/trace.sh
source "$GUEST/lib/trace.sh"

renews_gids() {
	watch_events a
	inject rdma_a "event type=gid_change"
	eventually saw_event GID_CHANGE
	pingpong a b rc -n 1
}

follows_a_new_name() {
	inject rdma_a clear "mark qpn=2"
	rdma dev set rdma_a name renamed
	defer rdma dev set renamed name rdma_a
	prints "^mark qpn=2" rules_of renamed
	[[ ! -e /sys/kernel/debug/roxide/rdma_a ]]
}

# The file stays open while its link and then the module go.
outlives_the_module() {
	local file

	one_host roxide
	exec {file}<>/sys/kernel/debug/roxide/rdma_init/faults
	rmmod roxide
	refused "Input/output error" bash -c "echo drop >&$file"
	exec {file}>&-
}

nvme_recovers() {
	needs_nvme
	nvme_wire roxide
	nvme_target memory_backed=1
	nvme_connect --reconnect-delay=1 --queue-size=32
	inject rdma_init "drop times=all probability=0.01 pid=0" "rnr skip=9 times=3"
	inject rdma_initiator "fail_wr status=retry_exc_err opcode=send skip=20" "fail_verb verb=create_qp errno=ENOMEM"
	nvme_fio --rw=randwrite --bs=16k --size=1m --iodepth=4 --verify=crc32c --verify_fatal=1
	prints "fail_wr .* fired=1 .*fail_verb .* fired=1 " rules_of rdma_initiator
	prints "rnr .* fired=3 " rules_of rdma_init
}

begin_features
needs_rules
two_hosts roxide roxide
verbs "two devices" 4 a b {rules,causes}.'*'
with_provider stock verbs "stock provider, one device" 6 a a 'rules.*' 'causes.refused*'
with_provider stock full verbs "stock provider, two devices" 4 a b 'causes.*'
direct verbs "one device" 4 a a 'scope.*'
check "gid_change leaves GIDs that work" renews_gids
check "the rules' folder follows the device's name" follows_a_new_name
run_deferred
full check "NVMe-oF recovers from failed requests, verbs and packets" nvme_recovers
full check "an open rules file outlives the module" outlives_the_module
finish
