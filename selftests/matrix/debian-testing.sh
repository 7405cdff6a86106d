#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Follows Documentation/install.md on Debian testing, with its kernel, compilers and rdma-core,
# and boots the result. Runs inside the root, with mmdebstrap.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/../../virtme-config/lib.sh"
# shellcheck source=virtme-config/archive.sh
source "$CHECKOUT/virtme-config/archive.sh"
# shellcheck source=virtme-config/qemu.sh
source "$CHECKOUT/virtme-config/qemu.sh"

ROOT=$CACHE/debian-testing
WORK=$CHECKOUT/build/debian-testing
TIMEOUT=900

inside() {
	unshare --mount "$CHECKOUT/virtme-config/chroot.sh" "$ROOT" "$WORK" "$CACHE" env DEBIAN_FRONTEND=noninteractive "$@"
}

rm -rf --one-file-system "$ROOT" "$WORK"
mkdir -p "$WORK"
tar -C "$CHECKOUT" --exclude=./{.git,build,target} -c . | tar -C "$WORK" -x
# The root is thrown away, so a mirror that lags will do.
mmdebstrap --mode=root --variant=apt --skip=setup/mknod --dpkgopt=force-unsafe-io --include=ca-certificates \
	testing "$ROOT" {deb,deb-src}" [check-valid-until=no] $MIRROR testing main"
inside apt-get update
release=$(inside apt-cache depends linux-headers-amd64 | sed -n 's/.*Depends: linux-headers-//p')
inside apt-get install -y --no-install-recommends make dpkg-dev cargo bindgen python3 libibverbs-dev \
	linux-{headers,binary,modules}-"$release" "linux-source-$(series_of "$release")" \
	busybox-static ibverbs-utils mount rdmacm-utils
inside make deb
inside sh -c 'apt-get install -y --no-install-recommends ./build/deb/roxide-*.deb'
inside sh -c 'rustc --version; bindgen --version; dpkg-query --show libibverbs1'

cat >"$ROOT/try.sh" <<'EOT'
set -ex
uname -r
modprobe -a rdma_ucm dummy
ip link add eth9 up type dummy
ip address add 192.0.2.1/24 dev eth9
rdma link add rox0 type roxide netdev eth9
ibv_devinfo -v | grep 'timestamp_mask.*0xf'
rping -s -C 3 -a 192.0.2.1 &
until rping -c -C 3 -V -a 192.0.2.1; do sleep 1; done
EOT
ln -s /usr/bin/busybox "$ROOT/usr/sbin/poweroff"
# No udev names the script's ports.
cat >"$ROOT/usr/sbin/udevd" <<'EOT'
#!/bin/sh
mkdir /dev/virtio-ports
for port in /sys/class/virtio-ports/*; do ln -s "../${port##*/}" "/dev/virtio-ports/$(cat "$port/name")"; done
EOT
chmod +x "$ROOT/usr/sbin/udevd"
status=0
timeout "$TIMEOUT" virtme-run --root "$ROOT" --kimg "$ROOT/usr/lib/modules/$release/vmlinuz" --mods use --force-9p \
	--memory 2G --disable-kvm --kopt loglevel=7 --kopt earlycon=uart8250,io,0x2f8 --kopt keep_bootcon \
	--script-sh 'bash /try.sh' --qemu-opts "${EMULATION[@]}" -serial "file:$WORK/kernel.log" </dev/null 2>&1 | cat || status=$?
judge "$status" "$WORK/kernel.log" build/debian-testing/kernel.log
rm -rf --one-file-system "$ROOT"
