# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What Debian's archive has on offer. Sourced inside the root.

# shellcheck disable=SC2034 # used by the scripts that source this file
read -r _ MIRROR _ </etc/apt/sources.list

# use_archive FOLDER LINE...: from here on apt knows only these sources, and keeps its
# lists in FOLDER, so that the root does not change.
use_archive() {
	mkdir -p "$1"/{lists/partial,parts}
	printf '%s\n' "${@:2}" >"$1/sources.list"
	printf '%s "%s";\n' Dir::Etc::SourceList "$1/sources.list" Dir::Etc::SourceParts "$1/parts" \
		Dir::State::Lists "$1/lists" Dir::Cache "$1" APT::Sandbox::User root \
		APT::Architectures:: amd64 APT::Architectures:: arm64 >"$1/apt.conf"
	export APT_CONFIG=$1/apt.conf
	apt-get update --error-on=any
}

# The series whose source is on offer, newest first.
series_on_offer() {
	apt-cache pkgnames linux-source- | sed -nE 's/^linux-source-([0-9]+\.[0-9]+)$/\1/p' | sort -rV
}

# The newest series that has been tested or, once they have all gone, the next after them.
default_series() {
	local offered series

	offered=$(series_on_offer)
	for series in "${TESTED_SERIES[@]}" $(tac <<<"$offered"); do
		if grep -qxF "$series" <<<"$offered" && is_recent_enough "$series"; then
			echo "$series"
			return
		fi
	done
	die "trixie-backports has no source of Linux $OLDEST_SERIES or later;" \
		"set DEBIAN_MIRROR to a snapshot of Debian that has, or see Documentation/porting.md"
}

# source_version SERIES: that of its latest point release.
source_version() {
	series_on_offer | grep -xF "$1" >/dev/null ||
		die "trixie-backports has no source of Linux $1, only of $(series_on_offer | xargs)"
	apt-cache show "linux-source-$1" | sed -n 's/^Version: //p' | sort -V | tail -n 1
}

# debian_release VERSION FLAVOUR: what `uname -r` prints for that kernel.
debian_release() {
	echo "${1%%-*}+deb13-$2"
}

# kernel_packages VERSION FLAVOUR: its image, modules and headers, and the host's build tools.
kernel_packages() {
	local abi=${1%%-*}+deb13 architecture=amd64

	[[ $2 != *arm64* ]] || architecture=arm64
	printf '%s\n' linux-{base,binary-unsigned,modules,headers}-"$abi-$2:$architecture=$1" \
		{"linux-headers-$abi-common","linux-kbuild-$abi"}"=$1"
}

guest_packages() {
	grep -v '^#' "$CHECKOUT/virtme-config/guest-packages" | xargs
}
