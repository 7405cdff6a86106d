// SPDX-License-Identifier: GPL-2.0
/* What /proc and /sys say of this process and this machine. */
#include <fcntl.h>
#include <grp.h>

#include "stress.h"

#define NOBODY 65534

long read_number(const char *path)
{
	return read_field(path, "");
}

void write_number(const char *path, long value)
{
	int fd = open(path, O_WRONLY);

	if (fd < 0 || dprintf(fd, "%ld", value) < 0)
		fail("cannot write %ld to %s: %m", value, path);
	close(fd);
}

long read_field(const char *path, const char *name)
{
	FILE *file = MADE(fopen(path, "r"));
	char line[256];

	do
		CHECK(fgets(line, sizeof(line), file));
	while (strncmp(line, name, strlen(name)));
	fclose(file);
	return atol(line + strlen(name));
}

long kernel_memory(void)
{
	const char *const kinds[] = { "SUnreclaim:", "VmallocUsed:", "Percpu:" };
	long kib = 0;

	for_each(kind, kinds)
		kib += read_field("/proc/meminfo", *kind);
	return kib << 10;
}

void drop_privileges(void)
{
	MUST(setgroups(0, NULL));
	MUST(setgid(NOBODY));
	MUST(setuid(NOBODY));
}

int enter_netdev(const struct end *end)
{
	struct ibv_gid_entry entry;

	MUST(ibv_query_gid_ex(end->context, PORT, end->port->gid_index, &entry, 0));
	enter_netns(end);
	return entry.ndev_ifindex;
}

int mapped_rings(struct mapping *rings, int room)
{
	FILE *maps = MADE(fopen("/proc/self/maps", "r"));
	uint64_t start, end, offset;
	char line[512];
	int count = 0;

	while (fgets(line, sizeof(line), maps)) {
		if (!strstr(line, "/uverbs"))
			continue;
		CHECK_EQ(sscanf(line, "%lx-%lx %*s %lx", &start, &end, &offset), 3);
		if (count < room)
			rings[count] = (struct mapping){ (void *)start, end - start, offset };
		count++;
	}
	fclose(maps);
	return count;
}
