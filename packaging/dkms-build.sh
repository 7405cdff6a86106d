#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# dkms-build.sh KDIR [MAKE-ARGUMENT...]
# DKMS's build command. The metadata outlives it, for the next version of roxide.

set -euo pipefail
shopt -s nullglob

METADATA=/var/cache/roxide

for tree in "$METADATA"/*/; do
	[[ -e /lib/modules/$(basename "$tree")/build ]] || rm -rf "$tree"
done
exec "$(dirname "$0")/build-module.sh" "$1" build "$METADATA" -j"$(nproc)" "${@:2}"
