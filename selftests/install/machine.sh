# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# A machine to install on: a throwaway overlay of the root. Commands run in it natively,
# since compiling in an emulated guest would take hours, and a guest boots from it.

MACHINE=$SCRATCH/machine/root
# What the machine has in place of the checkout and, when it boots, of the cache.
HARNESS=$SCRATCH/harness
BOOT_CACHE=$SCRATCH/cache

make_harness() {
	mkdir -p "$HARNESS" "$BOOT_CACHE"
	cp -r --parents virtme-config selftests/{guest/lib,guest/lib.sh,install} "$HARNESS"
	env -C "$CACHE" cp --parents stamps/stock linux/tools/testing/selftests/kselftest/ktap_helpers.sh "$BOOT_CACHE"
}

new_machine() {
	if [[ -d $MACHINE ]]; then
		umount --recursive "$SCRATCH/machine"
	else
		make_harness
		mkdir "$SCRATCH/machine"
		defer umount --recursive "$SCRATCH/machine"
	fi
	rm -f "$BOOT_CACHE"/stamps/index-*
	mount_overlay / "$SCRATCH/machine"
	# The test bed's own modules, and its link to the debug kernel in the cache.
	find "$MACHINE/usr/lib/modules" -maxdepth 1 -type l -delete
	rm -rf "$MACHINE/usr/lib/modules/$RELEASE"/{extra,updates}
}

# inside COMMAND...
inside() {
	unshare --mount virtme-config/chroot.sh "$MACHINE" "$HARNESS" "$CACHE" "$@"
}

# Lists the machine's files, less the records that the system's own tools keep.
inventory() {
	local records='^(tmp|var/log|var/lib/(dpkg|apt)|var/cache/(apt|ldconfig))/|^etc/ld\.so\.cache '
	records+='|^usr/lib/modules/[^/]*/(modules\.[a-z.]*|extra) |^var/lib/dkms/mok\.(key|pub) '

	find "$MACHINE" \( -type d -printf '%P/\n' \) -o -printf '%P %s %l\n' | grep -vE "$records" | sort
}

take_inventory() {
	inside true
	inventory >"$SCRATCH/inventory"
}

nothing_is_left() {
	inventory | diff "$SCRATCH/inventory" -
	refused 'not found' inside modprobe --set-version "$RELEASE" --show-depends rdma-link-roxide
	inside ldconfig -p >"$SCRATCH/libraries"
	silent sed -n /roxide/p "$SCRATCH/libraries"
}

# indexed PATH: the module that a new link asks for is that one, in the kernel's folder.
indexed() {
	prints "/$1" inside modprobe --set-version "$RELEASE" --show-depends rdma-link-roxide
}

# Boots the machine, in which guest.sh tries what is installed.
boot() {
	inside systemctl enable roxide-link@kept0.service
	boot_with /roxide/selftests/install/guest.sh
}

# boot_with SCRIPT [ARGUMENT...]: leaves the output in $SCRATCH/guest.
boot_with() {
	unshare --mount virtme-config/chroot.sh "$MACHINE" "$HARNESS" "$BOOT_CACHE" \
		virtme-config/vm.sh "$@" 2>&1 | tee "$SCRATCH/guest"
}

# check_guest NAME
check_guest() {
	check "$1" boot
	[[ ! -f $SCRATCH/guest ]] || sed -nE 's/^(not )?ok /#   &/p' "$SCRATCH/guest"
	rm -f "$SCRATCH/guest"
}
