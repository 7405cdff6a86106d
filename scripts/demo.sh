#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# demo.sh [TYPE]
# The guest's half of `make demo`: stock tools on two hosts joined by roxide, then
# strict mode, timestamps and DIM. It is meant for counted mode: in real time, an
# emulator takes longer over one message than DIM will ever wait.

DRIVER=${1:-roxide}
# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/../selftests/guest/lib.sh"
# shellcheck source=selftests/guest/lib/figures.sh
source "$GUEST/lib/figures.sh"
# shellcheck source=selftests/guest/lib/features.sh
source "$GUEST/lib/features.sh"

heading() {
	printf '\n== %s\n' "$*"
}

# figure LABEL UNIT COMMAND...
figure() {
	local value

	value=$("${@:3}")
	[[ $value ]] || fail "no figure from ${*:3}"
	printf '%-32s %8.1f %s\n' "$1" "$value" "$2"
}

heading "Two hosts on Linux $(uname -r): namespaces a and b, joined by veth"
MTU=9000 two_networked_hosts
for host in a b; do
	echo "$host# rdma link add rdma_$host type $DRIVER netdev veth_$host"
	add_link "$host" "$DRIVER"
	wait_ready "$host"
	on "$host" rdma link show "rdma_$host/1"
done

heading "The device, as the distribution's libibverbs sees it"
on a ibv_devinfo -d rdma_a | grep -E 'hca_id|transport|node_guid|state|active_mtu|link_layer'

heading "rping -V: data goes out by RDMA READ, comes back by RDMA WRITE, and is compared"
for FAMILY in 6 4; do
	PINGS=100 rping_between a b
	echo "IPv$FAMILY: $(grep -c rdma-ping "$SCRATCH/pings") round trips verified"
done

heading "perftest (these figures are a virtual machine's)"
figure "ib_send_lat, 64 B, median" us latency perftest a b send
figure "ib_read_lat, 64 B, median" us latency perftest a b read
for verb in send write read; do
	figure "ib_${verb}_bw, 64 KiB" MiB/s bandwidth perftest a b "$verb" -n 500
done

heading "What host a's device counted"
for name in sent_pkts rcvd_pkts sent_bytes rcvd_bytes; do
	printf '%-12s %12d\n' "$name" "$(counter rdma_a "$name")"
done

heading "Strict mode: examples/reuse.c changes a buffer that it has posted"
reuse=("$EXAMPLES/reuse" rdma_a "$(gid_index rdma_a "${IPV4[a]}")")
echo "a# reuse ${reuse[*]:1}"
"${reuse[@]}"
echo "a# roxide-run --strict -- reuse ${reuse[*]:1}"
not "$PROVIDER_DIR/bin/roxide-run" --strict -- "${reuse[@]}" 2>&1 | tee "$SCRATCH/report"
grep -q misuse: "$SCRATCH/report"

use_provider roxide
heading "ibv_rc_pingpong -t, through roxide's provider: the times between receives"
echo "source: $(</sys/class/infiniband/rdma_a/timestamp_source), in which a cycle is 1 ns"
pingpong a b rc -t >"$SCRATCH/times"
grep 'clock cycles' "$SCRATCH/times"

heading "latency_probe: timestamps tell 3 ms of delay on the link from polling every 10 ms"
delay a 3
example latency_probe -n 50 -w 10000
on a tc qdisc delete dev veth_a root

heading "DIM: unmodified perftest takes fewer events under load, and is as quick when idle"
for setting in N Y; do
	singly
	user_dim "$setting"
	echo "user_dim=$setting"
	raised=$(counter rdma_b cq_events) completions=$(counter rdma_b cq_completions)
	LONGER=2 figure "  ib_send_bw, 64 B" kmsg/s message_rate prompt_perftest a b send
	raised=$(($(counter rdma_b cq_events) - raised))
	completions=$(($(counter rdma_b cq_completions) - completions))
	figure "  completions that raised events" % echo $((100 * raised / completions))
	COUNT=300 figure "  ib_send_lat, 64 B, median" us latency perftest a b send
done
