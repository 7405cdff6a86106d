#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# provider-abi.sh RELEASE...
# Builds the provider against the libibverbs of each release. Runs inside the root, with cmake.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/../../virtme-config/lib.sh"
cd "$CHECKOUT"

for release; do
	source=$CACHE/rdma-core-$release output=build/abis/$release
	virtme-config/rdma-core.sh "$release"
	cmake -S "$source" -B "$source/library" -G Ninja -DCMAKE_BUILD_TYPE=None -DNO_{MAN_PAGES,PYVERBS}=1 >/dev/null
	ninja --quiet -C "$source/library" ibverbs
	CARGO_TARGET_DIR=$CHECKOUT/build/abis/cargo RUSTFLAGS=-Dwarnings LIBRARY_PATH=$source/library/lib \
		drivers/provider/build.sh "$source" "$output"
	library=$(readlink "$output/libroxide.so.1")
	abi=${library//[^0-9]/}
	[[ $(nm --dynamic "$output/$library") == *"ibv_cmd_get_context@IBVERBS_PRIVATE_$abi"* ]] ||
		die "$library was not linked to rdma-core $release"
	echo "rdma-core $release: $library"
done
