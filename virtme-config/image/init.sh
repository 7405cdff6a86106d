#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Runs the job that run.sh has left for an image's guest, and ends the guest.

set -eu
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin
trap 'busybox reboot -f' EXIT

mkdir /dev/{pts,shm}
while read -r type source folder options; do
	busybox mount -t "$type" -o "${options:-rw}" "$source" "$folder"
done <<EOT
proc proc /proc
sysfs sysfs /sys
tmpfs run /run
tmpfs shm /dev/shm
devpts devpts /dev/pts
debugfs debugfs /sys/kernel/debug
tracefs tracefs /sys/kernel/tracing
cgroup2 cgroup2 /sys/fs/cgroup
9p job /mnt/job trans=virtio
9p share /mnt/share trans=virtio,ro,cache=loose,msize=512000
9p results /roxide/build/results trans=virtio,msize=512000
EOT
busybox ln -s /proc/self/fd /dev/fd
busybox ln -s fd/0 /dev/stdin
busybox ln -s fd/1 /dev/stdout
busybox ln -s fd/2 /dev/stderr
busybox hostname roxide
printf '%s localhost roxide\n' 127.0.0.1 ::1 >/etc/hosts
ip link set lo up
[[ ${PROVIDER-} != roxide ]] || echo 'driver /roxide/build/provider/libroxide' >>/etc/libibverbs.d/rxe.driver

eval "set -- $(</mnt/job/arguments)"
# The port can be opened only once, and a pipe as often as a script names /dev/stdout.
{
	status=0
	/roxide/virtme-config/guest.sh /roxide/virtme-config/ci-guest.sh "$@" || status=$?
	echo "$status" >/mnt/job/status
	# A server that was left running would keep the pipe open.
	for process in /proc/[0-9]*; do
		[[ ${process#/proc/} == "$BASHPID" || ! $process/fd/1 -ef /proc/self/fd/1 &&
			! $process/fd/2 -ef /proc/self/fd/1 ]] || kill -KILL "${process#/proc/}" 2>/dev/null || true
	done
} | cat >/dev/vport*p1
