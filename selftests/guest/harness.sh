#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The suites' own helpers fail when they have shown nothing, and wait for a slow server.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=selftests/guest/lib/relay.sh
source "$GUEST/lib/relay.sh"

# fails REGEX COMMAND...: as `refused`, but with errexit on, as it is in a check.
fails() {
	within 60 "${@:2}" &>"$SCRATCH/failure"
	[[ $STATUS != 0 && $(<"$SCRATCH/failure") =~ $1 ]] || fail "status $STATUS: $(<"$SCRATCH/failure")"
}

# stray_pattern PATTERN...: the last one matches nothing. ONLY must not hide that.
stray_pattern() {
	local pattern=${*: -1}

	ONLY=nothing prints "no case matches '${pattern//\*/.}'.*not ok " verbs label 4 a a "$@"
}

# relayed TEXT STATUS: relays a program that prints TEXT and ends in STATUS.
relayed() {
	ONLY='' relay sh -c "printf '$1\n'; exit $2"
}

# Overwriting the log would lose the lines of other suites, so this looks for another mark.
lost_mark() {
	mark_log
	no_errors_logged
	LOG_MARK+=" that is gone"
	fails "lost its mark" no_errors_logged
	fails "lost its mark" not has_logged anything
}

slow_server() {
	serve init sh -c "sleep 2; touch $SCRATCH/listening; exec sleep 60"
	PATIENCE=0 server_is test -e "$SCRATCH/listening"
}

dead_server() {
	serve init echo "no device"
	server_is false
}

begin
one_host "$DRIVER" a
check "a pattern that matches no case fails" stray_pattern 'rc.send_gathers' 'rc.absent*'
check "so does an exclusion" stray_pattern 'rc.send_gathers' '!rc.absent'
check "so does a pattern whose cases are all excluded" stray_pattern '!rc.*' 'rc.send_gathers'
check "a port whose GID was not found is refused" refused "a GID index" "$PROGRAMS/verbs" rdma_a::a rdma_a::a
check "a program that runs no case fails" prints "not ok .* runs a case" relayed 1..0 0
check "a program that fails after its last case fails" prints "not ok .* status 3" relayed '1..1\nok 1 case' 3
check "a log that has lost its mark is not taken for a clean one" lost_mark
check "a missing program is not taken for a refusal" fails "cannot run" not absent_program
check "a command that fails is not taken for a silent one" fails "status 1" silent false
check "a server may be slow to listen" slow_server
check "a server that dies is not waited for" fails "the server said: no device" dead_server
finish
