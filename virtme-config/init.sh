#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The guest's first process. It spares virtme-ng's init the work that takes
# minutes under emulation, then hands over to it.

set -eu
export PATH=/usr/sbin:/usr/bin

# Move to a cached view of the root, in which programs start several times
# faster. The checkout stays uncached, because it may change under a shell.
busybox mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 cached /mnt
cd /mnt
busybox mount -o bind /roxide roxide
busybox pivot_root . media
cd /

# Leave out udev, which would probe every device and start programs for each
# link that a test adds. Only the script's ports need it.
busybox mount -t devtmpfs devtmpfs /dev
busybox mount -t sysfs sysfs /sys
for program in /usr/lib/systemd/systemd-udevd /usr/bin/systemd-tmpfiles; do
	[[ ! -e $program ]] || busybox mount -o bind /dev/null "$program"
done
busybox mkdir /dev/virtio-ports
for port in /sys/class/virtio-ports/*; do
	[[ ! -e $port/name ]] || busybox ln -s "../${port##*/}" "/dev/virtio-ports/$(<"$port/name")"
done
busybox umount /sys

exec /usr/lib/python3/dist-packages/virtme/guest/virtme-init
