#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# run.sh key|run
# What action.yml calls. `key` names the image of this source with PACKAGES. `run` makes that
# image in FOLDER, by way of AS_ROOT, unless it is there, and runs SCRIPT in it with OPTIONS.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/../virtme-config/lib.sh"

packages=$(xargs <<<"${PACKAGES-}")
key=$(cd "$CHECKOUT" && find Kbuild Cargo.* drivers include-shim selftests/guest/lib{,.sh} virtme-config -type f |
	LC_ALL=C sort | xargs sha256sum | digest - <(echo "$packages"))

case ${1-} in
key) echo "$key" ;;
run)
	image=$(realpath -m "${FOLDER:?}/$key.img")
	mkdir -p "$FOLDER"
	[[ -f $image ]] || ${AS_ROOT-} make -C "$CHECKOUT" image IMAGE="$image" PACKAGES="$packages"
	mapfile -t options < <(tr -d '\r' <<<"${OPTIONS-}" | xargs --no-run-if-empty printf '%s\n')
	exec bash "$image" "${options[@]}" bash -eo pipefail -c "${SCRIPT//$'\r'/}"
	;;
*) die "the argument is 'key' or 'run', not '${1-}'" ;;
esac
