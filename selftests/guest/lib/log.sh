# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Assertions about the kernel's log.

# mark_log: from here on, the functions below see only newer lines.
mark_log() {
	# Lines written to /dev/kmsg are otherwise rate-limited.
	echo on >/proc/sys/kernel/printk_devkmsg
	LOG_MARK="selftest mark $BASHPID.$EPOCHREALTIME"
	echo "<7>$LOG_MARK" >/dev/kmsg
}

# Prints the lines since mark_log. If the mark has been overwritten, so have some of those.
kernel_log() {
	dmesg --raw | awk -v mark="$LOG_MARK" 'found; index($0, mark) { found = 1 } END { exit !found }' ||
		fail "the kernel's log has lost its mark"
}

# logged REGEX: the kernel has logged a matching line since mark_log.
logged() {
	prints "$1" kernel_log
}

# has_logged REGEX: the same as a condition.
has_logged() {
	local text

	text=$(kernel_log) || exit
	[[ $text =~ $1 ]]
}

# no_errors_logged: nothing since mark_log has the level of an error, or worse.
no_errors_logged() {
	local text

	text=$(kernel_log) || exit
	equal "$(sed -n '/^<[0-3]>/p' <<<"$text")" ""
}
