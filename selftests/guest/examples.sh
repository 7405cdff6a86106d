#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The example programs, when all goes well and when it does not.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/guest/lib/features.sh
source "$GUEST/lib/features.sh"

# exchanges FAMILY OPTION...
exchanges() {
	FAMILY=$1 prints "connection 0: wrote 8192 .*connection 1: wrote 8192 " example remote_memory "${@:2}"
	prints "connection 1: inverted 8192" cat "$SCRATCH/server"
}

# fails_with CLIENT-ERROR SERVER-ERROR CLIENT-WORDS OPTION...: each side gives its
# first error alone, and the leak checker finds nothing in the client.
fails_with() {
	local leaks=(env LD_PRELOAD=liblsan.so.0) text

	[[ $(ldconfig -p) == *liblsan.so.0* ]] || lacks "the leak checker liblsan"
	serve_example remote_memory -n 1000 "${@:4}"
	! text=$(on a "${leaks[@]}" "$EXAMPLES/remote_memory" -n "${@:3}" "${IPV4[b]}" 2>&1) ||
		fail "the client succeeded: $text"
	equal "$text" "remote_memory: $1"
	not served
	equal "$(grep ^remote_memory: "$SCRATCH/server")" "remote_memory: $2"
}

# no_server OPTION...
no_server() {
	refused "^remote_memory: (rdma_)?connect: Connection refused$" \
		on a "$EXAMPLES/remote_memory" "$@" "${IPV4[b]}"
}

# probe OPTION...: sets WIRE and WAITING to the medians, in microseconds.
probe() {
	local text

	text=$(example latency_probe -n 21 "$@")
	echo "$text"
	equal "$(tr -d '#' <<<"$text" | awk '$2 == "us" { a += $3; b += $4 } END { print a, b }')" "21 21"
	[[ $text =~ medians:\ ([0-9]+)\ us\ on\ the\ wire,\ ([0-9]+) ]]
	WIRE=${BASH_REMATCH[1]} WAITING=${BASH_REMATCH[2]}
}

probe_sees_a_slow_link() {
	delay a 30
	probe
	at_least "$WIRE" 30000
	((WAITING < WIRE))
}

probe_sees_a_slow_poller() {
	probe -c -w 30000
	at_least "$((WIRE + WAITING))" 25000
	((WIRE < WAITING))
}

ACCESS_ERROR="a request failed: remote access error" HUNG_UP="the peer hung up"

begin_features
needs tc
two_hosts roxide roxide
check "remote_memory connects by a socket" exchanges 4
full check "remote_memory connects through rdma_cm" exchanges 4 -c
full check "remote_memory is device-driven, by a socket over IPv6" exchanges 6 -d
check "remote_memory is device-driven, through rdma_cm over IPv6" exchanges 6 -c -d
check "remote_memory reports a refused write, not the flush after it" \
	fails_with "$ACCESS_ERROR" "$HUNG_UP" 2000
full check "remote_memory does so when device-driven" fails_with "$ACCESS_ERROR" "$HUNG_UP" 2000 -c -d
full check "remote_memory finds missing data" fails_with "$HUNG_UP" "word 999 of connection 0 is wrong" 999
check "remote_memory reports that no socket listens" no_server
full check "remote_memory reports that no rdma_cm server listens" no_server -c
check "remote_memory refuses a bad size" refused usage "$EXAMPLES/remote_memory" -n 1x "${IPV4[b]}"
check "latency_probe puts a link's delay on the wire" probe_sees_a_slow_link
check "latency_probe puts late polling down to waiting" probe_sees_a_slow_poller
finish
