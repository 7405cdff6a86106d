#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# run.sh [soak | lint | replay TARGET FILE]
# Fuzzes the packet parser and the engine: briefly, from a fixed seed and no
# corpus. `soak` runs the long form of the simulation, then fuzzes for about
# FUZZ_SECONDS on a corpus that is kept. Runs inside the root.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/../../virtme-config/lib.sh"
cd "$CHECKOUT"

OUT=build/fuzz
# Naming the target keeps the coverage flags away from build scripts.
TRIPLE=$(rustc -vV | sed -n 's/^host: //p')
CARGO_OPTIONS=(--locked --quiet --manifest-path selftests/fuzz/Cargo.toml --target-dir "$OUT")
COVERAGE="-Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=3
	-Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table"
passed=0 failed=0

build() {
	RUSTFLAGS=${COVERAGE//[[:space:]]/ } cargo build "${CARGO_OPTIONS[@]}" \
		--release --features link --target "$TRIPLE"
}

# check NAME COMMAND...
check() {
	local name=$1
	shift

	if "$@"; then
		echo "ok: $name"
		((++passed))
	else
		echo "FAILED: $name"
		((++failed))
	fi
}

# fuzz TARGET LIBFUZZER-ARGUMENT...
fuzz() {
	local target=$1 log=$OUT/$1.log
	shift

	if "$OUT/$TRIPLE/release/$target" -max_len=400 -len_control=0 -timeout=120 \
		-artifact_prefix="$OUT/$target-" "$@" >"$log" 2>&1; then
		grep -a DONE "$log"
	else
		grep -av '^#[0-9]' "$log" | tail -n 30 | cut -c1-200
		sed -n "s|.*Test unit written to |replay this with: selftests/fuzz/run.sh replay $target |p" "$log"
		return 1
	fi
}

# Seven of these tests hold RC to the model, so that makes 105,000 schedules.
simulate() {
	ROXIDE_SCHEDULES=15000 cargo test --locked --quiet --package sim --target-dir build/cargo \
		--release --config profile.release.overflow-checks=true -- _schedules:: mutation:: |
		sed 's/^test result/simulation/'
}

case ${1-} in
'')
	build
	check "fuzzing the packet parser" fuzz packet -seed=1 -runs=200000
	check "fuzzing the engine" fuzz engine -seed=1 -runs=40000
	;;
soak)
	check "the simulation's schedules" simulate
	build
	seconds=${FUZZ_SECONDS:-600}
	mkdir -p "$OUT"/corpus/{packet,engine}
	check "fuzzing the packet parser" fuzz packet -max_total_time=$((seconds / 10 + 1)) "$OUT/corpus/packet"
	check "fuzzing the engine" fuzz engine -max_total_time="$seconds" "$OUT/corpus/engine"
	;;
lint)
	cargo clippy "${CARGO_OPTIONS[@]}" -- -D warnings
	exit
	;;
replay)
	(($# == 3)) || die "replay takes a target, packet or engine, and a file"
	build
	RUST_BACKTRACE=1 exec "$OUT/$TRIPLE/release/$2" "$3"
	;;
*)
	die "there is no mode '$1': give none, soak, lint or replay"
	;;
esac

echo "$passed passed, $failed failed, 0 skipped"
((failed == 0))
