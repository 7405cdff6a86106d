#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# ci.sh [OPTION...] COMMAND...
# Runs another project's tests in a guest, and exits as they do: see Documentation/ci.md.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=virtme-config/settings.sh
source "$CHECKOUT/virtme-config/settings.sh"

PACKAGES='' BUILD=''
read_options 'packages build' "$@"

enter=("$CHECKOUT/virtme-config/enter.sh" --packages "$PACKAGES")
settings=("KERNEL=${KERNEL:=stock}" "TIMEOUT=$TIMEOUT" "PROVIDER=$PROVIDER" "CPUS=$CPUS" "MEMORY=$MEMORY"
	"COUNTED=${COUNTED-}" "NICS=${NICS-}")
# Where a compiler finds roxidedv.h and -lroxide, and a program that the build runs finds the library.
provider=(CPATH=/roxide/drivers/provider/include {LD_,}LIBRARY_PATH=/roxide/build/provider)

# Without the packages, which could change the compilers that the cache was made with.
"$CHECKOUT/virtme-config/enter.sh" virtme-config/modules.sh "$KERNEL"
[[ -z $BUILD ]] || "${enter[@]}" --work "$DIR" env -C /mnt/share "${provider[@]}" bash -ec "$BUILD"
exec "${enter[@]}" --share "$DIR" ${RESULTS:+--results "$RESULTS"} env "${settings[@]}" virtme-config/vm.sh \
	/roxide/virtme-config/ci-guest.sh "$HOSTS" "$DRIVER" "$MTU" "${COMMAND[@]}"
