#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# UCX, libfabric and Open MPI run on the device in each of their modes, as its counters prove.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"

# The two meet over TCP, and not by MPI.
UCX_PEERS=(-P 0)

# ucx_perftest_over TRANSPORTS OPTION...
# These libraries look for netdevs in sysfs, which only `ip netns exec` switches.
ucx_perftest_over() {
	local -a test=(ucx_perftest "${UCX_PEERS[@]}" -n 50 -w 5 -f "${@:2}")

	needs ucx_perftest
	export UCX_TLS=$1
	serve init ip netns exec b env UCX_NET_DEVICES=rdma_b:1 "${test[@]/DEVICE/rdma_b:1}"
	server_is tcp_listening b 13337
	client init ip netns exec a env UCX_NET_DEVICES=rdma_a:1 "${test[@]/DEVICE/rdma_a:1}" "${IPV4[b]}"
}

# ucx NAME TRANSPORTS OPTION...: one case, which moves 50 messages or more.
ucx() {
	check "UCX on $2: $1" counts rdma_b rcvd_pkts 50 ucx_perftest_over "${@:2}"
}

# UCX does not poll after it arms a CQ, so otherwise a completion just before that is missed.
ucx_sleeps() {
	local switch=/sys/module/$DRIVER/parameters/event_on_arm

	[[ $DRIVER != rxe ]] || skip "rxe raises no event for what was there at the arming"
	echo Y >"$switch"
	defer sh -c "echo N >$switch"
	counts rdma_b cq_events 100 ucx_perftest_over "$RC" -t tag_lat -s 8 -E sleep -n 3000
}

# UCX 1.10 is the last in which this method works. Its packages can be unpacked in build/ucx.
ucx_has_one_key() {
	local older=$CHECKOUT/build/ucx/usr UCX_PEERS=() scheme

	[[ $DRIVER != rxe ]] || skip "rxe has no implicit on-demand paging"
	export PATH=$older/bin:$PATH LD_LIBRARY_PATH=$older/lib/$HOSTTYPE-linux-gnu
	needs ucx_info
	[[ $(ucx_info -v) == *version=1.10.* ]] || skip "it needs UCX 1.10 in build/ucx"
	export UCX_IB_REG_METHODS=odp UCX_RNDV_THRESH=8192
	for scheme in get_zcopy put_zcopy; do
		UCX_RNDV_SCHEME=$scheme counts rdma_b page_faults 1 ucx_perftest_over rc_verbs,ud_verbs -t tag_bw -s 300000
	done
}

# fi_pingpong_over OPTION...
fi_pingpong_over() {
	local -a test=(fi_pingpong -c -I 20 "$@")
	local suffix=''

	needs fi_pingpong
	[[ $* != *dgram* && $* != *rxd* ]] || suffix=-dgram
	serve init ip netns exec b "${test[@]}" -d "rdma_b$suffix"
	server_is tcp_listening b 47592
	client init ip netns exec a "${test[@]}" -d "rdma_a$suffix" "${IPV4[b]}"
}

# libfabric PROVIDER ENDPOINT BYTES [OPTION...]: one case.
libfabric() {
	check "libfabric's $1 with $2 endpoints verifies its data${4:+, ${*:4}}" \
		counts rdma_b rcvd_bytes $((20 * $3)) fi_pingpong_over -p "$1" -e "$2" -S "$3" "${@:4}"
}

# mpi_job PARAMETER=VALUE...: both ranks are on host a, with shared memory and TCP ruled out.
mpi_job() {
	local setting options=()

	needs mpirun
	for setting; do
		options+=(--mca "${setting%%=*}" "${setting#*=}")
	done
	export UCX_NET_DEVICES=rdma_a:1
	prints "rank . verified.*rank . verified" ip netns exec a mpirun --allow-run-as-root -n 2 \
		--oversubscribe --bind-to none "${options[@]}" "$PROGRAMS/mpi_exchange" ${MPI_MODE:+"$MPI_MODE"}
}

# mpi NAME PARAMETER=VALUE...: one case.
mpi() {
	check "two Open MPI ranks verify their data by $1" counts rdma_a rcvd_bytes 2000000 mpi_job "${@:2}"
}

begin
: "${CHECK_TIMEOUT:=600}"
RC=rc_verbs,ud_verbs:aux
two_hosts "$DRIVER" "$DRIVER"
ucx tag_bw "$RC" -t tag_bw -s 20000
for test in tag_sync_bw ucp_am_bw stream_bw ucp_put_bw ucp_get; do
	full ucx "$test" "$RC" -t "$test" -s 20000
done
for test in ucp_add ucp_fadd ucp_swap ucp_cswap; do
	full ucx "$test" "$RC" -t "$test" -s 8
done
for scheme in get_zcopy put_zcopy am; do
	UCX_RNDV_SCHEME=$scheme full ucx "rendezvous by $scheme" "$RC" -t tag_bw -s 300000
done
full check "UCX sleeps on events, given event_on_arm" ucx_sleeps
UCX_REG_NONBLOCK_MEM_TYPES=host full check "UCX pages on demand when told to" \
	counts rdma_b page_faults 1 ucx_perftest_over "$RC" -t ucp_put_bw -s 300000 -B
full check "UCX uses an implicit region when told to" ucx_has_one_key
for test in tag_bw ucp_am_bw ucp_put_bw; do
	full ucx "$test" ud_verbs -t "$test" -s 20000
done
for transport in rc_verbs ud_verbs; do
	for layout in short bcopy zcopy; do
		full ucx "UCT's active messages, $layout" "$transport" -x "$transport" -d DEVICE -t am_bw -D "$layout" -s 32
	done
done

full libfabric verbs msg 50000
libfabric "verbs;ofi_rxm" rdm 50000
full libfabric verbs dgram 900
full libfabric "verbs;ofi_rxm" rdm 300000 -m tagged
full libfabric "verbs;ofi_rxd" rdm 5000
full libfabric "verbs;ofi_rxd" rdm 5000 -m tagged

BY_UCX=(pml=ucx osc=ucx pml_ucx_tls=any pml_ucx_devices=any btl=self 'mtl=^ofi,psm2')
UCX_TLS=$RC,self MPI_MODE=get full mpi "UCX on RC, and by one-sided reads" "${BY_UCX[@]}"
UCX_TLS=ud_verbs,self full mpi "UCX on UD" "${BY_UCX[@]}"
full mpi libfabric pml=cm mtl=ofi 'mtl_ofi_provider_include=verbs;ofi_rxm' btl=self
finish
