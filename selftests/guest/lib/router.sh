# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Hosts that each have a subnet and a veth to the host `router`, which can shape what it forwards.

IPV4+=([far]=198.18.0.1 [near]=198.18.1.1 [near2]=198.18.2.1 [near3]=198.18.3.1 [near4]=198.18.4.1)
IPV6+=([far]=2001:db8:a0::1 [near]=2001:db8:a1::1 [near2]=2001:db8:a2::1 [near3]=2001:db8:a3::1
	[near4]=2001:db8:a4::1)

# behind_a_router HOST=TYPE...: TYPE is that of its link, or tcp for none. Segmentation offload is
# off, so that the router sees single packets, unless OFFLOAD is set.
behind_a_router() {
	local pair host gateway4 gateway6

	add_host router
	on router sysctl -q net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1
	for pair; do
		host=${pair%=*}
		gateway4=${IPV4[$host]%.*}.254 gateway6=${IPV6[$host]%:*}:fe
		add_host "$host"
		ip_on router "link add to_$host type veth peer name veth_$host netns $host" \
			"address add $gateway4/24 dev to_$host" "address add $gateway6/64 dev to_$host nodad" \
			"link set to_$host up"
		configure "$host" "veth_$host"
		ip_on "$host" "route add default via $gateway4" "route add ::/0 via $gateway6"
		[[ ${OFFLOAD-} ]] || on "$host" ethtool -K "veth_$host" tso off gso off tx-udp-segmentation off >/dev/null
		[[ $pair != *=tcp ]] || continue
		add_link "$host" "${pair#*=}"
		wait_ready "$host"
	done
	# No loss is then to fall on ARP.
	for pair; do
		on "${pair%=*}" ping -qc1 "${IPV4[${1%=*}]}" >/dev/null
	done
}

# shape [QDISC... [+ QDISC...]]: puts that on the router's ports to near and far, with the second
# as its child, or leaves them with none.
shape() {
	local host spec=$* seed=${SEED:-1}

	for host in near far; do
		echo "qdisc replace dev to_$host root pfifo"
		echo "qdisc delete dev to_$host root"
		case $spec in
		netem*) echo "qdisc add dev to_$host root $spec seed $((seed++))" ;;
		?*) echo "qdisc add dev to_$host root handle 1: ${spec% + *}" ;;
		esac
		[[ $spec != *" + "* ]] || echo "qdisc add dev to_$host parent 1:1 ${spec#* + }"
	done | on router tc -batch -
}

# shellcheck disable=SC2034 # for the scripts that source this
{
	BOTTLENECK="netem rate 100mbit limit 64"
	MARKING_BOTTLENECK="tbf rate 100mbit burst 4k limit 70k + red limit 70k min 12k max 36k \
		avpkt 1100 burst 12 probability 0.2 bandwidth 100mbit ecn"
}
