#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The largest message and the deepest queues; the cases are in selftests/verbs.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/guest/lib/relay.sh
source "$GUEST/lib/relay.sh"

begin
MTU=9000 two_hosts "$DRIVER" "$DRIVER"
if is_quick; then
	verbs "MTU 9000" 4 a b 'large.message_one_byte_*' 'large.deepest_*'
else
	verbs "MTU 9000" 4 a b 'large.*'
fi
finish
