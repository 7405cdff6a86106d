#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What a user does after installing. Runs in a guest that has no build of roxide's
# but the installed one, and in which roxide-link@kept0.service is enabled.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/../guest/lib.sh"

link_loads_module() {
	[[ ! -e $CHECKOUT/drivers && ! ${RDMAV_DRIVERS-} ]] || fail "this guest is not clean"
	not test -d /sys/module/roxide
	on a rdma link add rdma_a type roxide netdev veth_a
	on b rdma link add rdma_b type roxide netdev veth_b
	prints /updates/ modinfo --filename roxide
	wait_ready a
	wait_ready b
}

# The provider for rxe refuses -t.
timestamps() {
	prints 'Max receive completion clock cycles' pingpong a b rc -t
}

rxe_is_served() {
	one_host rxe c
	prints PORT_ACTIVE on c ibv_devinfo -d rdma_c
}

# The guest has no service manager, so this starts one as a container would, with udev.
start_systemd() {
	umount /usr/lib/systemd/systemd-udevd
	env container=selftest unshare --pid --fork --mount-proc --kill-child \
		/usr/lib/systemd/systemd --unit=systemd-udevd.service &
	job_reaches $! test -S /run/udev/control
	SYSTEMD=$(pgrep --parent $!)
}

link_persists() {
	start_systemd
	ip link add kept0 type dummy
	job_reaches "$SYSTEMD" has_device roxide_kept0
	ip link delete kept0
	eventually not has_device roxide_kept0
	eventually not unit is-active --quiet
	ip link add kept0 type dummy
	eventually unit is-active --quiet
	has_device roxide_kept0
	unit stop
	not has_device roxide_kept0
}

# unit ARGUMENT...
unit() {
	nsenter --target "$SYSTEMD" --pid --mount systemctl "$@" roxide-link@kept0.service
}

begin
two_networked_hosts
check "rdma link add loads the module" link_loads_module
check "rping verifies its data" rping_between a b
check "ibv_rc_pingpong -t gets timestamps" timestamps
check "roxide-run finds the host sound" prints "ok    provider" on a roxide-run --check "${IPV4[b]}"
check "an rxe device still has its provider" rxe_is_served
CHECK_TIMEOUT=600 check "the enabled unit adds a link whenever its netdev appears" link_persists
finish
