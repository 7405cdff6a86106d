# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Checks the settings that choose a guest, and leaves each empty if it has its default.

# The release of rdma-core in Debian 13.
STOCK_RDMA_CORE=56

SERIES=$(clean "${SERIES-}")
GUEST_ARCH=$(clean "${GUEST_ARCH-}")
GUEST_RDMA_CORE=$(clean "${GUEST_RDMA_CORE-}")
export SERIES GUEST_ARCH GUEST_RDMA_CORE

if [[ $SERIES ]] && ! { [[ $SERIES =~ ^[0-9]+\.[0-9]+$ ]] && is_recent_enough "$SERIES"; }; then
	die "SERIES is a series of Linux from $OLDEST_SERIES on, such as ${TESTED_SERIES[0]}, not '$SERIES'"
fi

case $GUEST_ARCH in
'' | x86_64 | x86-64 | amd64) GUEST_ARCH='' ;;
arm64 | aarch64) GUEST_ARCH=arm64 ;;
*) die "GUEST_ARCH is 'x86_64' or 'arm64', not '$GUEST_ARCH'" ;;
esac

if [[ $GUEST_RDMA_CORE ]]; then
	if ! [[ $GUEST_RDMA_CORE =~ ^v?([1-9][0-9]{1,2})(\.0)?$ ]] || ((BASH_REMATCH[1] < STOCK_RDMA_CORE)); then
		die "GUEST_RDMA_CORE is a release from $STOCK_RDMA_CORE on, such as 65, not '$GUEST_RDMA_CORE'"
	fi
	GUEST_RDMA_CORE=${BASH_REMATCH[1]}
	((GUEST_RDMA_CORE != STOCK_RDMA_CORE)) || GUEST_RDMA_CORE=''
fi
[[ ! $GUEST_ARCH || ! $GUEST_RDMA_CORE ]] || die "an arm64 guest has only rdma-core $STOCK_RDMA_CORE"
