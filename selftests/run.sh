#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# run.sh [NAME...]
# `make test`: everything, or only what is named: `lint`, `host`, `install`, or a
# suite in selftests/guest. Runs inside the root.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/../virtme-config/lib.sh"
cd "$CHECKOUT"
# shellcheck source=selftests/jobs.sh
source selftests/jobs.sh

# The suites that share a boot. An emulated debug kernel is too slow to run them
# all, and any that are not named here join `consumers`. KERNEL overrides this.
declare -A BOOTS=(
	[debug-tools]="tools wire"
	[debug-faults]="faults teardown unwinding hostile"
	[debug-lifetimes]="pingpong reload lifetimes"
	[verbs]="verbs provider timestamps extensions examples"
	[links]="link removal netdevs addressing paths moderation large scale misuse"
	[counted]="dim tuning"
)
# While the first waits for its kernel, the other lane gets on with the rest.
ORDER=(debug-tools lint host verbs consumers links counted install debug-faults debug-lifetimes lint-kernel)

lint() {
	local name failed=0

	for name; do
		scripts/lint.sh "$name" || { echo "FAILED: $name" && ((++failed)); }
	done
	echo "$(($# - failed)) passed, $failed failed, 0 skipped"
}

host_tests() {
	local status=0

	cargo test --locked --quiet --no-fail-fast --target-dir build/cargo || status=1
	selftests/fuzz/run.sh || status=1
	return "$status"
}

build_programs() {
	local folder

	for folder in selftests/{verbs,guest/programs} examples; do
		make -s -j"$(nproc)" -C "$folder" >/dev/null
	done
}

# boot NAME SUITE...
boot() {
	local name=$1 kernel=stock counted=0
	shift

	[[ $name != debug-* ]] || kernel=debug
	kernel=${KERNEL:-$kernel}
	[[ $name != counted || $kernel != stock ]] || counted=1
	# The build must not slow the other lane's guest.
	[[ $kernel != debug ]] || nice -n 19 virtme-config/kernel.sh debug
	once "$kernel" virtme-config/modules.sh "$kernel"
	once programs build_programs
	echo "== On the $kernel kernel: $*"
	# These suites start hundreds of programs, and the others look for leaks.
	[[ $name != debug-tools ]] || set -- LEAKS=0 "$@"
	KERNEL=$kernel COUNTED=$counted NICS=1 TIMEOUT=3000 KERNEL_LOG=build/logs/$name.kernel \
		virtme-config/vm.sh "$CHECKOUT/selftests/guest/run.sh" "$@"
}

suites=()
for script in selftests/guest/*.sh; do
	suite=$(basename "$script" .sh)
	# The guest adds kmemleak by itself.
	[[ ! $suite =~ ^(lib|run|kmemleak)$ ]] || continue
	suites+=("$suite")
	[[ " ${BOOTS[*]} " == *" $suite "* ]] || BOOTS[consumers]+=" $suite"
done
known=" lint host install ${suites[*]} "
for name; do
	[[ $known == *" $name "* ]] || die "there is no test '$name'; there are:${known% }"
done
wanted=" ${*:-$known} "

for job in "${ORDER[@]}"; do
	chosen=()
	for name in ${BOOTS[$job]-${job%-kernel}}; do
		[[ $wanted != *" $name "* ]] || chosen+=("$name")
	done
	((${#chosen[@]})) || continue
	case $job in
	lint) start "$job" lint spdx rustfmt shellcheck ruff mypy clippy-host clippy-fuzz ;;
	lint-kernel) start "$job" lint clippy-kernel panics ;;
	host) start "$job" host_tests ;;
	install) start "$job" selftests/install/run.sh ;;
	*) start "$job" boot "$job" "${chosen[@]}" ;;
	esac
done
summarise
