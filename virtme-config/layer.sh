#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# layer.sh [PACKAGE...]
# Installs those packages, and rdma-core GUEST_RDMA_CORE in place of Debian's. Runs
# inside an overlay of the root.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/lib.sh"

export DEBIAN_FRONTEND=noninteractive

install_rdma_core() {
	local source=$CACHE/rdma-core-$GUEST_RDMA_CORE

	"$CHECKOUT/virtme-config/rdma-core.sh" "$GUEST_RDMA_CORE"
	# Optimising pyverbs would be most of the build.
	cmake -S "$source" -B "$source/build" -G Ninja -DCMAKE_INSTALL_{PREFIX=/usr,SYSCONFDIR=/etc} \
		-DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS=-w -DNO_MAN_PAGES=1
	ninja -C "$source/build"
	rm -rf /usr/lib/python3/dist-packages/pyverbs /usr/share/doc/rdma-core/tests /usr/lib/*/libibverbs
	ninja -C "$source/build" install
	ldconfig
}

[[ $* != *:arm64* ]] || dpkg --add-architecture arm64
[[ -z ${GUEST_RDMA_CORE-} ]] || set -- "$@" cmake cython3 libudev-dev ninja-build pkgconf python3-dev
apt-get update
apt-get install -y --no-install-recommends --no-remove "$@"
[[ -z ${GUEST_RDMA_CORE-} ]] || install_rdma_core
