# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What is measured. Each setting has a set_up_ function, which builds it for
# PEER, and a cases_ function, which names the measurements that PEER has there.

# shellcheck source=selftests/guest/lib/figures.sh
source "$GUEST/lib/figures.sh"
# shellcheck source=selftests/guest/lib/nvme.sh
source "$GUEST/lib/nvme.sh"
# shellcheck source=selftests/guest/lib/moderation.sh
source "$GUEST/lib/moderation.sh"
# shellcheck source=bench/routed.sh
source "$CHECKOUT/bench/routed.sh"

# shellcheck disable=SC2034 # read by guest.sh
SETTINGS=(jumbo standard one_device nvme nvme_without_trials steered steered_nvme sizes memory regions
	routed rxe_peer incast)

set_up_veth() {
	case $PEER in
	tcp | udp) two_networked_hosts ;;
	*) two_hosts "$PEER" "$PEER" ;;
	esac
}

# bandwidth_cases MTU MESSAGES
bandwidth_cases() {
	case $PEER in
	roxide | rxe)
		measure "send_bw_$1" MiB/s bandwidth perftest a b send -n "$(messages "$2")"
		measure "write_bw_$1" MiB/s bandwidth perftest a b write -n "$(messages "$2")"
		measure "read_bw_$1" MiB/s bandwidth perftest a b read -n "$(messages "$2")"
		;;
	tcp) measure "send_bw_$1" MiB/s socket_figure a b tcp_bw 65536 ;;
	esac
}

set_up_jumbo() {
	MTU=9000 set_up_veth
}

cases_jumbo() {
	case $PEER in
	roxide | rxe)
		measure send_lat us latency perftest a b send
		measure read_lat us latency perftest a b read
		measure send_rate kmsg/s message_rate perftest a b send
		SIZE=16384 measure write_1_qp MiB/s bandwidth perftest a b write -n 1000
		measure write_1000_qps MiB/s many_qps
		;;
	tcp | udp) measure send_lat us socket_figure a b "${PEER}_lat" 64 ;;
	esac
	bandwidth_cases 9000 1000
}

set_up_standard() {
	MTU=1500 set_up_veth
}

cases_standard() {
	bandwidth_cases 1500 500
}

# siw works only in the first namespace, and only through rdma_cm.
set_up_one_device() {
	MTU=9000 one_host "$PEER"
}

cases_one_device() {
	[[ $PEER =~ roxide|rxe|siw ]] || return 0
	measure one_device_lat us latency perftest_cm init init send
	measure one_device_bw MiB/s bandwidth perftest_cm init init send -n "$(messages 1000)"
}

set_up_nvme() {
	MTU=9000 nvme_wire "$PEER"
	nvme_fast_disk
}

cases_nvme() {
	[[ $PEER =~ roxide|rxe ]] || return 0
	measure nvme_randread_4k kIOPS small_reads
	measure nvme_read_128k MiB/s fio_figure '.bw / 1024' --rw=read --bs=128k --io_size=32m
	measure nvme_depth_1 kIOPS single_reads
}

set_up_nvme_without_trials() {
	load roxide
	switch_off trials
	set_up_nvme
}

cases_nvme_without_trials() {
	[[ $PEER == roxide ]] || return 0
	measure nvme_4k_no_trials kIOPS small_reads
	measure nvme_depth_1_no_trials kIOPS single_reads
}

set_up_steered() {
	set_up_jumbo
	steer a veth_a 3
	steer b veth_b 3
}

cases_steered() {
	[[ $PEER =~ roxide|rxe && ${MODE-} == wall ]] || return 0
	measure steered_1000_qps MiB/s many_qps
}

set_up_steered_nvme() {
	set_up_nvme
	steer init veth_init 3
	steer init veth_initiator 3
}

cases_steered_nvme() {
	[[ $PEER =~ roxide|rxe && ${MODE-} == wall ]] || return 0
	measure steered_nvme_4k kIOPS small_reads
}

set_up_sizes() {
	set_up_jumbo
}

# Points for the plot, in counted mode alone.
cases_sizes() {
	local size

	[[ $PEER =~ roxide|rxe && ${MODE-} == counted && ${repeat-} == 1 ]] || return 0
	for size in 64 1024 8192 65536 524288; do
		SIZE=$size COUNT=30 measure "size_lat_$size" us latency perftest a b send
		SIZE=$size measure "size_bw_$size" MiB/s bandwidth perftest a b send -n $((size > 8192 ? 40 : 500))
	done
}

set_up_memory() {
	set_up_jumbo
}

cases_memory() {
	[[ $PEER =~ roxide|rxe && ${MODE-} == counted ]] || return 0
	measure memory_idle_qp KiB footprint of_an_idle_qp
	measure memory_per_gib KiB footprint of_a_registered_gib
}

set_up_regions() {
	set_up_jumbo
}

cases_regions() {
	[[ $PEER =~ roxide|rxe ]] || return 0
	measure dereg_mr us deregistration on_idle_cpus
	[[ ${MODE-} != wall ]] || measure dereg_mr_busy us deregistration on_busy_cpus
}

# An ACK may have to wait for a message from each of the other QPs. A short run on the wall clock
# varies too much.
many_qps() {
	SIZE=16384 bandwidth perftest a b write -n "$([[ ${MODE-} == wall ]] && echo 20 || echo 5)" -q 1000 -t 1 -u 20
}

# A shorter run depends too much on where the scheduler first puts fio.
small_reads() {
	fio_figure '.iops / 1000' --rw=randread --bs=4k --io_size=32m
}

single_reads() {
	fio_figure '.iops / 1000' --rw=randread --bs=4k --io_size=16m --iodepth=1
}

footprint() {
	# Earlier objects are freed after a grace period, which must not fall inside the case.
	nap 1
	field kib "$(verbs_case "footprint.$1")"
}

deregistration() {
	field dereg_us "$(verbs_case "dereg.$1")"
}

# socket_figure CLIENT SERVER TEST BYTES: qperf's latency in microseconds or bandwidth in MiB/s.
socket_figure() {
	serve "$2" qperf
	server_is tcp_listening "$2" 19765
	on "$1" qperf "${IPV4[$2]}" --unify_units --precision 5 --time "${SPAN:-1}" --msg_size "$4" "$3" |
		awk '$4 == "ns" { print $3 / 1000 } $4 == "bytes/sec" { print $3 / 2 ^ 20 }'
}

# fio_figure JQ-EXPRESSION FIO-OPTION...
fio_figure() {
	nvme_fio --iodepth=32 --output-format=json "${@:2}" | jq ".jobs[0].read | $1"
}
