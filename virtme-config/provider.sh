#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Builds roxide's provider for the guest, in build/provider. Runs inside the root.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/lib.sh"

SOURCE=$CACHE/rdma-core
OUTPUT=$CHECKOUT/build/provider

fetch() {
	rm -rf "$SOURCE"
	mkdir -p "$SOURCE/download"
	cd "$SOURCE/download"
	apt-get source --tar-only "rdma-core=$version"
	tar -C "$SOURCE" --strip-components=1 -xf rdma-core_*.orig.tar.?z
	rm -r "$SOURCE/download"
}

version=$(dpkg-query --show --showformat '${source:Version}' libibverbs-dev)
step rdma-core "$version" "fetching the source of rdma-core $version" fetch

echo "roxide: building the provider" >&2
CARGO_TARGET_DIR=$CHECKOUT/build/cargo "$CHECKOUT/drivers/provider/build.sh" "$SOURCE" "$OUTPUT"
