#!/bin/busybox sh
# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# The first process of an image's guest: mounts its root, with changes kept in memory.

set -eu

for module in /modules/*.ko; do
	busybox insmod "$module"
done
busybox mount -t devtmpfs devtmpfs /dev
busybox mount -t squashfs -o ro /dev/vda /lower
busybox mount -t tmpfs -o mode=755 upper /upper
busybox mkdir /upper/changes /upper/work
busybox mount -t overlay -o lowerdir=/lower,upperdir=/upper/changes,workdir=/upper/work root /root
busybox mount -o move /dev /root/dev
exec busybox switch_root /root /roxide/virtme-config/image/init.sh
