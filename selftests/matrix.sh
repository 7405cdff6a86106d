#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# matrix.sh [NAME...]
# `make test-matrix`: tries each kernel, compiler, architecture and rdma-core that the README
# lists. `compile` stands for the quickest of those that only build. Runs on the host.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/../virtme-config/lib.sh"
cd "$CHECKOUT"
unset MAKEFLAGS SERIES GUEST_ARCH GUEST_RDMA_CORE TESTS

ENTRIES=(7.2 rt cloud rt-debug own newest-rust arm64 arm64-16k arm64-64k arm64-packages
	rdma-core-56 rdma-core-65 provider-abis debian-testing ci image kvm no-root)
ENTER=virtme-config/enter.sh
CORE='verbs tools provider extensions pingpong abstractions'
CMAKE='cmake ninja-build pkgconf'
SKIPPED=77

# suites 'SUITE...' MAKE-ARGUMENT...: their quick forms, unless the arguments say otherwise.
suites() {
	make test TESTS="$1" QUICK=1 LOG_FOLDER="$name" "${@:2}"
}

try() {
	case $1 in
	7.2) suites "$CORE nvme" SERIES=7.2 ;;
	rt | cloud) suites "$CORE nvme" KERNEL="$1" ;;
	# With lockdep, nvme meets a report of nvmet-rdma's own: see Documentation/testing.md.
	rt-debug) suites 'abstractions verbs timestamps injection strict' KERNEL=rt-debug ;;
	own)
		# Inside the root, which is the host that has this tree's compiler.
		$ENTER virtme-config/kernel.sh rt-debug
		$ENTER make test KDIR=/cache/rt-debug TESTS='pingpong faults teardown' QUICK=1 LOG_FOLDER=own
		;;
	newest-rust) $ENTER --packages "$(echo {cargo,rustc,rustfmt,rust-src,rust-clippy,libstd-rust-dev}/trixie-backports)" \
		selftests/matrix/newest-rust.sh ;;
	arm64) suites "$CORE" GUEST_ARCH=arm64 ;;
	arm64-16k) suites "$CORE" GUEST_ARCH=arm64 KERNEL=16k ;;
	arm64-64k) suites 'verbs provider abstractions' GUEST_ARCH=arm64 KERNEL=64k SERIES=7.2 ;;
	arm64-packages) GUEST_ARCH=arm64 $ENTER selftests/matrix/arm64-packages.sh ;;
	rdma-core-*) suites 'provider extensions xrc regions pyverbs' GUEST_RDMA_CORE="${1##*-}" QUICK=0 ;;
	provider-abis) $ENTER --packages "$CMAKE" selftests/matrix/provider-abi.sh 57 59 64 65 ;;
	debian-testing) $ENTER --packages mmdebstrap selftests/matrix/debian-testing.sh ;;
	ci | image) $ENTER selftests/install/run.sh "$1" ;;
	kvm) make image vm SCRIPT=selftests/matrix/kvm.sh ;;
	no-root)
		if ((EUID != 0)) || ! command -v newuidmap >/dev/null; then
			echo "it needs root, to make up a user, and newuidmap"
			return $SKIPPED
		fi
		selftests/matrix/no-root.sh
		;;
	compile)
		SERIES=7.2 $ENTER scripts/lint.sh clippy-kernel
		$ENTER --packages "$CMAKE" selftests/matrix/provider-abi.sh 65
		;;
	esac
}

read -ra names <<<"$(clean "${*:-${ENTRIES[*]}}")"
for name in "${names[@]}"; do
	[[ " ${ENTRIES[*]} compile " == *" $name "* ]] || die "there is no entry '$name'; there are: ${ENTRIES[*]} compile"
done

mkdir -p build/matrix
passed=0 failed=0 skipped=0
for name in "${names[@]}"; do
	log=build/matrix/$name.log SECONDS=0
	echo "roxide: trying $name; its log is $log" >&2
	set +e
	(set -e && try "$name") </dev/null &>"$log"
	status=$?
	set -e
	case $status in
	0) echo "$name passed in $SECONDS s" && ((++passed)) ;;
	"$SKIPPED") echo "$name skipped: $(tail -n 1 "$log")" && ((++skipped)) ;;
	*) tail -n 30 "$log" && echo "$name FAILED after $SECONDS s" && ((++failed)) ;;
	esac
done
echo "$passed passed, $failed failed, $skipped skipped"
((failed == 0))
