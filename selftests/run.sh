#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# run.sh test|test-all|soak [NAME...]
# The make targets of those names. A NAME is `lint`, `host`, `install`, `debug`, `timed`
# or a suite in selftests/guest. Documentation/testing.md has the variables. Runs inside the root.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/../virtme-config/lib.sh"
# shellcheck source=virtme-config/target.sh
source "$CHECKOUT/virtme-config/target.sh"
cd "$CHECKOUT"
# shellcheck source=selftests/jobs.sh
source selftests/jobs.sh

# The suites that share a boot. An emulated debug kernel is too slow to run them
# all, and any that are not named here join `consumers`. KERNEL overrides this.
declare -A BOOTS=(
	[debug-tools]="tools wire"
	[debug-faults]="faults teardown unwinding hostile injection"
	[debug-lifetimes]="abstractions pingpong reload lifetimes sharing smc"
	[verbs]="verbs provider timestamps extensions xrc regions examples"
	[links]="harness link removal netdevs addressing paths moderation large scale misuse"
	[networks]="policies tunnels stacks alarms"
	[counted]="dim tuning strict congestion"
)
# While the first waits for its kernel, the other lane gets on with the rest.
ORDER=(debug-tools lint host networks verbs consumers links counted install debug-faults debug-lifetimes
	lint-kernel lint-debug)

# Unless `debug` is named, the quick forms all run on the stock kernel, and in few boots.
declare -A QUICK_BOOTS=(
	[verbs]="verbs provider timestamps extensions xrc regions examples moderation pingpong faults hostile teardown scale nvme misuse"
	[counted]="dim tuning strict congestion"
)
QUICK_ORDER=(verbs consumers counted lint host lint-kernel install)

# These need the debug kernel, for its checkers or for a module that the stock one lacks.
DEBUG_ONLY="unwinding lifetimes smc"
# `make test` leaves these to `debug` as well. `removal` and `verbs` touch the same features.
LEFT_TO_DEBUG="reload wire"

# These compare a time or a rate with a bound, or wait for a server that is slow to start.
TIMED="dim tuning moderation pingpong timestamps examples faults middleware strict"

# The longest come first.
SOAKS=(faults hostile unwinding teardown scale nvme large removal host)
SOAK_SECONDS=$((3 * 3600))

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

install_tests() {
	once programs build_programs
	QUICK=$QUICK selftests/install/run.sh
}

build_programs() {
	virtme-config/provider.sh
	virtme-config/programs.sh
}

# boot NAME KERNEL [VARIABLE=VALUE...] SUITE...
boot() {
	local name=$1 kernel=$2 counted=0
	shift 2

	[[ $name != counted || $kernel != stock ]] || counted=1
	# The build must not slow the other lane's guest.
	[[ $kernel != debug ]] || nice -n 19 virtme-config/kernel.sh debug
	once "$kernel" virtme-config/modules.sh "$kernel"
	once programs build_programs
	echo "== On the $kernel kernel: $*"
	KERNEL=$kernel COUNTED=$counted NICS=1 TIMEOUT=$((BOOT_SECONDS * REPEATS)) KERNEL_LOG=$LOGS/$name.kernel \
		virtme-config/vm.sh "$CHECKOUT/selftests/guest/run.sh" \
		QUICK="$QUICK" ONLY="${ONLY-}" SEED="${SEED-}" REPEATS="$REPEATS" "$@"
}

# start_boot JOB SUITE...
start_boot() {
	local job=$1 kernel=stock
	shift

	[[ $job != debug-tools ]] || set -- LEAKS=0 "$@" # they start hundreds of programs
	[[ $job != networks ]] || set -- SUITE_TIMEOUT=3600 "$@" # there are hundreds of stacks
	[[ $job != debug-* ]] || kernel=debug
	start "$job" boot "$job" "${KERNEL:-$kernel}" "$@"
}

# is_in NAME LIST
is_in() {
	[[ " $2 " == *" $1 "* ]]
}

# check_names KNOWN NAME...
check_names() {
	local name

	for name in "${@:2}"; do
		is_in "$name" "$1" || die "there is no test '$name' for make $MODE; there are: $1"
	done
}

