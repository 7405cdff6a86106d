# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Waiting, time limits and cleanup. Under emulation a program takes long to
# start, so these use the shell's builtins where they can.

SCRATCH=$(mktemp -d)
CLEANUPS=$SCRATCH/cleanups

# Nothing ever arrives here, so reading it is a way to sleep.
exec {SILENCE}<> <(:)

fail() {
	echo "$*" >&2
	exit 1
}

# nap SECONDS
nap() {
	read -rt "$1" -u "$SILENCE" || true
}

# eventually COMMAND...: waits up to PATIENCE seconds for COMMAND to succeed.
eventually() {
	local deadline=$((SECONDS + ${PATIENCE:-30}))

	until "$@"; do
		((SECONDS < deadline)) || fail "gave up waiting for: $*"
		nap 0.1
	done
}

# job_reaches JOB CONDITION...: waits for CONDITION for as long as JOB runs. No deadline
# suits both an idle host and a busy one, so the only limit is that of the whole check.
job_reaches() {
	local job=$1 tenths=1
	shift

	until "$@"; do
		kill -0 "$job" 2>/dev/null || { echo "the job ended before: $*" >&2 && return 1; }
		# Each look may start programs, which takes time from the job.
		nap "0.$tenths"
		((tenths == 9 || ++tenths))
	done
}

# within SECONDS COMMAND...: runs a program or function, then ends whatever it
# left running. Sets STATUS: called as a condition, it would turn errexit off.
within() {
	local limit=$1 job watchdog
	shift

	set -m
	(
		set +m
		trap 'echo "status $? from: $BASH_COMMAND" >&2' ERR
		"$@"
	) </dev/null &
	job=$!
	set +m
	(
		nap "$limit"
		echo "timed out after $limit s" >&2
		kill -KILL -- "-$job"
	) &
	watchdog=$!
	STATUS=0
	# shellcheck disable=SC2034 # the caller reads it
	wait "$job" 2>/dev/null || STATUS=$?
	kill -KILL -- "$watchdog" "-$job" 2>/dev/null || true
	wait "$watchdog" 2>/dev/null || true
}

# defer COMMAND...: runs COMMAND when the current check, or else the script,
# ends. The last deferred runs first.
defer() {
	echo "${*@Q}" >>"$CLEANUPS"
}

# A test may have removed the thing itself, so a cleanup is allowed to fail.
run_deferred() {
	local commands i

	[[ -s $CLEANUPS ]] || return 0
	mapfile -t commands <"$CLEANUPS"
	: >"$CLEANUPS"
	for ((i = ${#commands[@]} - 1; i >= 0; i--)); do
		eval "${commands[i]}" &>/dev/null || true
	done
}

trap 'run_deferred; rm -rf "$SCRATCH"' EXIT
