#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Programs that are right pass in strict mode, with no report.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/guest/lib/relay.sh
source "$GUEST/lib/relay.sh"
# shellcheck source=selftests/guest/lib/trace.sh
source "$GUEST/lib/trace.sh"

begin
[[ $DRIVER == roxide ]] || skip_suite "it is for roxide alone"
needs_tracing
load roxide
SUITES=(tools nvme)
is_quick || SUITES+=(nfs middleware pyverbs)
for suite in "${SUITES[@]}"; do
	start_trace misuse
	LABEL="$suite: " relay env STRICT_SEED="${SEED:-1}" bash "$GUEST/$suite.sh"
	ONLY='' check "$suite: nothing is reported" silent traced
done
finish
