// SPDX-License-Identifier: GPL-2.0
/* Finding a port, and opening an end on it. */
#include <fcntl.h>
#include <limits.h>
#include <sched.h>

#include "fixture.h"

#define CQ_ENTRIES 255

/* @argument is DEVICE:GID[:NETNS]. */
void find_port(struct port *port, char *argument)
{
	const char *name = strsep(&argument, ":");
	const char *gid_index = strsep(&argument, ":");
	struct ibv_device **device = MADE(ibv_get_device_list(NULL));

	while (*device && strcmp(ibv_get_device_name(*device), name))
		device++;
	if (!*device)
		fail("there is no RDMA device '%s'", name);
	if (!gid_index || !*gid_index)
		fail("give %s a GID index, as in %s:1", name, name);

	*port = (struct port){ .device = *device, .gid_index = atoi(gid_index), .netns = argument };
	/* The two drivers share an id and a provider, but not a node description. */
	port->is_rxe = !strcmp(read_attribute(&(struct end){ .port = port }, "node_desc"), "rxe");
}

static void open_end(struct end *end, const struct port *port, struct end *peer)
{
	*end = (struct end){ .port = port, .peer = peer };
	end->context = MADE(ibv_open_device(port->device));
	MUST(ibv_query_device_ex(end->context, NULL, &end->device));
	MUST(ibv_query_port(end->context, PORT, &end->link));
	MUST(ibv_query_gid(end->context, PORT, port->gid_index, &end->gid));
	end->pd = MADE(ibv_alloc_pd(end->context));
	end->channel = MADE(ibv_create_comp_channel(end->context));
	end->scq = create_cq(end, CQ_ENTRIES);
	end->rcq = create_cq(end, CQ_ENTRIES);

	end->shadow = map(BUFFER, MAP_PRIVATE);
	use_buffer(end, map(BUFFER, MAP_PRIVATE), FULL_ACCESS | (wants_implicit() ? ON_DEMAND : 0));
	scramble(end);
}

void open_ends(struct end *a, const struct port *a_port, struct end *b, const struct port *b_port)
{
	open_end(a, a_port, b);
	open_end(b, b_port, a);
}

/* Verbs work from any namespace; sockets and rdma_cm need the port's own. */
void enter_netns(const struct end *end)
{
	char path[PATH_MAX];
	int fd;

	if (!end->port->netns)
		return;
	snprintf(path, sizeof(path), "/run/netns/%s", end->port->netns);
	fd = open(path, O_RDONLY);
	CHECK(fd >= 0);
	MUST(setns(fd, CLONE_NEWNET));
	close(fd);
}

bool is_ipv4(const struct end *end)
{
	return IN6_IS_ADDR_V4MAPPED(end->gid.raw);
}

union ibv_gid multicast_gid(const struct end *end, uint16_t n)
{
	union ibv_gid gid;

	inet_pton(AF_INET6, is_ipv4(end) ? "::ffff:239.1.0.0" : "ff05::1:0", gid.raw);
	gid.raw[14] = n >> 8;
	gid.raw[15] = n;
	return gid;
}

struct ibv_cq *create_cq(struct end *end, int entries)
{
	return MADE(make_cq(end, entries));
}

/* QPs that @end makes afterwards use it. */
void create_srq(struct end *end, uint32_t depth)
{
	struct ibv_srq_init_attr init = { .attr = { .max_wr = depth, .max_sge = 2 } };

	if (reliable_type == IBV_QPT_RC)
		end->srq = MADE(ibv_create_srq(end->pd, &init));
	else
		end->srq = MADE(try_create_xrc_srq(end, depth, init.attr.max_sge));
}
