# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# `make install` from a fresh clone, with no metadata and no source of rdma-core.

# A repository of the files as they are now, committed or not.
publish() {
	local git=(git --git-dir "$MACHINE/tmp/roxide.git" -c user.name=selftest -c user.email=selftest@localhost)

	git init --quiet --bare "$MACHINE/tmp/roxide.git"
	"${git[@]}" --work-tree . add --all
	"${git[@]}" --work-tree . commit --quiet --message roxide
}

clone() {
	inside git clone --quiet file:///tmp/roxide.git /tmp/roxide
}

install_from_clone() {
	publish
	take_inventory
	clone
	inside env CARGO_HOME=/tmp/cargo make -C /tmp/roxide -j"$(nproc)" install KDIR="/lib/modules/$RELEASE/build"
	indexed updates/roxide.ko
	equal "$(find "$MACHINE/tmp/roxide/build/host" -name '*.ko' -printf '%f\n')" roxide.ko
}

# The tree that the installation made is one, and owes nothing to the test bed's.
build_for_prepared_tree() {
	inside make -C /tmp/roxide -j"$(nproc)" KDIR="/tmp/roxide/build/metadata/$RELEASE"
	equal "$(modinfo --field vermagic "$MACHINE/tmp/roxide/roxide.ko" | cut -d' ' -f1)" "$RELEASE"
}

uninstall_from_clone() {
	clone
	inside make -C /tmp/roxide uninstall
	nothing_is_left
}

new_machine
check "make install works from a fresh clone" install_from_clone
check "make KDIR= builds for a prepared tree outside the cache" build_for_prepared_tree
rm -rf "$MACHINE/tmp/roxide"
check_guest "a guest with that installation and no checkout works"
check "make uninstall leaves nothing" uninstall_from_clone
