#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Builds the modules and the provider with whatever rustc is installed, for a kernel that is
# only prepared. Runs inside the root.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/../../virtme-config/lib.sh"
cd "$CHECKOUT"

TREE=$CACHE/newest-rust
OUTPUT=$CHECKOUT/build/newest-rust

rustc --version
virtme-config/source.sh
virtme-config/configure.sh "$CACHE/linux" "$TREE" 'guest x86_64' -s
make -s -j"$(nproc)" -C "$TREE" modules_prepare
mkdir -p "$OUTPUT"
# Such a kernel has no symbols to link to.
make -s -j"$(nproc)" -C "$TREE" M="$CHECKOUT" MO="$OUTPUT" TEST_MODULES=1 KRUSTFLAGS=-Dwarnings \
	{roxide,rdma_pingpong,rdma_loop,stamping_nic}.o
packaging/rdma-core-source.sh "$CACHE/rdma-core"
RUSTFLAGS=-Dwarnings drivers/provider/build.sh "$CACHE/rdma-core" "$OUTPUT/provider"
