# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Shared by the test bed's scripts, on the host and inside the root, and by packaging/.

set -euo pipefail

# shellcheck disable=SC2034 # used by the scripts that source this file
CHECKOUT=$(cd -P "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
CACHE=${ROXIDE_CACHE:-${XDG_CACHE_HOME:-${HOME-}/.cache}/roxide}
# The series of Linux that have been run, newest first. Later ones are tried.
TESTED_SERIES=(7.3 7.2)
OLDEST_SERIES=${TESTED_SERIES[-1]}

die() {
	echo "roxide: $*" >&2
	exit 1
}

# clean TEXT: a setting in lower case, without the blanks around it.
clean() {
	local text

	read -r text <<<"${1//[$'\r\n']/ }"
	printf '%s\n' "${text,,}"
}

# series_of RELEASE: 7.3 for 7.3.8+deb13-amd64.
series_of() {
	sed -E 's/^([0-9]+\.[0-9]+).*/\1/' <<<"$1"
}

# is_recent_enough SERIES
is_recent_enough() {
	printf '%s\n' "$OLDEST_SERIES" "$1" | sort --version-sort --check=quiet
}

# Debian's version of the installed libibverbs, which is the same for each architecture.
libibverbs_version() {
	dpkg-query --show --showformat='${source:Version}\n' libibverbs-dev 2>/dev/null | grep -m 1 . || true
}

# digest FILE...: a short hash of the files; "-" is standard input.
digest() {
	cat "$@" | sha256sum | cut -c1-16
}

# with_progress TITLE LOG COMMAND...: runs COMMAND with its output in LOG, and
# shows the log's last line twice a minute.
with_progress() {
	local title=$1 log=$2 start=$SECONDS shown=$SECONDS job
	shift 2

	echo "roxide: $title" >&2
	# A process group of its own, so that an interrupt ends all of it.
	set -m
	("$@") </dev/null >"$log" 2>&1 &
	job=$!
	set +m
	trap 'kill -- "-$job" 2>/dev/null; wait "$job"; exit 130' INT TERM HUP
	while kill -0 "$job" 2>/dev/null; do
		sleep 0.2
		if ((SECONDS - shown >= 30)); then
			shown=$SECONDS
			echo "  [$((SECONDS - start)) s] $(tail -n 1 "$log" | cut -c1-100)" >&2
		fi
	done
	trap - INT TERM HUP
	if ! wait "$job"; then
		tail -n 30 "$log" >&2
		[[ $log != "$CACHE"/* ]] || log="${log#"$CACHE"/} in the cache"
		die "this step failed: $title; its log is $log"
	fi
}

# step NAME KEY TITLE COMMAND...: runs COMMAND unless it has already finished
# for this KEY. COMMAND must cope with what an interrupted run left behind.
step() {
	local name=$1 key=$2 title=$3 lock
	local stamp=$CACHE/stamps/$name
	shift 3

	mkdir -p "$CACHE/stamps" "$CACHE/logs"
	exec {lock}>"$stamp.lock"
	if ! flock --wait 2 "$lock"; then
		echo "roxide: waiting for another run to finish: $title" >&2
		flock "$lock"
	fi
	if [[ ! -f $stamp || $(<"$stamp") != "$key" ]]; then
		rm -f "$stamp"
		with_progress "$title" "$CACHE/logs/$name.log" "$@"
		echo "$key" >"$stamp"
	fi
	exec {lock}>&-
}

# mount_overlay LOWER DIR [ARCHIVE]: makes DIR/root a view of LOWER whose changes
# stay in memory, in DIR/changes. They start as ARCHIVE, a copy of earlier ones.
mount_overlay() {
	local options="lowerdir=$1,upperdir=$2/changes,workdir=$2/work"

	# Only the first user namespace, which has every id, may use trusted attributes.
	grep -qw 4294967295 /proc/self/uid_map || options+=,userxattr
	mount -t tmpfs -o mode=755 overlay "$2"
	mkdir "$2"/{changes,work,root}
	[[ -z ${3-} ]] || tar -C "$2/changes" --xattrs --xattrs-include='*' --numeric-owner -xf "$3"
	mount -t overlay -o "$options" overlay "$2/root"
}
