#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# build.sh OUTPUT
# Builds OUTPUT/roxide-run. CARGO_TARGET_DIR and CARGO_BUILD_TARGET are as for the provider.

set -euo pipefail

mkdir -p "$1"
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$(realpath "$1")/cargo}
cargo build --quiet --locked --manifest-path "$(dirname "$0")/Cargo.toml" --profile tool
install --compare "$CARGO_TARGET_DIR/${CARGO_BUILD_TARGET-}/tool/roxide-run" "$1"
