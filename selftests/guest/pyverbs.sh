#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# rdma-core's own Python tests, unmodified, from the distribution's package.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"

HUGE_PAGES=vm.nr_hugepages

# The package gzips most of the files.
cp -r /usr/share/doc/rdma-core/tests "$SCRATCH"
gunzip -r "$SCRATCH/tests"

one_host "$DRIVER"
sysctl -q "$HUGE_PAGES=16"
defer sysctl -q "$HUGE_PAGES=0"

python3 "$GUEST/pyverbs/run.py" "$SCRATCH/tests" "$GUEST/pyverbs/must-pass.txt" \
	--dev rdma_init --gid "$(gid_index rdma_init "${IPV4[init]}")"
