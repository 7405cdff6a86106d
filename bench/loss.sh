# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The setting `lossy`, for cases.sh: goodput when 1% of packets are lost each way.

# shellcheck source=selftests/guest/lib/netem.sh
source "$GUEST/lib/netem.sh"

set_up_lossy() {
	two_distant_hosts "$PEER" "$PEER"
	impair "loss 1%"
}

# Both drivers have perftest's ACK timeout of 67 ms, and lose single packets.
cases_lossy() {
	[[ $PEER =~ roxide|rxe ]] || return 0
	measure send_bw_1_percent_loss MiB/s bandwidth perftest a b send -n "$(messages 100)"
	measure read_bw_1_percent_loss MiB/s bandwidth perftest a b read -n "$(messages 100)"
}
