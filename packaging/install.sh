#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# install.sh module FILE RELEASE | provider BUILD | remove
# `make install` and `make uninstall`, under DESTDIR, PREFIX and LIBDIR.

# shellcheck source=packaging/lib.sh
source "$(dirname "$0")/lib.sh"

# The files and folders that installing made.
RECORD=$PREFIX/share/roxide/installed
DRIVERS=/etc/libibverbs.d
RXE_DRIVER=$DESTDIR$DRIVERS/rxe.driver
SCRATCH=$(mktemp -d)
MANIFEST=$SCRATCH/manifest
trap 'rm -rf "$SCRATCH"' EXIT

# Keeps the record however the installation ends.
start_record() {
	mkdir -p "$DESTDIR/"
	[[ ! -f $DESTDIR$RECORD ]] || cp "$DESTDIR$RECORD" "$MANIFEST"
	make_folder "${RECORD%/*}"
	created "$RECORD"
	trap 'LC_ALL=C sort -u -o "$DESTDIR$RECORD" "$MANIFEST"; rm -rf "$SCRATCH"' EXIT
}

# live COMMAND...: runs COMMAND, unless the files are only being staged.
live() {
	[[ $DESTDIR ]] || "$@"
}

reload_units() {
	[[ ! -d /run/systemd/system ]] || systemctl daemon-reload
}

# install_module FILE RELEASE
install_module() {
	local path=/lib/modules/$2/updates/roxide.ko

	strip --strip-debug -o "$SCRATCH/roxide.ko" "$1"
	put "$SCRATCH/roxide.ko" "$path"
	put_unit "$PREFIX"
	live depmod "$2"
	live reload_units
	echo "roxide: installed $DESTDIR$path"
}

forget_provider() {
	[[ ! -f $RXE_DRIVER ]] || sed -i --follow-symlinks '\|^driver /.*/libroxide$|d' "$RXE_DRIVER"
}

# Of two providers for a device, the first loaded wins. libibverbs loads the last line
# of a file first, but reads its files in no fixed order, so rxe's must name ours too.
install_provider() {
	local line="driver $LIBDIR/libibverbs/libroxide"

	put_provider "$1" "$PREFIX" "$LIBDIR"
	echo "$line" >"$SCRATCH/roxide.driver"
	put "$SCRATCH/roxide.driver" "$DRIVERS/roxide.driver"
	if [[ -f $RXE_DRIVER ]]; then
		forget_provider
		sed -i --follow-symlinks "\$a $line" "$RXE_DRIVER"
	else
		echo "roxide: where $DRIVERS/rxe.driver exists, end it with the line '$line'"
	fi
	live ldconfig
	echo "roxide: installed $DESTDIR$LIBDIR/libroxide.so.1"
}

remove() {
	local paths path

	[[ -f $DESTDIR$RECORD ]] || die "nothing is installed under $DESTDIR$PREFIX"
	mapfile -t paths < <(tac "$DESTDIR$RECORD")
	[[ ${paths[*]} != *roxide-link@* ]] || live "$CHECKOUT/packaging/disable-links.sh"
	[[ ${paths[*]} != *roxide.driver* ]] || forget_provider
	for path in "${paths[@]}"; do
		if [[ -d $DESTDIR$path ]]; then
			rmdir --ignore-fail-on-non-empty "$DESTDIR$path"
		else
			rm -f "$DESTDIR$path"
		fi
		if [[ $path =~ ^/lib/modules/([^/]+)/updates/roxide\.ko$ && -d /lib/modules/${BASH_REMATCH[1]} ]]; then
			live depmod "${BASH_REMATCH[1]}"
		fi
	done
	live ldconfig
	live reload_units
}

for path in "$PREFIX" "$LIBDIR"; do
	[[ $path == /* && $path != *[[:space:]]* ]] || die "PREFIX and LIBDIR are absolute paths without spaces, not '$path'"
done
[[ $DESTDIR ]] || ((EUID == 0)) || die "run this as root, or stage the files with DESTDIR="

case $1 in
module | provider)
	start_record
	"install_$1" "${@:2}"
	;;
remove) remove ;;
esac
