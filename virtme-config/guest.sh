#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# guest.sh SCRIPT [ARGUMENT...]
# The guest's first job: makes it usable, then runs SCRIPT.

set -eu

# /usr cannot change while the guest runs, so it may be cached; programs then
# start several times faster.
mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 usr /usr
mount -t tmpfs -o mode=1777 tmp /tmp
dmesg --console-level info

export HOME=/tmp LANG=C.UTF-8
exec bash "$@" </dev/null 2>&1
