# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Another project's tests, run as Documentation/ci.md says.

PROJECT=$SCRATCH/project

# ci ARGUMENT...: with a package that the root lacks.
ci() {
	env -C "$PROJECT" "$CHECKOUT/virtme-config/ci.sh" --packages hello "$@"
}

pair_and_status() {
	local status=0

	cat >"$PROJECT/test.sh" <<-'EOT'
		set -eu
		[[ $(hello) == "$(<built)" ]]
		touch written
		ip netns exec b rping -s -C 3 -a "$RDMA_ADDRESS_B" &
		until ip netns exec a rping -c -C 3 -V -a "$RDMA_ADDRESS_B"; do sleep 1; done
		echo "$RDMA_DEVICE_A $1" >"$RESULTS/ci-selftest"
		exit 42
	EOT
	defer rm -f build/results/ci-selftest
	ci --hosts 2 --build 'hello >built' bash test.sh 'one argument' || status=$?
	equal "$status" 42
	equal "$(<build/results/ci-selftest)" 'rdma_a one argument'
	not test -e "$PROJECT/written"
	not test -e /usr/bin/hello
}

one_link() {
	# shellcheck disable=SC2016 # the guest expands it
	echo 'hello && ibv_devinfo -d "$RDMA_DEVICE"' >"$PROJECT/one.sh"
	make vm SCRIPT="$PROJECT/one.sh" HOSTS=1 PACKAGES=hello 2>&1 | tee "$SCRATCH/ci"
	grep -q PORT_ACTIVE "$SCRATCH/ci"
	not grep -q 'installing hello' "$SCRATCH/ci"
}

program_on_the_provider() {
	cat >"$PROJECT/direct.c" <<-'EOT'
		#include <infiniband/roxidedv.h>
		int main(void) { return !roxidedv_is_supported(ibv_get_device_list(NULL)[0]); }
	EOT
	ci --build 'cc -o direct direct.c -lroxide -libverbs' ./direct
}

settings_take_effect() {
	cp selftests/install/settings.sh "$PROJECT"
	ci --hosts 3 --driver rxe --mtu 9000 --cpus 1 --memory 1G --results 'my results' bash settings.sh
	equal "$(<"$PROJECT/my results/settings")" 'a b c; rxe; 4096; 1 CPU; 1 GiB'
}

mkdir "$PROJECT"
check "ci.sh gives a pair of hosts, packages and a build, and returns the status" pair_and_status
check "make vm gives one link, and does not install the packages again" one_link
check "a program on -lroxide builds and starts" program_on_the_provider
check "the driver, hosts, MTU, CPUs, memory and folder of results can be chosen" settings_take_effect
