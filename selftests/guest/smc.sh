#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# SMC-R carries a stream, with buffers that take more than 512 pages to register.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"

STREAM=(python3 -IS "$GUEST/programs/smc_stream.py")

# carries_a_stream BUFFER-TYPE BYTES: SMC falls back to TCP in silence, so only the counters tell.
carries_a_stream() {
	local host

	two_hosts "$DRIVER" "$DRIVER"
	for host in a b; do
		on "$host" sysctl -q "net.smc.smcr_buf_type=$1" "net.smc.rmem=$2" "net.smc.wmem=$2"
	done
	serve b "${STREAM[@]}" serve "${IPV4[b]}"
	server_is tcp_listening b 4711
	counts rdma_b rcvd_bytes $((6 << 20)) client a "${STREAM[@]}" send "${IPV4[b]}"
}

begin
needs python3
modprobe smc || skip_suite "this kernel has no SMC"
"${STREAM[@]}" enable
defer rmmod smc
full check "contiguous buffers of 4 MiB" carries_a_stream 0 $((4 << 20))
check "scattered buffers of 16 MiB" carries_a_stream 1 $((16 << 20))
finish
