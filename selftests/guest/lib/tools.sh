# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Runs the stock client-and-server tools between two hosts. In each function
# CLIENT and SERVER are hosts, and FAMILY (4 or 6) picks their addresses.

: "${FAMILY:=4}"

# The port on which perftest and the ibv_*_pingpong tools meet.
TOOL_PORT=18515

# address_of HOST
address_of() {
	local -n addresses=IPV$FAMILY

	echo "${addresses[$1]}"
}

# tcp_listening HOST PORT
tcp_listening() {
	[[ $(on "$1" ss -Hltn "sport = $2") ]]
}

# cm_listening HOST: something waits for rdma_cm connections. A listener on the
# wildcard address has no port, so the list cannot be filtered by link.
cm_listening() {
	[[ $(on "$1" rdma resource show cm_id) == *LISTEN* ]]
}

# serve HOST PROGRAM...: starts a server, whose output `served` will print.
serve() {
	on "$@" &>"$SCRATCH/server" &
	SERVER_JOB=$!
}

# served: the server ends, successfully.
served() {
	local status=0

	wait "$SERVER_JOB" || status=$?
	echo "$(<"$SCRATCH/server")"
	return "$status"
}

# server_is CONDITION...: waits for CONDITION, unless the server dies first.
server_is() {
	job_reaches "$SERVER_JOB" "$@" || fail "the server said: $(<"$SCRATCH/server")"
}

# client HOST PROGRAM...: runs the server's client, and waits for both.
client() {
	on "$@" || fail "the client failed; the server said: $(<"$SCRATCH/server")"
	served >"$SCRATCH/served" || fail "the server failed: $(<"$SCRATCH/served")"
}

# with_gids CLIENT SERVER OPTION PROGRAM...: a tool that meets its peer over TCP
# and takes a GID index as OPTION. They meet over IPv4, whatever the GIDs are.
with_gids() {
	local from=$1 to=$2 option=$3 from_gid to_gid
	shift 3

	from_gid=$(gid_index "rdma_$from" "$(address_of "$from")")
	to_gid=$(gid_index "rdma_$to" "$(address_of "$to")")
	serve "$to" "$@" -d "rdma_$to" "$option" "$to_gid"
	server_is tcp_listening "$to" "$TOOL_PORT"
	client "$from" "$@" -d "rdma_$from" "$option" "$from_gid" "${IPV4[$to]}"
}

# pingpong CLIENT SERVER rc|uc|ud|srq [OPTION...]
pingpong() {
	with_gids "$1" "$2" -g "ibv_$3_pingpong" -c -n 20 "${@:4}"
	# The server reports wrong data, but does not fail for it.
	[[ $(<"$SCRATCH/server") != *"invalid data"* ]] || fail "$(<"$SCRATCH/server")"
}

# perftest CLIENT SERVER PROGRAM [OPTION...]
perftest() {
	with_gids "$1" "$2" -x "$3" -F "${@:4}"
}

# perftest_cm CLIENT SERVER PROGRAM [OPTION...]: connected by rdma_cm.
perftest_cm() {
	local from=$1 to=$2
	shift 2

	serve "$to" "$@" -F -R -d "rdma_$to"
	server_is cm_listening "$to"
	client "$from" "$@" -F -R -d "rdma_$from" "${IPV4[$to]}"
}

# rping_between CLIENT SERVER [OPTION...]: SEND, READ and WRITE, data verified.
rping_between() {
	local from=$1 to=$2 address pings=${PINGS:-3} replies
	shift 2

	address=$(address_of "$to")
	serve "$to" rping -s -a "$address${SCOPE:+%veth_$to}" -C "$pings" -S 5000 "$@"
	server_is cm_listening "$to"
	client "$from" rping -c -a "$address${SCOPE:+%veth_$from}" -C "$pings" -S 5000 -V -v "$@" \
		>"$SCRATCH/pings"
	# rping can succeed without a single exchange.
	mapfile -t replies <"$SCRATCH/pings"
	[[ ${replies[*]} == *"rdma-ping-$((pings - 1)):"* ]] || fail "rping stopped early: ${replies[*]}"
}

# cm_tool CLIENT SERVER ucmatose|udaddy [OPTION...]
cm_tool() {
	local from=$1 to=$2 address
	shift 2

	address=$(address_of "$to")
	serve "$to" "$@" -b "$address"
	server_is cm_listening "$to"
	client "$from" "$@" -s "$address"
}

# watch_events HOST: holds its device open and records its events for saw_event.
watch_events() {
	: >"$SCRATCH/events"
	on "$1" ibv_asyncwatch -d "rdma_$1" >>"$SCRATCH/events" &
	job_reaches $! saw_event "async event FD"
}

# saw_event TEXT
saw_event() {
	[[ $(<"$SCRATCH/events") == *"$1"* ]]
}

# keep_busy CLIENT SERVER: starts traffic that lasts until the check ends.
keep_busy() {
	local address before

	address=$(address_of "$2")
	before=$(counter "rdma_$1" rdma_sends)
	serve "$2" rping -s -a "$address" -S 30000
	server_is cm_listening "$2"
	on "$1" rping -c -a "$address" -S 30000 -V &
	job_reaches $! counter_exceeds "rdma_$1" rdma_sends $((before + 10))
}
