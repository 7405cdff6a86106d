#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# ci-guest.sh HOSTS DRIVER MTU COMMAND...
# The guest's half of ci.sh and of an image: makes that many hosts with links, and runs COMMAND.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/../selftests/guest/lib.sh"

count=$1 DRIVER=$2 MTU=$3
shift 3
hosts=({a..h})
hosts=("${hosts[@]:0:count}")

# describe HOST SUFFIX: tells COMMAND how to reach HOST.
describe() {
	local gid

	gid=$(gid_index "rdma_$1" "${IPV4[$1]}")
	export "RDMA_DEVICE$2=rdma_$1" "RDMA_ADDRESS$2=${IPV4[$1]}" "RDMA_GID_INDEX$2=$gid"
}

bridged_hosts() {
	local number=0 host

	ip link add hosts mtu "$MTU" up type bridge mcast_snooping 0
	for host in "${hosts[@]}"; do
		IPV4[$host]=192.0.2.$((++number)) IPV6[$host]=2001:db8::$number
		add_host "$host"
		ip link add "port_$host" mtu "$MTU" master hosts up type veth peer name "veth_$host" mtu "$MTU" netns "$host"
		configure "$host" "veth_$host"
		add_link "$host" "$DRIVER"
		wait_ready "$host"
	done
}

case $count in
0) ;;
1) one_host "$DRIVER" ;;
2) two_hosts "$DRIVER" "$DRIVER" ;;
*) bridged_hosts ;;
esac
if ((count == 1)); then
	describe init ''
else
	for host in "${hosts[@]}"; do
		describe "$host" "_${host^}"
	done
	export RDMA_HOSTS=${hosts[*]}
fi

# Tests may write beside their sources, though only RESULTS outlives the guest.
export RESULTS=$CHECKOUT/build/results
export CPATH=$CHECKOUT/drivers/provider/include {LD_,}LIBRARY_PATH="$PROVIDER_DIR"
mkdir "$SCRATCH"/{changes,work}
mount -t overlay -o "lowerdir=/mnt/share,upperdir=$SCRATCH/changes,workdir=$SCRATCH/work" overlay /mnt/share
cd /mnt/share
ulimit -l unlimited
exec "$@"
