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
	# If an allocation fails inside this insertion, ib_uverbs loses the empty nodes above it.
	leaks=$(awk -v RS='unreferenced object' 'NF && !/radix_tree_insert[^\n]*\n *uapi_/' "$KMEMLEAK")
	[[ -z $leaks ]] || fail "$(head -n 50 <<<"$leaks")"
}

begin
[[ -e $KMEMLEAK ]] || skip_suite "this kernel has no kmemleak"
ONLY=. check "kmemleak finds nothing" no_leaks
echo "# unreferenced objects, counting those of ib_uverbs: $(grep -c '^unreferenced object' "$KMEMLEAK")"
# Tracking is a third of this kernel's work, and no scan follows.
echo off >"$KMEMLEAK"
finish
