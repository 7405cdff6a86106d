#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# A RoCE packet is routed, filtered and protected as a UDP socket's is, if that has
# the same addresses and ports.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"

# The flow label of each datagram, and the source port that follows from it.
LABEL=$((0x11111)) SOURCE_PORT=53525
KEY=0x0123456789abcdef0123456789abcdef01234567

# A second wire, `side`, joins a and b, and b counts what comes by each.
watched_hosts() {
	two_hosts "$DRIVER" "$DRIVER"
	ip_on a "link add side type veth peer name side netns b" "link set side up" \
		"address add 203.0.113.1/24 dev side" "address add 2001:db8:2::1/64 dev side nodad"
	ip_on b "link set side up" "address add 203.0.113.2/24 dev side" "address add 2001:db8:2::2/64 dev side nodad" \
		"address add 192.0.2.254/24 dev veth_b" "address add 2001:db8::fe/64 dev veth_b nodad"
	on b nft -f - <<-END
		table netdev watch {
			counter clear {}
			counter sideways {}
			counter encrypted {}
			chain ingress {
				type filter hook ingress devices = { veth_b, side } priority 0
				meta l4proto esp counter name encrypted
				iif veth_b udp dport 4791 meta ipsec missing counter name clear
				iif side udp dport 4791 counter name sideways
			}
		}
	END
	# Otherwise the first datagram of each kind would wait for its neighbour.
	for peer in "$(address_of b)" 203.0.113.2 2001:db8:2::2; do
		on a ping -q -c 1 -w 5 "$peer" >/dev/null
	done
}

# fate COMMAND...: prints the ways by which b gets what COMMAND sends.
fate() {
	on b nft reset counters >/dev/null
	"$@" >&2 || true
	on b nft -j list counters | jq -r '[.nftables[].counter | select(.packets > 0).name] | join(" ")'
}

by_socket() {
	on a python3 -IS "$GUEST/programs/send_udp.py" "$(address_of a)" "$SOURCE_PORT" "$(address_of b)" ${BOUND:+veth_a}
}

by_qp() {
	local GID

	as_gid "$(address_of b)"
	on a "$PROGRAMS/send_datagram" rdma_a "$(gid_index rdma_a "$(address_of a)")" "$GID" "$LABEL"
}

# fares FATE SETUP...: after SETUP, both kinds of datagram have that fate.
fares() {
	watched_hosts
	equal "$(fate by_socket) $(fate by_qp)" "clear clear"
	"${@:2}"
	equal "socket: $(fate by_socket)" "socket: $1"
	equal "QP: $(fate by_qp)" "QP: $1"
}

# rule SELECTOR... ACTION...
rule() {
	on a ip "-$FAMILY" rule add "$@"
}

# diverted SELECTOR...: by a table that leads over the second wire.
diverted() {
	local -A gateway=([4]=203.0.113.2 [6]=2001:db8:2::2)

	on a ip "-$FAMILY" route add default via "${gateway[$FAMILY]}" table 7
	rule "$@" table 7
}

# The same for a socket that is bound to its interface: the table names another gateway on that wire.
diverted_on_the_wire() {
	local -A gateway=([4]=192.0.2.253 [6]=2001:db8::fd)

	ip_on a "neighbour add ${gateway[$FAMILY]} lladdr 02:00:00:00:00:01 dev veth_a" \
		"route add default via ${gateway[$FAMILY]} dev veth_a table 7"
	rule "$@" table 7
	on b nft insert rule netdev watch ingress ether daddr 02:00:00:00:00:01 udp dport 4791 \
		counter name sideways drop
}

# policy HOST FROM TO DIRECTION MODE
policy() {
	local from to

	from=$(address_of "$2") to=$(address_of "$3")
	on "$1" ip xfrm policy add src "$from" dst "$to" proto udp dport 4791 dir "$4" \
		tmpl src "$from" dst "$to" proto esp mode "$5"
}

# protect transport|tunnel: all RoCE between a and b. The keys come first, so that nothing is lost.
protect() {
	local host ends spi

	for host in a b; do
		spi=0
		for ends in "$(address_of a) dst $(address_of b)" "$(address_of b) dst $(address_of a)"; do
			# shellcheck disable=SC2086 # two addresses
			on "$host" ip xfrm state add src $ends proto esp spi $((++spi + 256)) mode "$1" \
				aead 'rfc4106(gcm(aes))' "$KEY" 128
		done
	done
	policy a a b out "$1"
	policy b b a out "$1"
	policy a b a in "$1"
	policy b a b in "$1"
}

