# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# For suites whose cases are in a program that prints KTAP of its own.

# relay COMMAND...: makes COMMAND's cases the suite's, as they finish. LABEL goes before
# their names.
relay() {
	local line name plan=none cases=0 failures=$KTAP_CNT_FAIL status=0

	while IFS= read -r line; do
		name=${LABEL-}${line#*ok * }
		case $line in
		"not ok "*) ((++cases)) && ktap_test_fail "$name" ;;
		"ok "*" # SKIP "*) ((++cases)) && report_skip "${name% # SKIP *}" "${name#* # SKIP }" ;;
		"ok "*) ((++cases)) && ktap_test_pass "$name" ;;
		1..*) plan=${line#1..} ;;
		"TAP version "* | "# Totals: "* | "# "*" skipped test(s) "*) ;;
		*) echo "# ${line#\# }" ;;
		esac
	done < <("$@" 2>&1)
	wait $! || status=$?

	if [[ ${plan%% *} != "$cases" ]]; then
		ktap_test_fail "${1##*/} finishes its plan"
	elif ((cases == 0)); then
		[[ ${ONLY-} ]] || ktap_test_fail "${1##*/} runs a case"
	elif ((status && KTAP_CNT_FAIL == failures)); then
		ktap_test_fail "${1##*/} ends in success, not in status $status"
	fi
}

# port_of HOST ADDRESS: the host's port, as the verbs program takes it.
port_of() {
	echo "rdma_$1:$(gid_index "rdma_$1" "$2"):$1"
}

# verbs LABEL 4|6 HOST HOST PATTERN...: runs cases of selftests/verbs between two
# hosts, over that version of IP. VERBS names another program, and VERBS_FLAGS
# holds more options for it.
verbs() {
	local label=$1 first=$3 second=$4
	local -n addresses=IPV$2
	shift 4

	# shellcheck disable=SC2086 # a list of options
	relay "$PROGRAMS/${VERBS:-verbs}" ${VERBS_FLAGS-} -l "$label: " -o "${ONLY:-.}" \
		"$(port_of "$first" "${addresses[$first]}")" \
		"$(port_of "$second" "${addresses[$second]}")" "$@"
}
