#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# programs.sh [MAKE-TARGET]
# Builds the guest's test programs and examples, after the provider. Runs inside the root.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/lib.sh"

"$CHECKOUT/virtme-config/source.sh"
make -s -j"$(nproc)" -C "$CHECKOUT/selftests" ${GUEST_ARCH:+CROSS_COMPILE=aarch64-linux-gnu-} "$@" >/dev/null
