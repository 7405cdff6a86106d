#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The packets themselves, judged by scapy: a capture, and a scripted peer.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/guest/lib/relay.sh
source "$GUEST/lib/relay.sh"

begin
needs ethtool
needs_python pyverbs scapy
two_hosts "$DRIVER" "$DRIVER"
# Without offloads, a capture shows single packets with their final checksums.
for host in a b; do
	on "$host" ethtool -K "veth_$host" tx-udp-segmentation off tx off >/dev/null
done
read -r _ _ mac _ < <(on a ip -brief link show veth_a)

export DRIVER
relay on b timeout 600 python3 -Bu "$GUEST/wire/main.py" veth_b "$mac" \
	"rdma_a,${IPV4[a]},${IPV6[a]}" "rdma_b,${IPV4[b]},${IPV6[b]}"
finish
