#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Unpacks the stock kernel's source in /cache/linux, and that of SERIES beside it. Each
# has its Debian version in the file .debian-version. Runs inside the root.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=virtme-config/archive.sh
source "$CHECKOUT/virtme-config/archive.sh"
# shellcheck source=virtme-config/target.sh
source "$CHECKOUT/virtme-config/target.sh"

# unpack FOLDER VERSION: from standard input.
unpack() {
	rm -rf "$1"
	mkdir "$1"
	XZ_OPT=-T0 tar -C "$1" --strip-components=1 --no-same-owner -xJ
	echo "$2" >"$1/.debian-version"
}

unpack_stock() {
	unpack "$CACHE/linux" "$stock_version" <"/usr/src/linux-source-$STOCK_SERIES.tar.xz"
}

fetch_series() {
	local package=linux-source-$SERIES downloads=$CACHE/apt/linux-$SERIES version

	rm -rf "$downloads"
	use_archive "$downloads" "deb [arch=amd64] $MIRROR trixie-backports main"
	version=$(source_version "$SERIES")
	env -C "$downloads" apt-get download "$package=$version"
	dpkg-deb --fsys-tarfile "$downloads"/*.deb | tar -xO "./usr/src/$package.tar.xz" |
		unpack "$CACHE/linux-$SERIES" "$version"
	rm -rf "$downloads"
}

stock_version=$(dpkg-query --show --showformat='${Version}' "linux-source-$STOCK_SERIES")
step source "$stock_version" "unpacking Linux $stock_version (about 1 minute)" unpack_stock
[[ -z $SERIES ]] || step "source-$SERIES" "$SERIES" "fetching Linux $SERIES (about 1 minute)" fetch_series
