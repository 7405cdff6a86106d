# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The image, by way of the script that the GitHub action calls.

PROJECT="$SCRATCH/my,project"

# action OPTIONS SCRIPT
action() {
	env -C "$PROJECT" FOLDER="$SCRATCH/images" PACKAGES=hello OPTIONS="$1" SCRIPT="$2" "$CHECKOUT/ci/run.sh" run
}

made_once() {
	local status=0

	# shellcheck disable=SC2016 # the guest expands it
	PROVIDER=roxide prints 'Hello, world.*timestamp_mask' action '' \
		$'hello\r\nibv_devinfo -v -d "$RDMA_DEVICE" >/dev/stdout\r\n'
	action '--hosts 0' 'sleep 1000 & exit 42' 2>"$SCRATCH/errors" || status=$?
	equal "$status: $(<"$SCRATCH/errors")" '42: roxide: the script failed with status 42'
}

# As the Containerfile runs it, and as a user who has no right but to read it.
needs_only_qemu() {
	cp selftests/install/settings.sh "$PROJECT"
	chmod -R a+rwX "$SCRATCH"
	env -C "$PROJECT" setpriv --reuid nobody --regid nogroup --clear-groups bash "$SCRATCH"/images/*.img \
		--hosts=3 --driver ' ROXIDE' --mtu 2200 --cpus 1 --memory 768MiB --results out bash settings.sh
	equal "$(<"$PROJECT/out/settings")" 'a b c; roxide; 2048; 1 CPU; 1 GiB'
	grep -q 'Linux version' "$PROJECT/out/kernel.log"
}

failures_are_noticed() {
	refused 'sysrq triggered.*the kernel reported a bug' action '--hosts 0' 'echo c >/proc/sysrq-trigger'
	TIMEOUT=2 refused 'TIMEOUT=2' action '--hosts 0' 'sleep 1000'
	head -c 2M "$SCRATCH"/images/*.img >"$SCRATCH/cut.img"
	refused 'is not whole' bash "$SCRATCH/cut.img" true
}

mkdir "$PROJECT"
export TIMEOUT=150
check "the action makes the image once, runs a script, and returns its status" made_once
check "the image needs no privilege, and takes the options of ci.sh" needs_only_qemu
check "a crash, a hang and half an image are failures" failures_are_noticed
