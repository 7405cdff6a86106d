# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# NVMe over Fabrics on host `init`: both its drivers use the first namespace.

NQN=nqn.2014-08.org.example:selftest
NVME_PORT=/sys/kernel/config/nvmet/ports/1

needs_nvme() {
	needs fio nvme
	needs_modules null_blk nvme-rdma nvmet-rdma
}

# nvme_wire TYPE: two devices in the first namespace, joined by veth. From
# NVME_SOURCE, on rdma_initiator, traffic to the target crosses that wire.
nvme_wire() {
	local end

	NVME_SOURCE=192.0.2.4
	add_host init
	ip link add veth_init mtu "${MTU:-1500}" type veth peer name veth_initiator mtu "${MTU:-1500}"
	defer ip link delete veth_init
	ip_on init "address add $NVME_SOURCE/24 dev veth_initiator" "link set veth_initiator up"
	configure init veth_init
	for end in init initiator; do
		echo 1 >"/proc/sys/net/ipv4/conf/veth_$end/accept_local"
		echo 0 >"/proc/sys/net/ipv4/conf/veth_$end/rp_filter"
		add_link init "$1" "veth_$end" "rdma_$end"
	done
	wait_ready init
	eventually has_gid rdma_initiator "$NVME_SOURCE"
}

# configfs_item FOLDER [ATTRIBUTE=VALUE...]
configfs_item() {
	local setting

	mkdir "$1"
	defer rmdir "$1"
	for setting in "${@:2}"; do
		echo "${setting#*=}" >"$1/${setting%%=*}"
	done
}

# nvme_target [ATTRIBUTE=VALUE...]: exports a null_blk disk with these attributes.
nvme_target() {
	local subsystem=/sys/kernel/config/nvmet/subsystems/$NQN

	modprobe null_blk nr_devices=0
	modprobe -a nvmet-rdma nvme-rdma
	configfs_item /sys/kernel/config/nullb/exported size=64 blocksize=4096 "$@" power=1
	configfs_item "$subsystem" attr_allow_any_host=1
	configfs_item "$subsystem/namespaces/1" device_path=/dev/exported enable=1
	configfs_item "$NVME_PORT" addr_trtype=rdma addr_adrfam=ipv4 "addr_traddr=${IPV4[init]}" \
		addr_trsvcid=4420
	nvme_publish
	defer nvme_withdraw
}

nvme_publish() {
	ln -s "/sys/kernel/config/nvmet/subsystems/$NQN" "$NVME_PORT/subsystems/"
}

nvme_withdraw() {
	rm "$NVME_PORT/subsystems/$NQN"
}

# nvme_connect [OPTION...]
nvme_connect() {
	nvme connect --transport=rdma --traddr="${IPV4[init]}" --trsvcid=4420 --nqn="$NQN" \
		--hostnqn="$NQN-host" --hostid=00000000-0000-4000-8000-000000000001 \
		${NVME_SOURCE:+"--host-traddr=$NVME_SOURCE"} "$@" >/dev/null
	defer nvme_disconnect
	eventually nvme_disk >/dev/null
}

# Exports and connects a disk that stores nothing, with deep queues, so that the fabric sets the pace.
nvme_fast_disk() {
	nvme_target memory_backed=0
	nvme_connect --queue-size=128
}

nvme_disconnect() {
	nvme disconnect --nqn="$NQN"
}

# Prints the imported disk. The guest has no other NVMe device.
nvme_disk() {
	compgen -G '/dev/nvme[0-9]*n1'
}

# nvme_fio OPTION...
nvme_fio() {
	fio --name=nvme --filename="$(nvme_disk)" --allow_file_create=0 --direct=1 --ioengine=libaio \
		--thread --verify_state_save=0 "$@"
}
