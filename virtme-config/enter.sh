#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# enter.sh [--share DIR | --work DIR] [--packages LIST] COMMAND...
# Runs COMMAND in the Debian 13 root, which it makes first if need be. There the
# checkout is /roxide, the cache is /cache and DIR is /mnt/share, which --share
# makes read-only. The Debian packages in LIST are added for this command alone.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/lib.sh"

ROOT=$CACHE/root

# The mounts exist only in a private namespace, so none can outlive the command.
in_root() {
	unshare --mount "$CHECKOUT/virtme-config/chroot.sh" "${options[@]}" "$ROOT" "$CHECKOUT" "$CACHE" "$@"
}

bootstrap() {
	if ! command -v mmdebstrap >/dev/null; then
		command -v apt-get >/dev/null || die "install mmdebstrap and debian-archive-keyring first"
		apt-get update || true # one broken third-party source must not stop us
		DEBIAN_FRONTEND=noninteractive apt-get install -y mmdebstrap debian-archive-keyring
	fi
	rm -rf --one-file-system "$ROOT"
	mmdebstrap --variant=apt --mode=root trixie "$ROOT" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"}
}

# make_layer ARCHIVE: what installing the extra packages changes in the root.
make_layer() {
	local options=(--save "$1")

	mkdir -p "${1%/*}"
	in_root env DEBIAN_FRONTEND=noninteractive sh -ec \
		'apt-get update; apt-get install -y --no-install-recommends --no-remove "$@"' sh "${packages[@]}"
}

options=() packages=()
while [[ ${1-} =~ ^--(share|work|packages)$ ]]; do
	(($# > 1)) || die "$1 needs a value"
	if [[ $1 == --packages ]]; then
		mapfile -t packages < <(tr -s '[:space:]' '\n' <<<"$2" | grep . | sort -u)
	else
		options+=("$1" "$2")
	fi
	shift 2
done
for package in "${packages[@]}"; do
	[[ $package =~ ^[a-z0-9] ]] || die "'$package' is not the name of a Debian package"
done

[[ $(uname -m) == x86_64 ]] || die "the test bed runs on x86-64 only"
((EUID == 0)) || die "the test bed uses chroot and mounts, so run this as root (sudo make ...)"

step root trixie "making a Debian 13 root (about 1 minute)" bootstrap
step packages "$(digest "$CHECKOUT"/virtme-config/{packages,requirements.txt,install.sh})" \
	"installing the toolchain and guest tools (about 3 minutes)" \
	in_root virtme-config/install.sh
if ((${#packages[@]})); then
	layer=layer-$(digest - <<<"${packages[*]}")
	archive=$CACHE/layers/$layer.tar
	[[ -f $archive ]] || rm -f "$CACHE/stamps/$layer"
	step "$layer" "$(digest "$ROOT/var/lib/dpkg/status")" "installing ${packages[*]}" make_layer "$archive"
	options+=(--layer "$archive")
fi
in_root "$@"
