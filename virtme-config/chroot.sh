#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# chroot.sh ROOT CHECKOUT CACHE SHARE COMMAND...
# The half of enter.sh that runs in its own mount namespace.

set -euo pipefail

root=$1 checkout=$2 cache=$3 share=$4
shift 4

mkdir -p "$root"/{roxide,cache,mnt/share}
mount --rbind /dev "$root/dev"
mount --rbind /sys "$root/sys"
mount -t proc proc "$root/proc"
mount --bind "$checkout" "$root/roxide"
mount --bind "$cache" "$root/cache"
[[ -z $share ]] || mount --bind -o ro "$share" "$root/mnt/share"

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
	environment+=({CARGO_HTTP_CAINFO,PIP_CERT}"=/etc/host-ca.crt")
fi
for name in {http,https,no}_proxy {HTTP,HTTPS,NO}_PROXY; do
	[[ -z ${!name-} ]] || environment+=("$name=${!name}")
done

exec chroot "$root" /usr/bin/env -i -C /roxide "${environment[@]}" "$@"
