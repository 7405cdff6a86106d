#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Whatever ran earlier in this guest leaked no kernel memory.

# shellcheck source=selftests/guest/lib.sh
source "$(dirname "$0")/lib.sh"

# An object is reported once it is five seconds old and two scans have found it
# unreferenced and unchanged.
no_leaks() {
	local leaks

	echo scan >"$KMEMLEAK"
	nap 5
	echo scan >"$KMEMLEAK"
	leaks=$(head -n 50 "$KMEMLEAK")
	[[ -z $leaks ]] || fail "$leaks"
}

begin
[[ -e $KMEMLEAK ]] || skip_suite "this kernel has no kmemleak"
ONLY=. CHECK_TIMEOUT=300 check "kmemleak finds nothing" no_leaks
# Tracking is a third of this kernel's work, and no scan follows.
echo off >"$KMEMLEAK"
finish