# carries_over_ipsec MODE
carries_over_ipsec() {
	watched_hosts
	protect "$1"
	equal "$(fate pingpong a b rc -e -s 8192)" encrypted
	at_least "$(counter rdma_b rdma_recvs)" 20
	rping_between a b
	equal "$(counter rdma_b icrc_errors)" 0
}

# A QP that has sent has a route in its cache.
policy_reaches_a_live_qp() {
	watched_hosts
	keep_busy a b
	protect transport
	equal "$(fate counts rdma_b rdma_recvs 1 nap 2)" encrypted
}

rule_reaches_a_live_qp() {
	watched_hosts
	keep_busy a b
	mark_log
	rule ipproto udp dport 4791 prohibit
	PATIENCE=10 eventually has_logged "no route to"
	equal "$(fate nap 1)" ""
}

refuses_clear_packets() {
	watched_hosts
	counts rdma_b misdirected_pkts 1 by_qp
	policy b a b in transport
	equal "$(fate by_qp)" clear
	equal "$(counter rdma_b misdirected_pkts)" 1
}

# tracks BEFORE|AFTER: whether the firewall is set up before the link or after it. Either decides the
# order of their hooks.
tracks() {
	two_networked_hosts
	[[ $1 == before ]] || add_link b "$DRIVER"
	on b nft -f - <<-END
		table inet wall {
			chain input {
				type filter hook input priority 0
				udp dport 4791 ct status confirmed counter accept
			}
		}
	END
	[[ $1 == after ]] || add_link b "$DRIVER"
	add_link a "$DRIVER"
	wait_ready a
	wait_ready b
	pingpong a b rc -e -s 64
	prints "counter packets [1-9]" on b nft list table inet wall
}

last_chain_is_obeyed() {
	two_networked_hosts
	on b nft "add table inet wall; add chain inet wall input { type filter hook input priority 2147483647; };
		add rule inet wall input udp dport 4791 counter drop"
	add_link a "$DRIVER"
	add_link b "$DRIVER"
	wait_ready a
	wait_ready b
	by_qp
	prints "counter packets 1 " on b nft list table inet wall
	equal "$(counter rdma_b misdirected_pkts)" 0
}

begin
needs ibv_rc_pingpong jq nft ping python3 rping
needs_modules esp4 esp6 nf_tables nft_ct xfrm_user
for FAMILY in 4 6; do
	[[ $FAMILY == 4 ]] || ! is_quick || continue
	check "IPv$FAMILY: a rule prohibits the port" fares "" rule ipproto udp dport 4791 prohibit
	full check "IPv$FAMILY: a rule for another port does nothing" fares clear rule ipproto udp dport 4792 prohibit
	full check "IPv$FAMILY: a rule for the source port" fares "" rule ipproto udp sport "$SOURCE_PORT" blackhole
	BOUND=1 full check "IPv$FAMILY: a rule picks a table by port" fares sideways diverted_on_the_wire ipproto udp dport 4791
	BOUND=1 full check "IPv$FAMILY: a rule picks a table by interface" fares sideways diverted_on_the_wire oif veth_a
	full check "IPv$FAMILY: a rule picks another interface" fares sideways diverted ipproto udp dport 4791
	full check "IPv$FAMILY: a policy with no key sends nothing" fares "" policy a a b out transport
	check "IPv$FAMILY: a policy with a key encrypts" fares encrypted protect transport
	full check "IPv$FAMILY: an inbound policy refuses what comes in clear" refuses_clear_packets
	full check "IPv$FAMILY: RC and rdma_cm work in transport mode" carries_over_ipsec transport
	full check "IPv$FAMILY: RC and rdma_cm work in tunnel mode" carries_over_ipsec tunnel
	full check "IPv$FAMILY: a new policy reaches a live QP" policy_reaches_a_live_qp
	full check "IPv$FAMILY: a new rule reaches a live QP" rule_reaches_a_live_qp
	check "IPv$FAMILY: a flow is tracked by a firewall that came first" tracks before
	full check "IPv$FAMILY: a flow is tracked by a firewall that came later" tracks after
	full check "IPv$FAMILY: a chain of the highest priority is obeyed" last_chain_is_obeyed
done
finish
