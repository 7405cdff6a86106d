#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# ci-guest.sh 0|1|2 COMMAND...
# The guest's half of ci.sh: makes that many hosts with links, and runs COMMAND.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/../selftests/guest/lib.sh"

# describe HOST SUFFIX: tells COMMAND how to reach HOST.
describe() {
	local gid

	gid=$(gid_index "rdma_$1" "${IPV4[$1]}")
	export "RDMA_DEVICE$2=rdma_$1" "RDMA_ADDRESS$2=${IPV4[$1]}" "RDMA_GID_INDEX$2=$gid"
}

case $1 in
0) ;;
1)
	one_host roxide
	describe init ''
	;;
2)
	two_hosts roxide roxide
	describe a _A
	describe b _B
	;;
*) fail "roxide: the number of hosts is 0, 1 or 2, not '$1'" ;;
esac
shift

# Tests may write beside their sources, though only RESULTS outlives the guest.
export RESULTS=$CHECKOUT/build/results
mkdir "$SCRATCH"/{changes,work}
mount -t overlay -o "lowerdir=/mnt/share,upperdir=$SCRATCH/changes,workdir=$SCRATCH/work" overlay /mnt/share
cd /mnt/share
ulimit -l unlimited
exec "$@"
