#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# run.sh [NAME...]
# `make test`: the linters, the host tests and the guest suites, or only those
# named: `lint`, `host`, or a suite in selftests/guest. Runs inside the root.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/../virtme-config/lib.sh"
cd "$CHECKOUT"

LINTS=(spdx rustfmt shellcheck ruff mypy clippy-host clippy-fuzz clippy-kernel panics)
# An emulated debug kernel is too slow to run every suite. KERNEL overrides these.
DEBUG_SUITES=(pingpong reload lifetimes kmemleak)
COUNTED_SUITES=(dim tuning)

LOG=$(mktemp)
trap 'rm -f "$LOG"' EXIT
passed=0 failed=0 skipped=0

lint() {
	local name

	for name in "${LINTS[@]}"; do
		if selftests/lint.sh "$name"; then
			echo "ok: $name"
			((++passed))
		else
			echo "FAILED: $name"
			((++failed))
		fi
	done
}

# count COMMAND...: runs it, and adds up the totals that it prints. If it fails
# with no failure among them, as when a kernel reports a bug, that is one more.
count() {
	local totals='([0-9]+) passed[,;] ([0-9]+) failed[,;] ([0-9]+) (skipped|ignored)'
	local before=$failed status=0 line

	"$@" 2>&1 | tee "$LOG" | sed -u 's/^/    /' || status=$?
	while IFS= read -r line; do
		[[ $line =~ ^(test result: [a-zA-Z]+\. )?$totals ]] || continue
		((passed += BASH_REMATCH[2], failed += BASH_REMATCH[3], skipped += BASH_REMATCH[4], 1))
	done <"$LOG"
	if ((status && failed == before)); then
		echo "FAILED: $*"
		((++failed))
	fi
}

# guest KERNEL SUITE...; COUNTED is passed on.
guest() {
	local kernel=$1
	shift

	(($#)) || return 0
	virtme-config/modules.sh "$kernel"
	make -s -j"$(nproc)" -C selftests/verbs >/dev/null
	make -s -j"$(nproc)" -C selftests/guest/programs
	make -s -j"$(nproc)" -C selftests/examples
	echo "== On the $kernel kernel: $*"
	count env KERNEL="$kernel" NICS=1 TIMEOUT=3000 virtme-config/vm.sh "$CHECKOUT/selftests/guest/run.sh" "$@"
}

names=("$@")
if (($# == 0)); then
	names=(lint host "${DEBUG_SUITES[@]}")
	for suite in selftests/guest/*.sh; do
		suite=$(basename "$suite" .sh)
		[[ " lib run ${DEBUG_SUITES[*]} " == *" $suite "* ]] || names+=("$suite")
	done
fi

debug=() stock=() counted=()
for name in "${names[@]}"; do
	if [[ $name == lint ]]; then
		lint
	elif [[ $name == host ]]; then
		count cargo test --locked --quiet --no-fail-fast --target-dir build/cargo
		count selftests/fuzz/run.sh
	elif [[ ! -f selftests/guest/$name.sh ]]; then
		die "there is no test '$name': name lint, host, or a suite in selftests/guest"
	elif [[ " ${COUNTED_SUITES[*]} " == *" $name "* && ${KERNEL-} != debug ]]; then
		counted+=("$name")
	elif [[ ${KERNEL-} == debug || (! ${KERNEL-} && " ${DEBUG_SUITES[*]} " == *" $name "*) ]]; then
		debug+=("$name")
	else
		stock+=("$name")
	fi
done
guest debug "${debug[@]}"
guest stock "${stock[@]}"
COUNTED=1 guest stock "${counted[@]}"

echo "$passed passed, $failed failed, $skipped skipped"
((failed == 0))
