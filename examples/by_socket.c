// SPDX-License-Identifier: GPL-2.0
/* Connecting out of band: the two sides describe themselves over TCP. */
#include <netdb.h>

#include "example.h"

#define MAX_GIDS 256

struct greeting {
	uint8_t gid[16];
	__be32 qp_number, psn;
	uint8_t mtu;
	struct descriptor memory;
} __attribute__((packed));

/* Sets *@fd to a socket that listens on, or is connected to, the server's address. */
static int open_socket(int *fd, const struct options *options)
{
	struct addrinfo *to, hints = { .ai_socktype = SOCK_STREAM };
	int error = getaddrinfo(options->address, options->port, &hints, &to);

	if (error)
		return fail("%s: %s", options->address, gai_strerror(error));
	*fd = socket(to->ai_family, SOCK_STREAM, 0);
	if (*fd < 0)
		error = fail("socket: %m");
	else if (!options->is_server)
		error = connect(*fd, to->ai_addr, to->ai_addrlen) ? fail("connect: %m") : 0;
	else if (setsockopt(*fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) ||
		 bind(*fd, to->ai_addr, to->ai_addrlen) || listen(*fd, SOMAXCONN))
		error = fail("listening: %m");
	freeaddrinfo(to);
	return error;
}

static int socket_listen(struct listener *listener, const struct options *options)
{
	return open_socket(&listener->fd, options);
}

/* A RoCE v2 GID is an IP address, so look for the one that the socket uses. */
static bool find_gid(struct ibv_context *context, int fd, struct ibv_gid_entry *found)
{
	union { struct sockaddr any; struct sockaddr_in v4; struct sockaddr_in6 v6; } local;
	union ibv_gid gid = { .raw = { [10] = 0xff, 0xff } };
	struct ibv_gid_entry table[MAX_GIDS];
	ssize_t count = ibv_query_gid_table(context, table, MAX_GIDS, 0);

	if (getsockname(fd, &local.any, &(socklen_t){ sizeof(local) }))
		return false;
	if (local.any.sa_family == AF_INET)
		memcpy(gid.raw + 12, &local.v4.sin_addr, 4);
	else
		memcpy(gid.raw, &local.v6.sin6_addr, 16);
	for (ssize_t i = 0; i < count; i++) {
		*found = table[i];
		if (found->gid_type == IBV_GID_TYPE_ROCE_V2 && !memcmp(&found->gid, &gid, sizeof(gid)))
			return true;
	}
	return false;
}

static int socket_meet(struct connection *c, struct listener *listener)
{
	struct ibv_device **devices;

	if (!c->options->is_server && open_socket(&c->fd, c->options))
		return -1;
	if (c->options->is_server && (c->fd = accept(listener->fd, NULL, NULL)) < 0)
		return fail("accept: %m");

	devices = ibv_get_device_list(NULL);
	if (!devices)
		return fail("ibv_get_device_list: %m");
	for (int i = 0; devices[i] && !c->context; i++) {
		struct ibv_context *context = ibv_open_device(devices[i]);

		if (context && find_gid(context, c->fd, &c->gid))
			c->context = context;
		else if (context)
			ibv_close_device(context);
	}
	ibv_free_device_list(devices);
	return c->context ? 0 : fail("no RDMA device has this side's address");
}

static int swap(int fd, const void *ours, void *theirs, ssize_t size)
{
	if (send(fd, ours, size, MSG_NOSIGNAL) != size || recv(fd, theirs, size, MSG_WAITALL) != size)
		return fail("the peer hung up");
	return 0;
}

static int bring_up(struct connection *c, const struct greeting *ours, const struct greeting *theirs)
{
	struct ibv_qp_attr attr = {
		.port_num = c->gid.port_num,
		.qp_access_flags = REMOTE_ACCESS,
		.ah_attr = {
			.is_global = 1,
			.port_num = c->gid.port_num,
			.grh = { .sgid_index = c->gid.gid_index, .hop_limit = 64 },
		},
		.path_mtu = ours->mtu < theirs->mtu ? ours->mtu : theirs->mtu,
		.dest_qp_num = ntohl(theirs->qp_number),
		.rq_psn = ntohl(theirs->psn),
		.sq_psn = ntohl(ours->psn),
		.max_rd_atomic = 1,
		.max_dest_rd_atomic = 1,
		.timeout = 18, /* about a second */
		.retry_cnt = 7,
	};
	const struct { enum ibv_qp_state state; int mask; } steps[] = {
		{ IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS },
		{ IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
			       IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER },
		{ IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			       IBV_QP_MAX_QP_RD_ATOMIC },
	};

	memcpy(&attr.ah_attr.grh.dgid, theirs->gid, sizeof(theirs->gid));
	for (int i = 0; i < 3; i++) {
		attr.qp_state = steps[i].state;
		if (check(ibv_modify_qp(c->qp, &attr, IBV_QP_STATE | steps[i].mask), "ibv_modify_qp"))
			return -1;
	}
	return 0;
}

static int socket_join(struct connection *c)
{
	struct greeting theirs, ours = {
		.qp_number = htonl(c->qp->qp_num),
		.psn = htonl(arc4random() & 0xffffff),
		.memory = memory_export(&c->memory),
	};
	struct ibv_port_attr port;
	char ready;

	if (check(ibv_query_port(c->context, c->gid.port_num, &port), "ibv_query_port"))
		return -1;
	ours.mtu = port.active_mtu;
	memcpy(ours.gid, &c->gid.gid, sizeof(ours.gid));
	if (swap(c->fd, &ours, &theirs, sizeof(ours)) || bring_up(c, &ours, &theirs))
		return -1;
	c->remote = memory_import(theirs.memory);
	/* Neither side may send until the other's QP can receive. */
	return swap(c->fd, "", &ready, 1);
}

static void socket_part(struct connection *c)
{
	if (c->context)
		ibv_close_device(c->context);
	if (c->fd >= 0)
		close(c->fd);
}

const struct method by_socket = { socket_listen, socket_meet, socket_join, socket_part };
