#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# build.sh RDMA_CORE OUTPUT
# Builds the provider into the folder OUTPUT, as libroxide-rdmavNN.so and the links
# libroxide.so.1 and libroxide.so. RDMA_CORE is the unpacked source of the installed
# libibverbs. Cargo works in CARGO_TARGET_DIR, or else in OUTPUT/cargo. CARGO_BUILD_TARGET
# names another architecture.

set -euo pipefail

die() {
	echo "roxide: $*" >&2
	exit 1
}

(($# == 2)) || die "usage: $0 RDMA_CORE OUTPUT"
for tool in bindgen cargo python3; do
	command -v "$tool" >/dev/null || die "building the provider needs $tool"
done

here=$(dirname "$0")
mkdir -p "$2"
output=$(realpath "$2")
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$output/cargo}
export RDMA_CORE_BINDINGS=$output/bindings.rs

version=$("$here/bindings.sh" "$1" "$RDMA_CORE_BINDINGS")

# With -z defs, a source that is not the installed library's fails here, not when loaded.
cargo rustc --quiet --locked --manifest-path "$here/Cargo.toml" --lib --profile provider -- \
	-C link-arg=-Wl,-soname,libroxide.so.1,-z,defs,-z,nodelete ||
	die "the provider did not build for version $version of libibverbs' private interface;" \
		"$1 must be the source of the installed libibverbs, and the versions known to work are 34 to 65"

library=libroxide-rdmav$version.so
built=$CARGO_TARGET_DIR/${CARGO_BUILD_TARGET-}/provider/libroxide_provider.so
cmp -s "$built" "$output/$library" || install -m 644 "$built" "$output/$library"
ln -sf "$library" "$output/libroxide.so.1"
ln -sf libroxide.so.1 "$output/libroxide.so"