# The guest adds kmemleak by itself.
list_suites() {
	basename --suffix=.sh selftests/guest/*.sh | grep -vxE 'lib|run|kmemleak' | xargs
}

# choose [NAME...]: sets WANTED to those names, with the suites that `debug` and `timed` stand for.
choose() {
	# These three have no use for any guest but the default one.
	local name job others='lint host install'

	[[ -z $SERIES$GUEST_ARCH$GUEST_RDMA_CORE ]] || others=''
	check_names "${others:+$others }debug timed $SUITES" "$@"
	WANTED=$*
	if (($# == 0)); then
		[[ $MODE != test ]] || QUICK=${QUICK:-1}
		for name in $others debug $SUITES; do
			[[ $QUICK == 1 ]] && is_in "$name" "debug $DEBUG_ONLY $LEFT_TO_DEBUG" || WANTED+=" $name"
		done
	fi
	! is_in timed "$WANTED" || WANTED+=" $TIMED"
	for name in $DEBUG_ONLY; do
		[[ $QUICK != 1 ]] || ! is_in "$name" "$WANTED" || die "$name has no quick form"
	done
	for job in "${!BOOTS[@]}"; do
		[[ $job != debug-* ]] || ! is_in debug "$WANTED" || WANTED+=" ${BOOTS[$job]}"
	done
}

# start_tests [NAME...]
start_tests() {
	local job name chosen

	SUITES=$(list_suites)
	choose "$@"
	if [[ $QUICK == 1 ]] && ! is_in debug "$WANTED"; then
		BOOTS=()
		for job in "${!QUICK_BOOTS[@]}"; do
			BOOTS[$job]=${QUICK_BOOTS[$job]}
		done
		ORDER=("${QUICK_ORDER[@]}")
	fi
	for name in $SUITES; do
		is_in "$name" "${BOOTS[*]}" || BOOTS[consumers]+=" $name"
	done

	for job in "${ORDER[@]}"; do
		case $job in
		lint) start_if lint "$job" lint spdx layers rustfmt shellcheck ruff mypy clippy-host clippy-fuzz ;;
		lint-kernel) start_if lint "$job" lint clippy-kernel panics ;;
		lint-debug) start_if debug "$job" lint clippy-debug ;;
		host) start_if host "$job" host_tests ;;
		install) start_if install "$job" install_tests ;;
		*)
			chosen=()
			for name in ${BOOTS[$job]}; do
				! is_in "$name" "$WANTED" || chosen+=("$name")
			done
			((${#chosen[@]} == 0)) || start_boot "$job" "${chosen[@]}"
			;;
		esac
	done
}

# start_if NAME JOB COMMAND...: if that name is wanted.
start_if() {
	! is_in "$1" "$WANTED" || start "${@:2}"
}

# start_soaks [NAME...]: each suite has a boot of its own, so that a report names it.
start_soaks() {
	local long=(SOAK=1 "SUITE_TIMEOUT=$SOAK_SECONDS") name

	check_names "${SOAKS[*]}" "$@"
	BOOT_SECONDS=$((SOAK_SECONDS + 1800))
	export SEED=${SEED:-$((SRANDOM % 1000000))}
	echo "SEED=$SEED"
	(($#)) || set -- "${SOAKS[@]}"
	for name; do
		case $name in
		host) start host selftests/fuzz/run.sh soak ;;
		scale)
			# The checkers hide what an object costs, so the full size is for the stock kernel.
			start stock-scale boot stock-scale stock "${long[@]}" scale
			start debug-scale boot debug-scale debug "${long[@]}" SOAK=0 scale
			;;
		*) start "debug-$name" boot "debug-$name" debug "${long[@]}" "$name" ;;
		esac
	done
}

MODE=${1-}
is_in "$MODE" "test test-all soak" || die "the first argument is test, test-all or soak, not '$MODE'"
shift
BOOT_SECONDS=4500
[[ -z ${KERNEL-} ]] || choose_target "$KERNEL"
[[ ${REPEATS:=1} =~ ^[1-9][0-9]*$ ]] || die "REPEATS is a number, not '$REPEATS'"
[[ ${SEED:-0} =~ ^(0|[1-9][0-9]{0,8})$ ]] || die "SEED is a number of up to nine digits, not '$SEED'"
[[ ${QUICK:=} =~ ^[01]?$ ]] || die "QUICK is 0 or 1, not '$QUICK'"
[[ ${HOG:=0} =~ ^[01]$ ]] || die "HOG is 0 or 1, not '$HOG'"

((HOG == 0)) || start_hog

if [[ $MODE == soak ]]; then
	start_soaks "$@"
	summarise || die "to replay what failed, make soak SEED=$SEED TESTS=name"
	echo "The soak passed with SEED=$SEED"
else
	start_tests "$@"
	summarise
fi
