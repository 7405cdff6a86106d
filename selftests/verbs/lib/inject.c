// SPDX-License-Identifier: GPL-2.0
/* A device's fault rules, and the kernel's log. */
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdarg.h>

#include "inject.h"

static int open_rules(const struct end *end, int flags)
{
	char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), "/sys/kernel/debug/roxide/%s/faults", end->port->device->name);
	fd = open(path, flags);
	if (fd < 0)
		fail("cannot open %s: %m", path);
	return fd;
}

int try_inject(const struct end *end, const char *format, ...)
{
	int fd = open_rules(end, O_WRONLY), error;
	va_list arguments;
	char *text;

	va_start(arguments, format);
	CHECK(vasprintf(&text, format, arguments) >= 0);
	va_end(arguments);
	error = write(fd, text, strlen(text)) < 0 ? errno : 0;
	close(fd);
	return error;
}

const char *listed_rules(const struct end *end)
{
	static char text[8192];
	int fd = open_rules(end, O_RDONLY);
	ssize_t length = read(fd, text, sizeof(text) - 1);

	CHECK(length >= 0);
	text[length] = '\0';
	close(fd);
	return text;
}

void clear_rules(const struct end *a, const struct end *b)
{
	inject(a, "clear");
	inject(b, "clear");
}

void (expect_text)(const char *text, const char *pattern)
{
	if (fnmatch(pattern, text, 0))
		fail("'%s' does not match '%s'", text, pattern);
}

static char lines[65536];
static int kmsg = -1;

void watch_log(void)
{
	if (kmsg < 0)
		kmsg = open("/dev/kmsg", O_RDONLY | O_NONBLOCK);
	CHECK(lseek(kmsg, 0, SEEK_END) == 0);
	*lines = '\0';
}

const char *logged_lines(void)
{
	size_t used = strlen(lines);
	ssize_t length;

	while ((length = read(kmsg, lines + used, sizeof(lines) - used - 1)) > 0)
		used += length;
	lines[used] = '\0';
	return lines;
}

void (expect_logged)(const char *format, ...)
{
	long deadline = now() + PATIENCE;
	va_list arguments;
	char *pattern;

	va_start(arguments, format);
	CHECK(vasprintf(&pattern, format, arguments) >= 0);
	va_end(arguments);
	do {
		char *rest = strdup(logged_lines());

		while (rest)
			if (!fnmatch(pattern, strsep(&rest, "\n"), 0))
				return;
		usleep(20 * MSEC);
	} while (now() < deadline);
	fail("no line matches '%s' in:\n%s", pattern, lines);
}
