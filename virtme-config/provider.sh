#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Builds roxide's provider and its Rust example for the guest, in build/provider.
# Runs inside the root.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/lib.sh"

SOURCE=$CACHE/rdma-core
OUTPUT=$CHECKOUT/build/provider
export CARGO_TARGET_DIR=$CHECKOUT/build/cargo

version=$(dpkg-query --show --showformat '${source:Version}' libibverbs-dev)
step rdma-core "$version" "fetching the source of rdma-core $version" \
	"$CHECKOUT/packaging/rdma-core-source.sh" "$SOURCE"

echo "roxide: building the provider" >&2
cd "$CHECKOUT"
mkdir -p "$OUTPUT"
exec {lock}>"$OUTPUT.lock"
flock "$lock"
drivers/provider/build.sh "$SOURCE" "$OUTPUT"

RDMA_CORE_BINDINGS=$OUTPUT/bindings.rs cargo rustc --quiet --locked --profile provider \
	--package roxide-provider --example loopback -- \
	-C opt-level=0 -L "$OUTPUT" -l roxide -C "link-arg=-Wl,-rpath,\$ORIGIN"
cp -u "$CARGO_TARGET_DIR/provider/examples/loopback" "$OUTPUT"
