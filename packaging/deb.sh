#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# deb.sh PROVIDER-BUILD OUT
# Makes roxide-dkms and roxide-provider in OUT, for this machine's libibverbs. For another
# architecture's, run it under dpkg-architecture with CROSS_COMPILE set.

# shellcheck source=packaging/lib.sh
source "$(dirname "$0")/lib.sh"

command -v dpkg-shlibdeps >/dev/null || die "making packages needs dpkg-dev; on other systems, use 'make install'"

PROVIDER=$1 OUT=$2
VERSION=$(sed -n 's/^version = "\(.*\)"/\1/p' "$CHECKOUT/Cargo.toml")
MAINTAINER="${DEBFULLNAME:-roxide} <${DEBEMAIL:-root@localhost}>"
LIBDIR=/usr/lib/$(dpkg-architecture --query DEB_HOST_MULTIARCH)
RXE=$LIBDIR/libibverbs/librxe-rdmav$(provider_abi "$PROVIDER").so
# What Kbuild reads, and the scripts that run it.
MODULE_SOURCE=(Kbuild include-shim drivers virtme-config/lib.sh
	packaging/{build-module,check-tree,disable-links,dkms-build,rust-metadata}.sh)

SCRATCH=$(mktemp -d)
trap 'rm -rf "$SCRATCH"' EXIT

# expand FILE [NAME=VALUE...]: prints FILE with each @NAME@ replaced.
expand() {
	local text setting

	text=$(<"$1")
	for setting in "VERSION=$VERSION" "SERIES=$OLDEST_SERIES" "${@:2}"; do
		text=${text//"@${setting%%=*}@"/"${setting#*=}"}
	done
	echo "$text"
}

# pack NAME [NAME=VALUE...]: makes a package of DESTDIR and debian/NAME.
pack() {
	local name=$1 size file
	shift

	put "$CHECKOUT/LICENSE" "/usr/share/doc/$name/copyright"
	size=$(du -sk --apparent-size "$DESTDIR" | cut -f1)
	mkdir "$DESTDIR/DEBIAN"
	(cd "$DESTDIR" && find usr -type f -exec md5sum {} + >DEBIAN/md5sums)
	for file in "$CHECKOUT/packaging/debian/$name"/*; do
		expand "$file" "MAINTAINER=$MAINTAINER" "SIZE=$size" "$@" >"$DESTDIR/DEBIAN/${file##*/}"
		[[ ! -x $file ]] || chmod +x "$DESTDIR/DEBIAN/${file##*/}"
	done
	sed -i '/^#/d' "$DESTDIR/DEBIAN/control"
	dpkg-deb --root-owner-group --build "$DESTDIR" "$OUT"
}

module_package() {
	local DESTDIR=$SCRATCH/dkms source=/usr/src/roxide-$VERSION

	mkdir -p "$DESTDIR$source"
	tar -C "$CHECKOUT" --mode=u=rwX,go=rX --exclude=drivers/{provider,pingpong,loop} -c "${MODULE_SOURCE[@]}" | tar -C "$DESTDIR$source" -x
	expand "$CHECKOUT/packaging/dkms.conf" >"$DESTDIR$source/dkms.conf"
	put_unit /usr
	pack roxide-dkms "SOURCES=$(printf 'linux-source-%s | ' "${TESTED_SERIES[@]}")linux-source"
}

# Of two providers for a device, the first to register wins, and only rxe's
# configuration file could order them. That is another package's to edit, so
# rxe's library is diverted instead, for an empty one that needs both.
put_loader() {
	local empty=("${CROSS_COMPILE-}gcc" -shared -nostdlib -x c /dev/null -x none)

	"${empty[@]}" -o "$SCRATCH/rxe.so" -Wl,-soname,"$RXE.distrib"
	# The library that is needed last is initialised first.
	"${empty[@]}" -o "$SCRATCH/loader.so" -Wl,--no-as-needed "$SCRATCH/rxe.so" "$PROVIDER/libroxide.so.1"
	put "$SCRATCH/loader.so" "$RXE"
}

# The private ABI's structures can change with each release of rdma-core.
provider_depends() {
	local version

	version=$(libibverbs_version)
	version=${version%-*}
	mkdir "$SCRATCH/debian"
	: >"$SCRATCH/debian/control"
	env -C "$SCRATCH" dpkg-shlibdeps -O -xlibibverbs1 "$DESTDIR"{"$LIBDIR/libroxide.so.1",/usr/bin/roxide-run} 2>"$SCRATCH/errors" |
		sed -n 's/^shlibs:Depends=\(.*\)/\1, /p' | tr -d '\n' || die "$(<"$SCRATCH/errors")"
	echo "libibverbs1 (>= $version), libibverbs1 (<< $((${version%%.*} + 1))~), ibverbs-providers (>= $version)"
}

provider_package() {
	local DESTDIR=$SCRATCH/provider depends

	mkdir "$DESTDIR"
	put_provider "$PROVIDER" /usr "$LIBDIR"
	put_loader
	depends=$(provider_depends)
	pack roxide-provider "ARCHITECTURE=$(dpkg-architecture --query DEB_HOST_ARCH)" "DEPENDS=$depends" "RXE=$RXE"
}

mkdir -p "$OUT"
rm -f "$OUT"/roxide-*.deb
module_package
provider_package
