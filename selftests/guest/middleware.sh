#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# UCX, libfabric and Open MPI run on the device, as its counters prove.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"

# These libraries look for netdevs in sysfs, which only `ip netns exec` switches.
ucx_perftest_over() {
	local -a test=(ucx_perftest -P 0 -t tag_bw -s 20000 -n 50 -w 5 -f)

	needs ucx_perftest
	export UCX_TLS=$1
	serve init ip netns exec b env UCX_NET_DEVICES=rdma_b:1 "${test[@]}"
	server_is tcp_listening b 13337
	client init ip netns exec a env UCX_NET_DEVICES=rdma_a:1 "${test[@]}" "${IPV4[b]}"
}

# fi_pingpong_over OPTION...
fi_pingpong_over() {
	local -a test=(fi_pingpong -c -I 20 -S 50000 "$@")

	needs fi_pingpong
	serve init ip netns exec b "${test[@]}" -d rdma_b
	server_is tcp_listening b 47592
	client init ip netns exec a "${test[@]}" -d rdma_a "${IPV4[b]}"
}

# Both ranks are on host a, with shared memory and TCP ruled out.
mpi_job() {
	needs mpirun
	export UCX_TLS=rc_verbs,ud_verbs,self UCX_NET_DEVICES=rdma_a:1
	prints "rank . verified.*rank . verified" ip netns exec a mpirun --allow-run-as-root -n 2 \
		--oversubscribe --bind-to none --mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any \
		--mca btl self --mca osc sm --mca mtl '^ofi,psm2' "$PROGRAMS/mpi_exchange"
}

begin
CHECK_TIMEOUT=600
two_hosts "$DRIVER" "$DRIVER"
check "ucx_perftest on rc_verbs" counts rdma_b rcvd_bytes 1000000 ucx_perftest_over rc_verbs,ud_verbs:aux
full check "ucx_perftest on ud_verbs" counts rdma_b rcvd_bytes 1000000 ucx_perftest_over ud_verbs
check "fi_pingpong verifies its data" counts rdma_b rcvd_bytes 1000000 fi_pingpong_over -p verbs -e msg
full check "two Open MPI ranks verify their data" counts rdma_a rcvd_bytes 2000000 mpi_job
finish
