# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Hosts a and b with a faulty network between them. On a host's own netdev netem
# would treat a whole run of packets as one, so the faults are in a third host.

declare -A MAC=([a]=02:00:00:00:00:0a [b]=02:00:00:00:00:0b)

# two_distant_hosts TYPE TYPE: ARP is left out, so that no fault falls on it.
two_distant_hosts() {
	local -A other=([a]=b [b]=a)
	local host

	add_host wire
	ip_on wire "link add bridge type bridge" "link set bridge up"
	for host in a b; do
		add_host "$host"
		ip_on wire "link add to_$host mtu ${MTU:-1500} type veth peer name veth_$host \
			mtu ${MTU:-1500} address ${MAC[$host]} netns $host" "link set to_$host master bridge up"
		configure "$host" "veth_$host"
		on "$host" ip neighbour add "${IPV4[${other[$host]}]}" lladdr "${MAC[${other[$host]}]}" \
			dev "veth_$host"
		on "$host" ethtool -K "veth_$host" tx-udp-segmentation off >/dev/null
	done
	add_link a "$1"
	add_link b "$2"
	wait_ready a
	wait_ready b
}

# impair NETEM-OPTION...: in both directions. Replacing netem with itself would
# keep some of its earlier options.
impair() {
	local host seed=${SEED:-1}

	for host in a b; do
		echo "qdisc replace dev to_$host root pfifo"
		echo "qdisc replace dev to_$host root netem $* seed $((seed++))"
	done | on wire tc -batch -
}
