# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Test cases, their assertions and their KTAP output.

# shellcheck source=/dev/null
source "${KSELFTEST:-/cache/linux/tools/testing/selftests/kselftest}/ktap_helpers.sh"

# report_skip NAME REASON
report_skip() {
	ktap_test_skip "$1 # SKIP $2" >"$SCRATCH/line"
	# The kernel's helper has no place for a reason, and adds a bare directive.
	local line
	read -r line <"$SCRATCH/line"
	echo "${line% \# SKIP}"
}

# skip REASON: ends the current check as skipped.
skip() {
	echo "$*" >"$SCRATCH/skipped"
	exit 0
}

# check NAME COMMAND...: one test case, which passes if COMMAND does within
# CHECK_TIMEOUT seconds. COMMAND runs in a subshell, and its output is shown
# only if it fails. ONLY=regex leaves out the cases whose names do not match.
check() {
	local name=$1 output=$SCRATCH/output CLEANUPS=$SCRATCH/check-cleanups STATUS failed
	# shellcheck disable=SC2034 # read by `lacks`
	local IN_CHECK=1
	shift

	[[ $name =~ ${ONLY:-.} ]] || return 0
	: >"$SCRATCH/skipped"
	within "${CHECK_TIMEOUT:-300}" "$@" &>"$output"
	failed=$STATUS
	if [[ -s $CLEANUPS ]]; then
		within 60 run_deferred &>>"$output"
		failed=$((failed || STATUS))
	fi

	if ((failed)); then
		tail -n 60 "$output" | awk '{ print "# " $0 }'
		ktap_test_fail "$name"
	elif [[ -s $SCRATCH/skipped ]]; then
		report_skip "$name" "$(<"$SCRATCH/skipped")"
	else
		ktap_test_pass "$name"
	fi
}

# equal ACTUAL EXPECTED
equal() {
	[[ $1 == "$2" ]] || fail "expected '$2', got '$1'"
}

# at_least ACTUAL MINIMUM
at_least() {
	[[ $1 =~ ^[0-9]+$ && $1 -ge $2 ]] || fail "expected at least $2, got '$1'"
}

# prints REGEX COMMAND...: COMMAND succeeds and its output matches.
prints() {
	local pattern=$1 text
	shift

	text=$("$@" 2>&1) || fail "$* failed: $text"
	[[ $text =~ $pattern ]] || fail "$* did not print '$pattern': $text"
}

# refused REGEX COMMAND...: COMMAND fails and its output matches.
refused() {
	local pattern=$1 text
	shift

	! text=$("$@" 2>&1) || fail "$* succeeded: $text"
	[[ $text =~ $pattern ]] || fail "$* failed without '$pattern': $text"
}

# silent COMMAND...: COMMAND succeeds and prints nothing.
silent() {
	local text

	text=$("$@")
	equal "$text" ""
}

# not COMMAND...: unlike `!`, this ends a check and can be an argument. A command
# that cannot be run has shown nothing, so that is a failure.
not() {
	local status=0

	"$@" || status=$?
	((status != 126 && status != 127)) || fail "cannot run: $*"
	((status))
}
