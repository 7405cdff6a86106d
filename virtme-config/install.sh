#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Installs the packages, Debian's kernel and its source. Runs inside the root.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/lib.sh"

export DEBIAN_FRONTEND=noninteractive

# Backports and sources come from whichever mirror made the root.
read -r _ mirror _ </etc/apt/sources.list
cat >/etc/apt/sources.list.d/extra.list <<EOT
deb $mirror trixie-backports main
deb-src $mirror trixie main
EOT
printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d # start no service
chmod +x /usr/sbin/policy-rc.d
echo force-unsafe-io >/etc/dpkg/dpkg.cfg.d/unsafe-io

dpkg --configure -a || true # an interrupted run; --fix-broken does the rest
apt-get update
apt-get install -y --fix-broken --no-install-recommends
grep -v '^#' "$CHECKOUT/virtme-config/packages" | xargs apt-get install -y --no-install-recommends

# The series is pinned; the point release is the one whose source is on offer.
source_version=$(apt-cache show "linux-source-$KERNEL_SERIES" | sed -n 's/^Version: //p' | sort -V | tail -n 1)
[[ $source_version ]] || die "trixie-backports has no Linux $KERNEL_SERIES"
abi=${source_version%%-*}+deb13
apt-get install -y --no-install-recommends "linux-source-$KERNEL_SERIES=$source_version" \
	linux-{base,binary-unsigned,modules,headers}-"$abi-amd64=$source_version" \
	{"linux-headers-$abi-common","linux-kbuild-$abi"}"=$source_version"
depmod "$abi-amd64"
echo "$abi-amd64" >/etc/stock-kernel
apt-get clean

python3 -m venv /opt/linters
/opt/linters/bin/pip install -r "$CHECKOUT/virtme-config/requirements.txt"
ln -sf /opt/linters/bin/ruff /usr/local/bin/ruff

# virtme-ng ends the guest with this command.
[[ -e /usr/sbin/poweroff ]] || ln -s /usr/bin/busybox /usr/sbin/poweroff
