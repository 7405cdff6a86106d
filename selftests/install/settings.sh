#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Another project's test: sends from the first host to the third, and leaves a description of
# the guest among its results.

set -eu

ip netns exec c rping -s -C 3 -a "$RDMA_ADDRESS_C" &
until ip netns exec a rping -c -C 3 -V -a "$RDMA_ADDRESS_C"; do sleep 1; done

mtu=$(ip netns exec c ibv_devinfo -d "$RDMA_DEVICE_C" | awk '/active_mtu/ { print $2 }')
gib=$(awk '/^MemTotal/ { print int($2 / 2 ^ 20) + 1 }' /proc/meminfo)
driver=$(<"/sys/class/infiniband/$RDMA_DEVICE_A/node_desc")
echo "$RDMA_HOSTS; $driver; $mtu; $(nproc) CPU; $gib GiB" >"$RESULTS/settings"
