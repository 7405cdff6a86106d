#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Builds roxide's provider, its Rust example and roxide-run for the guest, in build/provider.
# Runs inside the root.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/lib.sh"

SOURCE=$CACHE/rdma-core${GUEST_RDMA_CORE:+-$GUEST_RDMA_CORE}
OUTPUT=$CHECKOUT/build/provider
export CARGO_TARGET_DIR=$CHECKOUT/build/cargo

if [[ ${GUEST_RDMA_CORE-} ]]; then
	CARGO_TARGET_DIR=$OUTPUT/cargo
else
	version=$(libibverbs_version)
	step rdma-core "$version" "fetching the source of rdma-core $version" \
		"$CHECKOUT/packaging/rdma-core-source.sh" "$SOURCE"
fi
if [[ ${GUEST_ARCH-} ]]; then
	CARGO_TARGET_DIR=$OUTPUT/cargo
	export CARGO_BUILD_TARGET=aarch64-unknown-linux-gnu CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
fi

echo "roxide: building the provider" >&2
cd "$CHECKOUT"
mkdir -p "$OUTPUT"
exec {lock}>"$OUTPUT.lock"
flock "$lock"
drivers/provider/build.sh "$SOURCE" "$OUTPUT"
tools/roxide-run/build.sh "$OUTPUT/bin"

RDMA_CORE_BINDINGS=$OUTPUT/bindings.rs cargo rustc --quiet --locked --profile provider \
	--package roxide-provider --example loopback -- \
	-C opt-level=0 -L "$OUTPUT" -l roxide -C "link-arg=-Wl,-rpath,\$ORIGIN"
cp -u "$CARGO_TARGET_DIR/${CARGO_BUILD_TARGET-}/provider/examples/loopback" "$OUTPUT"
