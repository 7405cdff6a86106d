#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Deletes the links that roxide-link@.service made, now and for later boots.

set -eu

command -v systemctl >/dev/null || exit 0
[ ! -d /run/systemd/system ] || systemctl stop 'roxide-link@*.service'
for link in /etc/systemd/system/*.wants/roxide-link@*.service; do
	[ ! -L "$link" ] || systemctl disable "${link##*/}"
done
