# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# How a suite starts and ends, what it needs of the machine, and its quick form.

begin() {
	ktap_print_header
	((EUID == 0)) || lacks "root"
	needs ip nsenter rdma ss
	[[ -d /sys/module/$(module_of "$DRIVER") ]] || needs_modules "$(module_of "$DRIVER")"
}

# The plan comes last, so a suite that dies has none.
finish() {
	if ((KTAP_TESTNO == 1)); then
		[[ ${ONLY-} ]] || fail "the suite ran no case"
		skip_suite "no case was chosen"
	fi
	ktap_set_plan $((KTAP_TESTNO - 1))
	if ((KTAP_CNT_PASS + KTAP_CNT_FAIL == 0)); then
		ktap_print_totals
		exit "$KSFT_SKIP"
	fi
	ktap_finished
}

# skip_suite REASON: before any case has run.
skip_suite() {
	ktap_skip_all "$*"
	exit "$KSFT_SKIP"
}

# lacks WHAT: skips the current check, or else the rest of the suite. The test bed
# ought to lack nothing, so run.sh sets STRICT=1, which makes this a failure.
lacks() {
	[[ ${STRICT-} != 1 ]] || fail "this needs $1"
	[[ ! ${IN_CHECK-} ]] || skip "it needs $1"
	((KTAP_TESTNO > 1)) || skip_suite "it needs $1"
	report_skip "the rest of the suite" "it needs $1"
	finish
}

# needs PROGRAM...
needs() {
	local program

	for program; do
		type -P "$program" >/dev/null || lacks "the program $program"
	done
}

# needs_modules MODULE...: modprobe can load them, or they are built in.
needs_modules() {
	modprobe --dry-run --quiet --all "$@" || lacks "the modules $*"
}

# needs_python MODULE...
needs_python() {
	needs python3
	python3 -c 'import importlib.util, sys; sys.exit(not all(map(importlib.util.find_spec, sys.argv[1:])))' "$@" ||
		lacks "Python's $*"
}

# Skips a suite whose figures are steady only on a clock that counts instructions.
needs_counted_mode() {
	is_counted || skip_suite "it needs a guest that is booted with COUNTED=1"
}

is_counted() {
	[[ " $(</proc/cmdline) " == *" COUNTED=1 "* ]]
}

# full COMMAND...: runs COMMAND unless QUICK=1 asks for the suite's quick form.
full() {
	is_quick || "$@"
}

is_quick() {
	[[ ${QUICK-} == 1 ]]
}
