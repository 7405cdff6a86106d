#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# rdma-core.sh RELEASE
# Puts the source of that release in /cache/rdma-core-RELEASE: Debian's, if one of its
# suites has it, or else the tag in RDMA_CORE_GIT. Runs inside the root.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=virtme-config/archive.sh
source "$CHECKOUT/virtme-config/archive.sh"

RELEASE=$1
FOLDER=$CACHE/rdma-core-$RELEASE
: "${RDMA_CORE_GIT:=https://github.com/linux-rdma/rdma-core.git}"

fetch() {
	local version

	rm -rf "$FOLDER"
	# The release is fixed and its signature is checked, so a mirror that lags will do.
	use_archive "$CACHE/apt/rdma-core-$RELEASE" "deb-src [check-valid-until=no] $MIRROR "{trixie,testing,unstable}" main"
	version=$(apt-cache showsrc --only-source rdma-core | sed -n "s/^Version: \($RELEASE\..*\)/\1/p" | sort -V | tail -n 1)
	if [[ $version ]]; then
		"$CHECKOUT/packaging/rdma-core-source.sh" "$FOLDER" "$version"
	else
		git clone --quiet --depth 1 --branch "v$RELEASE.0" "$RDMA_CORE_GIT" "$FOLDER" ||
			die "neither Debian nor $RDMA_CORE_GIT gave rdma-core $RELEASE; RDMA_CORE_GIT can name another clone"
	fi
	rm -rf "$CACHE/apt/rdma-core-$RELEASE"
}

step "rdma-core-$RELEASE" "$RELEASE" "fetching the source of rdma-core $RELEASE" fetch
