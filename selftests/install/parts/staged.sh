# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# `make install` and `make uninstall` under DESTDIR, with what the test bed has built.

STAGE=$SCRATCH/stage

# staged TARGET
staged() {
	make --old-file={roxide,provider} KDIR="$CACHE/stock" BUILD=build/stock PROVIDER_BUILD=build/provider \
		DESTDIR="$STAGE" PREFIX=/opt/rdma "$1"
}

install_twice_and_uninstall() {
	local before

	mkdir -p "$STAGE"/{etc/libibverbs.d,opt}
	echo 'driver rxe' >"$STAGE/etc/libibverbs.d/rxe.driver"
	before=$(find "$STAGE" | sort)

	staged install
	staged install
	equal "$(find "$STAGE" -name '*.ko')" "$STAGE/lib/modules/$RELEASE/updates/roxide.ko"
	equal "$(<"$STAGE/etc/libibverbs.d/rxe.driver")" $'driver rxe\ndriver /opt/rdma/lib/libibverbs/libroxide'
	test -f "$STAGE"/opt/rdma/lib/libibverbs/libroxide-rdmav*.so

	staged uninstall
	equal "$(find "$STAGE" | sort)" "$before"
	equal "$(<"$STAGE/etc/libibverbs.d/rxe.driver")" 'driver rxe'
	refused 'nothing is installed' staged uninstall
}

check "make uninstall undoes make install, under DESTDIR and PREFIX" install_twice_and_uninstall
