#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Odd uses of the verbs. One needs secret memory, which the debug kernel lacks.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/guest/lib/relay.sh
source "$GUEST/lib/relay.sh"

begin
[[ $DRIVER == roxide ]] || skip_suite "it is for roxide alone"
one_host roxide a
verbs "one device" 4 a a 'misuse.*'
finish
