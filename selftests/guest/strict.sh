#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Strict mode exposes each mistake of selftests/verbs/cases/strict.c, and shows a capture every packet.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/guest/lib/relay.sh
source "$GUEST/lib/relay.sh"

# captures SERVER: the packets of a's SENDs of 4,000 bytes each, as its netdev shows them.
captures() {
	local capture

	needs tcpdump
	on a tcpdump -i veth_a -nn -l -c 4 "udp port 4791 and udp[8] < 3 and src ${IPV4[a]}" \
		>"$SCRATCH/packets" 2>"$SCRATCH/tcpdump" &
	capture=$!
	job_reaches "$capture" grep -q listening "$SCRATCH/tcpdump"
	pingpong a "$1" rc -s 4000 -n 1 -m 1024
	wait "$capture"
	equal "$(awk '{ print $NF }' "$SCRATCH/packets" | xargs)" "1040 1040 1040 944"
}

begin
[[ $DRIVER == roxide ]] || skip_suite "it is for roxide alone"
STRICT_SEED=1 two_hosts roxide roxide
MISTAKES=('strict.*' '!strict.seed*')
verbs "two devices" 4 a b "${MISTAKES[@]}"
if is_counted; then
	verbs "two devices" 4 a b 'strict.seed*'
else
	report_skip "the seed decides the order" "it needs a guest that is booted with COUNTED=1"
fi
with_provider roxide verbs "roxide provider, one device" 4 a a "${MISTAKES[@]}"
full verbs "one device" 6 a a "${MISTAKES[@]}"
with_provider roxide full verbs "roxide provider, two devices" 4 a b "${MISTAKES[@]}"
full check "a capture shows each packet" captures b
check "a capture shows each packet within one device" captures a
finish
