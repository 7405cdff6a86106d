#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# userns.sh COMMAND...
# Runs COMMAND as root of a new user namespace, which has the ids that Debian's packages use.

# shellcheck source=virtme-config/lib.sh
source "$(dirname "$0")/lib.sh"

IDS=65536

if ! reason=$(unshare --user --map-root-user --mount true 2>&1); then
	die "the test bed needs root or a user namespace, and may not make one ($reason):" \
		"Documentation/testing.md says how to allow that"
fi

if ((EUID == 0)); then
	# Root of a container keeps its ids. Only a process outside the namespace can give it them.
	outside=$(readlink /proc/$$/ns/user)
	(
		while [[ $(readlink /proc/$$/ns/user) == "$outside" ]]; do sleep 0.02; done
		for map in gid_map uid_map; do
			echo "0 0 $IDS" >"/proc/$$/$map" && continue
			kill $$
			die "this container lacks $IDS user and group ids, or the capabilities SETUID, SETGID and SETFCAP"
		done
	) &
	exec unshare --user sh -c 'until grep -q . /proc/self/uid_map; do sleep 0.02; done; exec "$@"' sh "$@"
fi

for tool in newuidmap newgidmap; do
	command -v "$tool" >/dev/null || die "without root the test bed needs $tool: install uidmap or shadow-utils"
done
user=$(id -un)
for file in /etc/sub{u,g}id; do
	count=$(grep -sE -m 1 "^($user|$EUID):" "$file" | cut -d: -f3) || true
	((${count:-0} >= IDS)) || die "without root the test bed needs $IDS subordinate ids for $user in $file:" \
		"sudo usermod --add-subuids 1000000-1065535 --add-subgids 1000000-1065535 $user"
done
[[ $(unshare --help) == *--map-auto* ]] || die "without root the test bed needs unshare from util-linux 2.38 or later"
exec unshare --user --map-auto --map-root-user "$@"
