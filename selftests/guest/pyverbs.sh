#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# rdma-core's own Python tests, unmodified, from the distribution's package.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/guest/lib/relay.sh
source "$GUEST/lib/relay.sh"

HUGE_PAGES=vm.nr_hugepages
SOURCE=/usr/share/doc/rdma-core/tests
# The quick form runs these alone.
SAMPLE='test_(addr|pd|srq)\.|test_qp_ex_rc_send$'

# run_tests REGEX
run_tests() {
	local provider=${PROVIDER:-stock} lists=("$GUEST/pyverbs/must-pass.txt")

	[[ $provider == stock || $DRIVER == rxe ]] || lists+=("$GUEST/pyverbs/must-pass-roxide.txt")
	cat "${lists[@]}" >"$SCRATCH/must-pass"
	relay env ONLY="$1" python3 "$GUEST/pyverbs/run.py" "$provider provider: " "$SCRATCH/tests" \
		"$SCRATCH/must-pass" --dev rdma_init --gid "$(gid_index rdma_init "${IPV4[init]}")"
}

begin
needs_python pyverbs
[[ -d $SOURCE ]] || lacks "rdma-core's tests in $SOURCE"
# The package gzips most of the files.
cp -r "$SOURCE" "$SCRATCH"
gunzip -r "$SCRATCH/tests"

one_host "$DRIVER"
sysctl -q "$HUGE_PAGES=16"
defer sysctl -q "$HUGE_PAGES=0"

if is_quick; then
	run_tests "${ONLY:-$SAMPLE}"
else
	run_tests "${ONLY:-.}"
	! wants_both_providers || with_provider roxide run_tests "${ONLY:-.}"
fi
finish
