#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# modules.sh KERNEL [MAKE-ARGUMENT...]
# Builds the modules for a guest kernel, that kernel first if need be, and the
# provider. Runs inside the root.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=virtme-config/target.sh
source "$CHECKOUT/virtme-config/target.sh"

choose_target "$1"
shift
"$CHECKOUT/virtme-config/kernel.sh" "$KERNEL"

build=$CHECKOUT/build/$TARGET
mkdir -p "$build/modules"
exec {lock}>"$build.lock"
flock "$lock"

# own-kernel.sh has built that one's, with the compiler that the developer uses.
if [[ $TARGET != own ]]; then
	echo "roxide: building the module for the $TARGET kernel" >&2
	make -s -j"$(nproc)" -C "$CHECKOUT" KDIR="$TREE" BUILD="build/$TARGET" "${TOOLS[@]}" \
		KERNELRELEASE="$(target_release)" "$@" modules >&2
fi

# A guest reads its modules uncached over 9p, so it gets them without debug information.
for module in "$build"/*.ko; do
	stripped=$build/modules/${module##*/}
	[[ $stripped -nt $module ]] || "${GUEST_ARCH:+aarch64-linux-gnu-}strip" --strip-debug -o "$stripped" "$module"
done

"$CHECKOUT/virtme-config/provider.sh"
