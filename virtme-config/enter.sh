#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# enter.sh [--share DIR | --work DIR] [--results DIR] [--packages LIST] COMMAND...
# Runs COMMAND in the Debian 13 root, which it makes first if need be. There the
# checkout is /roxide, the cache is /cache and DIR is /mnt/share, which --share
# makes read-only; that of --results is build/results. The Debian packages in LIST,
# and what GUEST_ARCH and GUEST_RDMA_CORE need, are added for this command alone.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=virtme-config/choice.sh
source "$CHECKOUT/virtme-config/choice.sh"

ROOT=$CACHE/root
PATH+=:/usr/sbin:/sbin

# The mounts exist only in a private namespace, so none can outlive the command.
in_root() {
	unshare --mount "$CHECKOUT/virtme-config/chroot.sh" "${options[@]}" "$ROOT" "$CHECKOUT" "$CACHE" "$@"
}

check_host() {
	local tool

	[[ $(uname -m) == x86_64 ]] || die "the test bed runs on x86-64 only"
	for tool in chroot flock mount tar unshare; do
		command -v "$tool" >/dev/null || die "the test bed needs $tool"
	done
	[[ ! -f $CACHE/stamps/root ]] && ! command -v debootstrap >/dev/null || return 0
	if ((EUID != 0)) || ! command -v apt-get >/dev/null; then
		die "the test bed needs debootstrap and Debian's archive keyring"
	fi
	apt-get update >&2 || true # one broken third-party source must not stop us
	DEBIAN_FRONTEND=noninteractive apt-get install -y debootstrap debian-archive-keyring >&2
}

bootstrap() {
	rm -rf --one-file-system "$ROOT"
	# Told that it is in such a container, debootstrap makes no device nodes.
	container=lxc unshare --mount debootstrap --variant=minbase --include=ca-certificates trixie "$ROOT" \
		"${DEBIAN_MIRROR:-http://deb.debian.org/debian}"
}

# make_layer ARCHIVE: what installing the extras changes in the root.
make_layer() {
	local options=(--save "$1")

	mkdir -p "${1%/*}"
	in_root virtme-config/layer.sh "${packages[@]}"
}

arguments=("$@") options=() packages=()
while [[ ${1-} =~ ^--(share|work|results|packages)$ ]]; do
	(($# > 1)) || die "$1 needs a value"
	if [[ $1 == --packages ]]; then
		mapfile -t packages < <(tr -s '[:space:]' '\n' <<<"${2,,}" | grep . | sort -u)
	else
		options+=("$1" "$2")
	fi
	shift 2
done
for package in "${packages[@]}"; do
	[[ $package =~ ^[a-z0-9] ]] || die "'$package' is not the name of a Debian package"
done

check_host
unshare --mount true 2>/dev/null || exec "$CHECKOUT/virtme-config/userns.sh" "$0" "${arguments[@]}"

step root trixie "making a Debian 13 root (about 2 minutes)" bootstrap
step packages "$(digest "$CHECKOUT"/virtme-config/{packages,requirements.txt,install.sh})" \
	"installing the toolchain and guest tools (about 3 minutes)" \
	in_root virtme-config/install.sh

if [[ $GUEST_ARCH ]]; then
	# That guest has a root of its own, which is where the caller's packages belong.
	export GUEST_PACKAGES=${packages[*]}
	packages=(crossbuild-essential-arm64 lib{ibverbs,rdmacm,std-rust}-dev:arm64 mmdebstrap qemu-system-arm)
fi
extras=("${packages[@]}" ${GUEST_RDMA_CORE:+"rdma-core-$GUEST_RDMA_CORE"})
if ((${#extras[@]})); then
	layer=layer-$(digest - <<<"${extras[*]}")
	archive=$CACHE/layers/$layer.tar
	[[ -f $archive ]] || rm -f "$CACHE/stamps/$layer"
	step "$layer" "$(digest "$ROOT/var/lib/dpkg/status")" "installing ${extras[*]}" make_layer "$archive"
	options+=(--layer "$archive")
fi
programs=$GUEST_ARCH${GUEST_RDMA_CORE:+rdma-core-$GUEST_RDMA_CORE}
[[ -z $programs ]] || options+=(--programs "programs-$programs")
in_root "$@"
