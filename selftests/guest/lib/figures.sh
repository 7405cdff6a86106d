# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Figures from perftest. Each function takes RUNNER CLIENT SERVER VERB
# [OPTION...]: RUNNER is perftest or perftest_cm, and VERB send, write or read.

# perftest_column COLUMN lat|bw RUNNER CLIENT SERVER VERB [OPTION...]
perftest_column() {
	local column=$1 program=ib_$6_$2 events=(--events) log=$SCRATCH/perftest

	# The WRITE tests can only poll. At idle priority, that takes no time from
	# a driver's own threads.
	if [[ $6 == write ]]; then
		events=()
		chrt --idle --pid 0 "$BASHPID"
	fi
	# On a busy host perftest can fail to calibrate its clock, and prints zeros.
	for _ in {1..5}; do
		("$3" "$4" "$5" "$program" "${events[@]}" "${@:7}") &>"$log" || fail "$(<"$log")"
		[[ $(<"$log") != *"Correlation coefficient"* ]] || continue
		awk "/#bytes/ { getline; print $column }" "$log"
		return
	done
	fail "perftest cannot calibrate its clock; the host is too busy"
}

# messages COUNT: that many, times LONGER if it is set.
messages() {
	echo $(($1 * ${LONGER:-1}))
}

# The median for SIZE or 64 bytes, in microseconds.
latency() {
	perftest_column "\$5" lat "${@:1:4}" -s "${SIZE:-64}" -n "$(messages "${COUNT:-1000}")" "${@:5}"
}

# The average for SIZE or 64 KiB, in MiB/s.
bandwidth() {
	perftest_column "\$4" bw "${@:1:4}" -s "${SIZE:-65536}" --noPeak "${@:5}"
}

# Thousands of 64-byte messages a second.
message_rate() {
	perftest_column "\$5 * 1000" bw "${@:1:4}" -s 64 -n "$(messages 5000)" --noPeak "${@:5}"
}
