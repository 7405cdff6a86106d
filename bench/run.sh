#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Runs the benchmarks on the stock kernel, one boot a mode, and reports on them.
# Runs inside the root, after the module is built.
#
#	FILTER=regex	only the cases in cases.sh whose names match, "moderation" or "extensions"
#	PEERS=regex	only these of roxide, rxe, siw, tcp and udp
#	MODES=...	"counted", "wall" or, by default, both
#	REPEATS=n	by default 2 counted, whose figures barely move, and 3 wall

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/../virtme-config/lib.sh"

BENCH=$CHECKOUT/bench
RESULTS=$CHECKOUT/build/results
SAMPLES=$RESULTS/bench-samples.tsv

[[ ${REPEATS:-1} =~ ^[1-9][0-9]*$ ]] || die "REPEATS is a number, not '$REPEATS'"
mkdir -p "$RESULTS"
: >"$SAMPLES"
: >"$RESULTS/moderation.txt"
: >"$RESULTS/extensions.txt"
make -s -j"$(nproc)" -C "$CHECKOUT/selftests/verbs" >/dev/null

status=0
for mode in ${MODES:-counted wall}; do
	case $mode in
	counted) counted=1 repeats=2 ;;
	wall) counted=0 repeats=3 ;;
	*) die "a mode is 'counted' or 'wall', not '$mode'" ;;
	esac
	repeats=${REPEATS:-$repeats}
	KERNEL=stock COUNTED=$counted TIMEOUT=${TIMEOUT:-$((3600 * repeats))} \
		"$CHECKOUT/virtme-config/vm.sh" "$BENCH/guest.sh" \
		"$SAMPLES" "$mode" "$repeats" "${FILTER:-.}" "${PEERS:-.*}" || status=$?
done

[[ ! -s $SAMPLES ]] || python3 "$BENCH/report.py" "$SAMPLES" "$RESULTS/bench.json"
[[ ! -s $RESULTS/moderation.txt ]] || python3 "$BENCH/moderation.py" "$RESULTS/moderation.txt"
cat "$RESULTS/extensions.txt"
exit "$status"
