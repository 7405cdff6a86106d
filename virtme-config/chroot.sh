#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# chroot.sh [OPTION...] ROOT CHECKOUT CACHE COMMAND...
# The half of enter.sh that runs in its own mount namespace.
#   --share DIR, --work DIR  as for enter.sh
#   --results DIR            as for enter.sh
#   --programs NAME          has build/NAME hold the guest's programs, in place of build
#   --layer ARCHIVE          sees the root with these changes, and drops any others
#   --save ARCHIVE           leaves the root as it is, and keeps COMMAND's changes there

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/lib.sh"

share='' access='' results='' programs='' layer='' save=''
while [[ $1 == --* ]]; do
	case $1 in
	--share) share=$2 access=ro ;;
	--work) share=$2 access=rw ;;
	--results) results=$2 ;;
	--programs) programs=$2 ;;
	--layer) layer=$2 ;;
	--save) save=$2 ;;
	esac
	shift 2
done
root=$1 checkout=$2 cache=$3
shift 3

mkdir -p "$root"/{roxide,cache,mnt/share}
if [[ $layer$save ]]; then
	overlay=$cache/overlay
	mkdir -p "$overlay"
	mount_overlay "$root" "$overlay" "$layer"
	# The cache's stamps describe the index of modules, so there must be only one.
	[[ $save ]] || mount --bind "$root/usr/lib/modules" "$overlay/root/usr/lib/modules"
	root=$overlay/root
else
	mount --bind "$root" "$root" # unshare works inside only if / is a mount point
fi
for folder in dev proc sys; do
	mount --rbind "/$folder" "$root/$folder"
done
mount --bind "$checkout" "$root/roxide"
mount --bind "$cache" "$root/cache"
[[ -z $share ]] || mount --bind -o "$access" "$share" "$root/mnt/share"

# over_build FOLDER NAME
over_build() {
	mkdir -p "$1" "$checkout/build/$2"
	mount --bind "$1" "$root/roxide/build/$2"
}

[[ -z $results ]] || over_build "$results" results
for folder in ${programs:+examples provider selftests}; do
	over_build "$checkout/build/$programs/$folder" "$folder"
done

# copy_in FILE PATH: by a rename, since other commands may be using the root.
copy_in() {
	cp "$1" "$root$2.$$"
	mv "$root$2.$$" "$root$2"
}

# Downloads inside the root resolve and trust what the host does.
for file in /etc/resolv.conf /etc/pip.conf; do
	[[ ! -f $file ]] || copy_in "$file" "$file"
done
environment=(HOME=/root LANG=C.UTF-8 "TERM=${TERM:-dumb}" ROXIDE_CACHE=/cache
	PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin CARGO_HOME=/cache/cargo)
bundle=${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}
if [[ -f $bundle ]]; then
	copy_in "$bundle" /etc/host-ca.crt
	environment+=({CARGO_HTTP_CAINFO,PIP_CERT,SSL_CERT_FILE}"=/etc/host-ca.crt")
fi
for name in {http,https,no}_proxy {HTTP,HTTPS,NO}_PROXY ROXIDE_{SEED,SCHEDULES} FUZZ_SECONDS \
	SERIES GUEST_{ARCH,PACKAGES,RDMA_CORE} RDMA_CORE_GIT; do
	[[ -z ${!name-} ]] || environment+=("$name=${!name}")
done

command=(chroot "$root" /usr/bin/env -i -C /roxide "${environment[@]}" "$@")
[[ $save ]] || exec "${command[@]}"
"${command[@]}"
tar -C "$overlay/changes" --xattrs --xattrs-include='*' --numeric-owner \
	--exclude=./var/{cache/apt,lib/apt/lists} -cf "$save.new" .
mv "$save.new" "$save"
