# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What install.sh and deb.sh share. Both write under DESTDIR.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/../virtme-config/lib.sh"

umask 022

# created PATH: notes something that uninstalling must remove.
created() {
	echo "$1" >>"${MANIFEST:-/dev/null}"
}

# make_folder PATH
make_folder() {
	[[ ! -d $DESTDIR$1/ ]] || return 0
	make_folder "${1%/*}"
	mkdir "$DESTDIR$1"
	created "$1"
}

# put FILE PATH
put() {
	make_folder "${2%/*}"
	install -m 644 "$1" "$DESTDIR$2"
	created "$2"
}

# put_link TARGET PATH
put_link() {
	make_folder "${2%/*}"
	ln -sfn "$1" "$DESTDIR$2"
	created "$2"
}

# provider_abi BUILD: the version of libibverbs' private ABI that the provider has.
provider_abi() {
	local file

	file=$(realpath "$1/libroxide.so.1")
	file=${file##*-rdmav}
	echo "${file%.so}"
}

# put_provider BUILD PREFIX LIBDIR
put_provider() {
	local abi

	abi=$(provider_abi "$1")
	put "$1/libroxide.so.1" "$3/libroxide.so.1"
	"${CROSS_COMPILE-}strip" --strip-unneeded "$DESTDIR$3/libroxide.so.1"
	put_link libroxide.so.1 "$3/libroxide.so"
	put_link ../libroxide.so.1 "$3/libibverbs/libroxide-rdmav$abi.so"
	put "$CHECKOUT/drivers/provider/include/infiniband/roxidedv.h" "$2/include/infiniband/roxidedv.h"
	put "$1/bin/roxide-run" "$2/bin/roxide-run"
	chmod 755 "$DESTDIR$2/bin/roxide-run"
}

# put_unit PREFIX
put_unit() {
	put "$CHECKOUT/packaging/roxide-link@.service" "$1/lib/systemd/system/roxide-link@.service"
}
