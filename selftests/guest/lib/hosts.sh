# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Hosts, which are network namespaces, and their RDMA devices. Host `a` has the
# netdev veth_a, the RDMA device rdma_a and the addresses IPV4[a] and IPV6[a].
# The host named `init` is the first namespace, where kernel consumers live.

declare -A IPV4=([a]=192.0.2.1 [b]=192.0.2.2 [init]=192.0.2.3 [c]=192.0.2.5)
declare -A IPV6=([a]=2001:db8::1 [b]=2001:db8::2 [init]=2001:db8::3 [c]=2001:db8::5)

# on HOST PROGRAM...
on() {
	local host=$1
	shift

	if [[ $host == init ]]; then
		"$@"
	else
		nsenter --net="/run/netns/$host" "$@"
	fi
}

# ip_on HOST COMMAND...: runs several `ip` commands, one an argument.
ip_on() {
	local host=$1 IFS=$'\n'
	shift

	on "$host" ip -batch - <<<"$*"
}

# module_of TYPE: the module that provides a link type.
module_of() {
	echo "${1/#rxe/rdma_rxe}"
}

# load TYPE
load() {
	local module options=()

	module=$(module_of "$1")
	# ib_core makes three sysfs files for each GID in each namespace, which for
	# the default 1024 takes an emulated debug kernel half a minute a link.
	if [[ $1 == roxide ]] && { is_quick || [[ -e $KMEMLEAK ]]; }; then
		options=(gids=32)
	fi
	[[ -d /sys/module/ib_uverbs && -d /sys/module/rdma_ucm ]] || modprobe -a ib_uverbs rdma_ucm
	[[ -d /sys/module/$module ]] || modprobe "$module" "${options[@]}" || {
		needs_modules "$module"
		fail "$module does not load"
	}
}

# add_host HOST: a namespace in which IPv6 addresses are usable at once.
add_host() {
	if [[ $1 != init ]]; then
		ip netns add "$1"
		defer ip netns delete "$1"
	fi
	on "$1" sh -ec 'echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad; ip link set lo up'
}

# configure HOST NETDEV: gives NETDEV the host's addresses and brings it up.
configure() {
	ip_on "$1" "address add ${IPV4[$1]}/24 dev $2" "address add ${IPV6[$1]}/64 dev $2 nodad" \
		"link set $2 up"
}

# add_veth HOST HOST: joins them by a veth pair, down, of MTU $MTU or 1500.
add_veth() {
	ip link add "veth_$1" mtu "${MTU:-1500}" netns "${1/#init/1}" type veth \
		peer name "veth_$2" mtu "${MTU:-1500}" netns "${2/#init/1}"
	[[ $1 != init && $2 != init ]] || defer ip link delete veth_init
}

# add_dummy HOST NETDEV: a netdev, down, of MTU $MTU or 1500.
add_dummy() {
	on "$1" ip link add "$2" mtu "${MTU:-1500}" type dummy
	defer on "$1" ip link delete "$2"
}

# steer HOST NETDEV CPU-MASK: receive packet steering shares what NETDEV receives among these CPUs.
steer() {
	local enter=(ip netns exec "$1")

	[[ $1 != init ]] || enter=()
	"${enter[@]}" tee "/sys/class/net/$2/queues/rx-0/rps_cpus" <<<"$3" >/dev/null
}

# add_link HOST TYPE [NETDEV [DEVICE]]: one of roxide's is in strict mode if STRICT_SEED is set.
add_link() {
	local device=${4:-rdma_$1}

	load "$2"
	on "$1" rdma link add "$device" type "$2" netdev "${3:-veth_$1}"
	defer rdma link delete "$device"
	if [[ ${STRICT_SEED-} && $2 == roxide ]]; then
		echo "$STRICT_SEED" >"/sys/class/infiniband/$device/strict_seed"
		echo 1 >"/sys/class/infiniband/$device/strict"
	fi
}

