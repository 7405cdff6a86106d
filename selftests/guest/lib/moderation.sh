# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Loads for moderation and DIM, and the switches that affect them.

# shellcheck source=selftests/guest/lib/relay.sh
source "$GUEST/lib/relay.sh"

# user_dim Y|N: until the check ends.
user_dim() {
	echo "$1" >/sys/module/roxide/parameters/user_dim
	defer sh -c 'echo N >/sys/module/roxide/parameters/user_dim'
}

# verbs_case NAME: prints the output of one case of selftests/verbs, from a to b.
verbs_case() {
	"$PROGRAMS/${VERBS:-verbs}" "$(port_of a "${IPV4[a]}")" "$(port_of b "${IPV4[b]}")" "$1"
}

# kernel_pingpong HOST OPTION...: runs the in-kernel ping-pong, and prints its report.
kernel_pingpong() {
	local control=/sys/kernel/debug/rdma_pingpong/rdma_$1

	[[ -d /sys/module/rdma_pingpong ]] || modprobe rdma_pingpong
	echo "gid=$(gid_index "rdma_$1" "${IPV4[$1]}") ${*:2}" >"$control" || return
	echo "$(<"$control")"
}

# field NAME TEXT: prints the last value of NAME=value in TEXT.
field() {
	[[ $2 =~ .*(^|[[:space:]])$1=([0-9.]+) ]] || fail "there is no $1 in: $2"
	echo "${BASH_REMATCH[2]}"
}

# prompt_perftest CLIENT SERVER PROGRAM [OPTION...]: the server outranks the
# client, as if it had a CPU to itself, so each message can wake it.
prompt_perftest() {
	serve "$2" chrt --fifo 1 "${@:3}" -F -d "rdma_$2" -x "$(gid_index "rdma_$2" "${IPV4[$2]}")"
	server_is tcp_listening "$2" "$TOOL_PORT"
	client "$1" "${@:3}" -F -d "rdma_$1" -x "$(gid_index "rdma_$1" "${IPV4[$1]}")" "${IPV4[$2]}"
}

# switch_off PARAMETER: until the caller ends.
switch_off() {
	echo N >"/sys/module/roxide/parameters/$1"
	defer sh -c "echo Y >/sys/module/roxide/parameters/$1"
}

# singly: until the caller ends, each doorbell sends. Otherwise a burst's
# completions come together, and leave moderation nothing to gather.
singly() {
	switch_off coalesce
}
