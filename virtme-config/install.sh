#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Installs the packages, Debian's kernel and its source. Runs inside the root.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=virtme-config/archive.sh
source "$CHECKOUT/virtme-config/archive.sh"

export DEBIAN_FRONTEND=noninteractive

# Backports and sources come from whichever mirror made the root.
cat >/etc/apt/sources.list.d/extra.list <<EOT
deb $MIRROR trixie-backports main
deb-src $MIRROR trixie main
EOT
printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d # start no service
chmod +x /usr/sbin/policy-rc.d
echo force-unsafe-io >/etc/dpkg/dpkg.cfg.d/unsafe-io

dpkg --configure -a || true # an interrupted run; --fix-broken does the rest
apt-get update
apt-get install -y --fix-broken --no-install-recommends
grep -v '^#' "$CHECKOUT/virtme-config/packages" | xargs apt-get install -y --no-install-recommends

series=$(default_series)
version=$(source_version "$series")
release=$(debian_release "$version" amd64)
kernel_packages "$version" amd64 | xargs apt-get install -y --no-install-recommends "linux-source-$series=$version"
depmod "$release"
echo "$release" >/etc/stock-kernel
apt-get clean

python3 -m venv /opt/linters
/opt/linters/bin/pip install -r "$CHECKOUT/virtme-config/requirements.txt"
ln -sf /opt/linters/bin/ruff /usr/local/bin/ruff

# virtme-ng ends the guest with this command.
[[ -e /usr/sbin/poweroff ]] || ln -s /usr/bin/busybox /usr/sbin/poweroff
