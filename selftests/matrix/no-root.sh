#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Uses a copy of the checkout and an empty cache as an ordinary user, and then as root of a
# container. Runs on the host as root, where it makes up that user in a mount namespace.

[[ ${UNSHARED-} ]] || UNSHARED=1 exec unshare --mount "$0" "$@"

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/../../virtme-config/lib.sh"
# shellcheck source=selftests/guest/lib/process.sh
source "$CHECKOUT/selftests/guest/lib/process.sh"

ID=54321
WORK=$(mktemp -d -p /var/tmp)
defer rm -rf --one-file-system "$WORK"

as_user() {
	setpriv --reuid $ID --regid $ID --clear-groups env -u ROXIDE_CACHE -u XDG_CACHE_HOME -C "$WORK/roxide" HOME="$WORK" "$@"
}

# What Docker leaves to root does not include mounting.
in_container() {
	setpriv --bounding-set -all,+chown,+dac_override,+fowner,+fsetid,+kill,+setgid,+setuid,+setfcap,+setpcap,+sys_chroot \
		env -C "$WORK/roxide" ROXIDE_CACHE="$WORK/container" "$@"
}

# says REGEX COMMAND...: it fails with that.
says() {
	local text

	! text=$("${@:2}" 2>&1) || fail "${*:2} succeeded"
	[[ $text =~ $1 ]] || fail "${*:2} failed without '$1': $text"
}

mkdir "$WORK"/{roxide,etc,work}
mount -t overlay -o "lowerdir=/etc,upperdir=$WORK/etc,workdir=$WORK/work" overlay /etc
echo "selftest:x:$ID:$ID::$WORK:/bin/sh" >>/etc/passwd
tar -C "$CHECKOUT" --exclude=./{.git,build,target} -c . | tar -C "$WORK/roxide" -x
chown $ID:$ID "$WORK"
chown -R $ID:$ID "$WORK/roxide"

says 'needs 65536 subordinate ids for selftest' as_user make demo
echo selftest:3000000:65536 | tee /etc/subuid >/etc/subgid
# A process in a chroot may make no user namespace.
mkdir "$WORK/jail"
says 'needs root or a user namespace' unshare --mount sh -ec "mount --rbind / $WORK/jail
	exec chroot --userspec $ID:$ID $WORK/jail env HOME=$WORK make -C $WORK/roxide demo"

as_user make demo
as_user sh -c "echo 'hello && ibv_devinfo' >try.sh"
as_user make vm SCRIPT=try.sh HOSTS=1 PACKAGES=hello
as_user make test TESTS="${*:-}" QUICK=1
strays=$(find "$WORK/roxide" ! -user $ID)
[[ -z $strays ]] || fail "the checkout has files that are not its user's: $strays"

# The same cache, as the user's namespace sees it.
mkdir "$WORK/container"
as_user virtme-config/userns.sh tar -C "$WORK/.cache/roxide" --numeric-owner -c . |
	tar -C "$WORK/container" --numeric-owner -x
as_user virtme-config/userns.sh rm -rf "$WORK/.cache/roxide"
chown -R 0:0 "$WORK/roxide"
chown 0:0 "$WORK"
says 'Operation not permitted' in_container unshare --mount true
in_container make vm SCRIPT=try.sh HOSTS=1 PACKAGES=hello
