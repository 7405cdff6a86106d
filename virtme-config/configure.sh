#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# configure.sh SOURCE TREE 'FRAGMENT...' [MAKE-ARGUMENT...]
# Configures a kernel with the options in virtme-config/FRAGMENT.config, over allnoconfig.
# Of two lines about one option the later counts, and each must stick.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/lib.sh"

source=$1 tree=$2
read -ra fragments <<<"$3"
shift 3

mkdir -p "$tree"
env -C "$CHECKOUT/virtme-config" cat "${fragments[@]/%/.config}" | tac |
	awk 'match($0, /^(# )?CONFIG_[A-Za-z0-9_]+/) && !seen[substr($0, index($0, "C"), RLENGTH - index($0, "C") + 1)]++' \
		>"$tree/wanted.config"
# In 7.2 it is this that selects CONFIG_SYSCTL.
! grep -qx 'config PROC_SYSCTL' "$source/fs/proc/Kconfig" || echo CONFIG_PROC_SYSCTL=y >>"$tree/wanted.config"
make -C "$source" O="$tree" KCONFIG_ALLCONFIG="$tree/wanted.config" "$@" allnoconfig
lost=$(grep ^CONFIG_ "$tree/wanted.config" | grep -vxFf "$tree/.config" || true)
[[ -z $lost ]] || die "these options did not stick:" $'\n'"$lost"
