#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# soak.sh [NAME...]
# `make soak`: the long forms of the tests, or only those named: `host`, or one
# of the suites below. SEED replays an earlier run. Runs inside the root.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/../virtme-config/lib.sh"
cd "$CHECKOUT"
# shellcheck source=selftests/jobs.sh
source selftests/jobs.sh

# The longest come first.
SUITES=(faults hostile unwinding teardown scale nvme large removal)
HOURS=3

: "${SEED:=$((SRANDOM % 1000000))}"
[[ $SEED =~ ^(0|[1-9][0-9]{0,8})$ ]] || die "SEED is a number of up to nine digits, not '$SEED'"
export SEED

# guest KERNEL SUITE [VARIABLE=VALUE...]: a boot of its own, so that a report names its suite.
guest() {
	local limit=$((HOURS * 3600))

	once "$1" virtme-config/modules.sh "$1"
	once programs make -s -j"$(nproc)" -C selftests/verbs >/dev/null
	echo "== On the $1 kernel: $2"
	KERNEL=$1 TIMEOUT=$((limit + 1800)) KERNEL_LOG=build/logs/$1-$2.kernel \
		virtme-config/vm.sh "$CHECKOUT/selftests/guest/run.sh" \
		SOAK=1 SEED="$SEED" SUITE_TIMEOUT=$limit "${@:3}" "$2"
}

(($#)) || set -- "${SUITES[@]}" host
for name; do
	[[ " host ${SUITES[*]} " == *" $name "* ]] || die "there is no soak '$name': name host or ${SUITES[*]}"
done

echo "SEED=$SEED"
for name; do
	case $name in
	host) start host selftests/fuzz/run.sh soak ;;
	scale)
		# The checkers hide what an object costs, so the full size is for the stock kernel.
		start stock-scale guest stock scale
		start debug-scale guest debug scale SOAK=0
		;;
	*) start "debug-$name" guest debug "$name" ;;
	esac
done

summarise || die "to replay what failed, make soak SEED=$SEED TESTS=name"
echo "The soak passed with SEED=$SEED"
