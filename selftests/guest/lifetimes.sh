#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The cases of selftests/verbs that make and destroy the most, for the debug
# kernel's checkers to watch. The verbs suite runs them all, in every pairing.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/guest/lib/relay.sh
source "$GUEST/lib/relay.sh"

begin
echo 2 >/proc/sys/vm/nr_hugepages
defer sysctl vm.nr_hugepages=0
two_hosts "$DRIVER" "$DRIVER"
verbs "two devices" 4 a b {teardown,rings,multicast,cq}.'*' 'moderation.destroy*'
verbs "one device" 4 a a {teardown,srq,memory,window}.'*'
finish
