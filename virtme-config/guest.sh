#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# guest.sh SCRIPT [ARGUMENT...]
# The guest's first job: makes it usable, then runs SCRIPT.

set -eu

mount -t tmpfs -o mode=1777 tmp /tmp
dmesg --console-level info

export HOME=/tmp LANG=C.UTF-8 PATH=$PATH:/roxide/build/provider/bin
exec bash "$@" </dev/null 2>&1