# two_networked_hosts [HOST HOST]: a and b joined by veth, with no RDMA links.
two_networked_hosts() {
	local first=${1:-a} second=${2:-b}

	add_host "$first"
	add_host "$second"
	add_veth "$first" "$second"
	configure "$first" "veth_$first"
	configure "$second" "veth_$second"
}

# two_hosts TYPE TYPE [HOST HOST]: the same with a link of each type, ready.
two_hosts() {
	local first=${3:-a} second=${4:-b}

	two_networked_hosts "$first" "$second"
	add_link "$first" "$1"
	add_link "$second" "$2"
	wait_ready "$first"
	wait_ready "$second"
}

# one_host TYPE [HOST]: `init`, or HOST, with a ready link on a dummy netdev.
one_host() {
	local host=${2:-init}

	add_host "$host"
	add_dummy "$host" "dummy_$host"
	configure "$host" "dummy_$host"
	add_link "$host" "$1" "dummy_$host"
	# iWARP has no GIDs for addresses.
	[[ $1 == siw ]] || wait_ready "$host"
}

# wait_ready HOST: its port is active and has GIDs for the host's addresses.
wait_ready() {
	eventually port_is "rdma_$1" ACTIVE
	eventually has_gid "rdma_$1" "${IPV4[$1]}"
	eventually has_gid "rdma_$1" "${IPV6[$1]}"
}

# has_device DEVICE
has_device() {
	[[ -e /sys/class/infiniband/$1 ]]
}

# port_is DEVICE STATE
port_is() {
	[[ $(<"/sys/class/infiniband/$1/ports/1/state") == *": $2" ]]
}

# as_gid ADDRESS: sets GID to the address as sysfs spells it.
as_gid() {
	local -a head tail groups=(0 0 0 0 0 0 0 0)
	local i

	if [[ $1 == *.* ]]; then
		IFS=. read -ra tail <<<"$1"
		printf -v GID '0000:0000:0000:0000:0000:ffff:%02x%02x:%02x%02x' "${tail[@]}"
		return
	fi
	IFS=: read -ra head <<<"${1%::*}"
	IFS=: read -ra tail <<<"${1#*::}"
	for i in "${!head[@]}"; do groups[i]=0x${head[i]}; done
	for i in "${!tail[@]}"; do groups[8 - ${#tail[@]} + i]=0x${tail[i]}; done
	printf -v GID '%04x:' "${groups[@]}"
	GID=${GID%:}
}

# gid_index DEVICE ADDRESS: prints where the address is in the GID table.
gid_index() {
	local GID entry index

	as_gid "$2"
	for index in {0..15}; do
		read -r entry <"/sys/class/infiniband/$1/ports/1/gids/$index" || continue
		[[ $entry == "$GID" ]] || continue
		echo "$index"
		return
	done
	return 1
}

# has_gid DEVICE ADDRESS
has_gid() {
	gid_index "$@" >/dev/null
}

# counter DEVICE NAME: prints a hardware counter, bypassing ib_core's cache.
counter() {
	local counters=/sys/class/infiniband/$1/ports/1/hw_counters

	echo 0 >"$counters/lifespan"
	# Even then, a value is kept for the rest of its timer tick.
	nap 0.02
	echo "$(<"$counters/$2")"
}

# counts DEVICE NAME MINIMUM COMMAND...: COMMAND raises the counter that much.
counts() {
	local counted_device=$1 counted_name=$2 minimum=$3 before after
	shift 3

	before=$(counter "$counted_device" "$counted_name")
	"$@"
	after=$(counter "$counted_device" "$counted_name")
	((after - before >= minimum)) ||
		fail "$counted_name of $counted_device rose by $((after - before)), not $minimum or more"
}

# counter_exceeds DEVICE NAME VALUE
counter_exceeds() {
	(($(counter "$1" "$2") > $3))
}
