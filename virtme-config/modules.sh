#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# modules.sh stock|debug [MAKE-ARGUMENT...]
# Builds the modules for a guest kernel, that kernel first if need be, and the
# provider. Runs inside the root.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/lib.sh"

kernel=$1
shift
"$CHECKOUT/virtme-config/kernel.sh" "$kernel"

mkdir -p "$CHECKOUT/build"
exec {lock}>"$CHECKOUT/build/$kernel.lock"
flock "$lock"

flags=(KDIR="$CACHE/$kernel" BUILD="build/$kernel")
[[ $kernel != stock ]] || flags+=(CC=x86_64-linux-gnu-gcc-14 KERNELRELEASE="$(</etc/stock-kernel)")
echo "roxide: building the module for the $kernel kernel" >&2
make -s -j"$(nproc)" -C "$CHECKOUT" "${flags[@]}" "$@" modules >&2

# A guest reads its modules uncached over 9p, so it gets them without debug information.
mkdir -p "$CHECKOUT/build/$kernel/modules"
for module in "$CHECKOUT/build/$kernel"/*.ko; do
	stripped=$CHECKOUT/build/$kernel/modules/${module##*/}
	[[ $stripped -nt $module ]] || strip --strip-debug -o "$stripped" "$module"
done

"$CHECKOUT/virtme-config/provider.sh"
