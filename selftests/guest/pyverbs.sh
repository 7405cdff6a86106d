#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# rdma-core's own Python tests, unmodified, from the distribution's package.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/guest/lib/relay.sh
source "$GUEST/lib/relay.sh"

HUGE_PAGES=vm.nr_hugepages

run_tests() {
	local provider=${PROVIDER:-stock} lists=("$GUEST/pyverbs/must-pass.txt")

	[[ $provider == stock || $DRIVER == rxe ]] || lists+=("$GUEST/pyverbs/must-pass-roxide.txt")
	cat "${lists[@]}" >"$SCRATCH/must-pass"
	relay python3 "$GUEST/pyverbs/run.py" "$provider provider: " "$SCRATCH/tests" \
		"$SCRATCH/must-pass" --dev rdma_init --gid "$(gid_index rdma_init "${IPV4[init]}")"
}

# The package gzips most of the files.
cp -r /usr/share/doc/rdma-core/tests "$SCRATCH"
gunzip -r "$SCRATCH/tests"

begin
one_host "$DRIVER"
sysctl -q "$HUGE_PAGES=16"
defer sysctl -q "$HUGE_PAGES=0"

run_tests
! wants_both_providers || with_provider roxide run_tests
finish
