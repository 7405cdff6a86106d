#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# bindings.sh RDMA_CORE FILE
# Writes to FILE the Rust bindings to libibverbs' interface for providers, which
# only rdma-core's source has, and prints that interface's version.

set -euo pipefail

source=$(realpath "$1")
file=$2

version=$(sed -nE 's/^set\(IBVERBS_PABI_VERSION "([0-9]+)"\)$/\1/p' "$source/CMakeLists.txt" || true)
if [[ -z $version ]]; then
	echo "roxide: $1 does not hold rdma-core's source" >&2
	exit 1
fi

# The headers, arranged as rdma-core's own build would.
include=$(mktemp -d)
trap 'rm -rf "$include"' EXIT
mkdir "$include"/{infiniband,kernel-abi}
ln -s "$source"/{libibverbs/*.h,kernel-headers/rdma/ib_user_ioctl_verbs.h} "$include/infiniband"
ln -s "$source/kernel-headers/rdma" "$source/ccan" "$source/util" "$include"
python3 "$source/buildlib/make_abi_structs.py" "$include"/{rdma,kernel-abi}/ib_user_verbs.h
: >"$include/config.h"

items='ibv_.*|IBV_.*|_?verbs_.*|VERBS_.*|ib_uverbs_(write_cmds|post_send.*)|rdma_driver_id'
items+='|E[A-Z]+|PROT_.*|MAP_SHARED|PTHREAD_PROCESS_PRIVATE|pthread_spin_.*|__errno_location'
items+='|abort|[cm]alloc|free|mmap|munmap|write|stderr|fprintf|snprintf'

bindgen "$include/infiniband/driver.h" -o "$include/bindings.rs" --allowlist-item "$items" \
	--use-core --with-derive-default --no-derive-debug --no-doc-comments --no-prepend-enum-name \
	--default-non-copy-union-style manually_drop --formatter prettyplease --rust-target 1.82 \
	--raw-line "pub use self::verbs_register_driver_$version as verbs_register_driver;" \
	-- ${CARGO_BUILD_TARGET:+--target="$CARGO_BUILD_TARGET"} -w \
	-I "$include" -include stdio.h -include stdlib.h -include unistd.h -include sys/mman.h \
	-DIBVERBS_PABI_VERSION="$version" -DVERBS_IOCTL_ONLY=0 -DVERBS_WRITE_ONLY=0

# Cargo goes by the file's age.
cmp -s "$include/bindings.rs" "$file" || cp "$include/bindings.rs" "$file"
echo "$version"
