# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Runs the jobs of run.sh side by side, and adds up their results.

LOGS=build/logs${LOG_FOLDER:+-$LOG_FOLDER}

# An emulated guest keeps about one core busy, and takes 4 GiB.
default_lanes() {
	local cores gib

	cores=$(nproc)
	gib=$(awk '/^MemTotal/ { print int($2 / 2 ^ 20) }' /proc/meminfo)
	echo $((cores >= 2 && gib >= 11 ? 2 : 1))
}

: "${JOBS:=$(default_lanes)}"
[[ $JOBS =~ ^[1-9][0-9]*$ ]] || die "JOBS is a number, not '$JOBS'"
rm -rf "$LOGS"
mkdir -p "$LOGS"

# start NAME COMMAND...: runs it once a lane is free. Its lines are shown after
# its name, and kept in $LOGS.
start() {
	local name=$1
	shift

	while (($(jobs -pr | wc -l) >= JOBS)); do
		wait -n || true
	done
	(
		set +e
		SECONDS=0
		(set -e && "$@") </dev/null 2>&1 | tee "$LOGS/$name.log" | sed -u "s/^/[$name] /"
		echo "${PIPESTATUS[0]} $SECONDS" >"$LOGS/$name.status"
	) &
}

# Keeps a core busy until this script ends. It is not a job, so it takes no lane.
start_hog() {
	while kill -0 $$; do :; done &>/dev/null &
	disown
}

# once NAME COMMAND...: for what several jobs need. The first to ask does it.
once() {
	local marker=$LOGS/$1.done
	shift

	(
		flock 9
		[[ -e $marker ]] || "$@"
		touch "$marker"
	) 9>"$marker.lock"
}

# show_failures LOG: each failure after the lines that explain it, then how the job ended.
show_failures() {
	awk 'BEGIN { n = 0 }
		/^ *(not ok|FAILED)/ { for (i = n > 12 ? n - 12 : 0; i < n; i++) print why[i]; print }
		/^ *#/ { why[n++] = $0; next } { n = 0 }' "$1"
	tail -n 3 "$1"
}

# Waits for every job, and adds up the totals that each has printed. A job that
# fails with no failure among them, as when a kernel reports a bug, is one more,
# and so is one that prints no totals.
summarise() {
	local totals='^(test result: [a-zA-Z]+\. )?([0-9]+) passed[,;] ([0-9]+) failed[,;] ([0-9]+) (skipped|ignored)'
	local passed=0 failed=0 skipped=0 before counted log name line status seconds

	wait
	for log in "$LOGS"/*.log; do
		name=$(basename "$log" .log) before=$failed counted=0
		read -r status seconds <"$LOGS/$name.status"
		while IFS= read -r line; do
			[[ $line =~ $totals ]] || continue
			((passed += BASH_REMATCH[2], failed += BASH_REMATCH[3], skipped += BASH_REMATCH[4], counted = 1))
		done <"$log"
		((status == 0 && counted || failed > before || ++failed))
		if ((failed > before)); then
			echo "$name FAILED after $seconds s; see $LOGS/$name.log"
			show_failures "$log"
		else
			echo "$name passed in $seconds s"
		fi
	done
	echo "$passed passed, $failed failed, $skipped skipped"
	((failed == 0))
}
