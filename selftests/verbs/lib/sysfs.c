// SPDX-License-Identifier: GPL-2.0
/* A device's attributes and counters. */
#include <fcntl.h>
#include <limits.h>

#include "fixture.h"

static int open_attribute(const struct end *end, const char *name, int flags)
{
	char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), "%s/%s", end->port->device->ibdev_path, name);
	fd = open(path, flags);
	if (fd < 0)
		fail("cannot open %s: %m", path);
	return fd;
}

const char *read_attribute(const struct end *end, const char *name)
{
	static char value[128];
	int fd = open_attribute(end, name, O_RDONLY);
	ssize_t length = read(fd, value, sizeof(value));

	CHECK(length > 0 && value[length - 1] == '\n');
	value[length - 1] = '\0';
	close(fd);
	return value;
}

int write_attribute(const struct end *end, const char *name, const char *value)
{
	int fd = open_attribute(end, name, O_WRONLY);
	int error = write(fd, value, strlen(value)) < 0 ? errno : 0;

	close(fd);
	return error;
}

long counter(const struct end *end, const char *name)
{
	char path[128];

	/* Even with no lifespan, ib_core keeps a value for the rest of its timer tick. */
	MUST(write_attribute(end, "ports/1/hw_counters/lifespan", "0"));
	usleep(20 * MSEC);
	snprintf(path, sizeof(path), "ports/1/hw_counters/%s", name);
	return atol(read_attribute(end, path));
}
