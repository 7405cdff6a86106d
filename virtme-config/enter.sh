#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# enter.sh [--share DIR] COMMAND...
# Runs COMMAND in the Debian 13 root, which it makes first if need be. There the
# checkout is /roxide, the cache is /cache and DIR is /mnt/share, read-only.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/lib.sh"

ROOT=$CACHE/root

# The mounts exist only in a private namespace, so none can outlive the command.
in_root() {
	unshare --mount "$CHECKOUT/virtme-config/chroot.sh" "$ROOT" "$CHECKOUT" "$CACHE" "$share" "$@"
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

share=
if [[ ${1-} == --share ]]; then
	share=$2
	shift 2
fi

[[ $(uname -m) == x86_64 ]] || die "the test bed runs on x86-64 only"
((EUID == 0)) || die "the test bed uses chroot and mounts, so run this as root (sudo make ...)"

step root trixie "making a Debian 13 root (about 1 minute)" bootstrap
step packages "$(digest "$CHECKOUT"/virtme-config/{packages,requirements.txt,install.sh})" \
	"installing the toolchain and guest tools (about 3 minutes)" \
	in_root virtme-config/install.sh
in_root "$@"
