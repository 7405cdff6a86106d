// SPDX-License-Identifier: GPL-2.0
/*
 * Connecting through rdma_cm, with descriptors as the handshake's private data.
 * An id with no event channel is synchronous: each call waits for its event, and
 * leaves that in id->event. The QP is our own, since rdma_cm cannot make one
 * that has a memory doorbell.
 */
#include <netdb.h>

#include "example.h"

static int open_id(struct rdma_cm_id **id, const struct options *options)
{
	struct rdma_addrinfo *to, hints = {
		.ai_flags = options->is_server ? RAI_PASSIVE : 0,
		.ai_port_space = RDMA_PS_TCP,
	};
	int error = rdma_getaddrinfo(options->address, options->port, &hints, &to);

	if (error)
		return fail("%s: %s", options->address, error == -1 ? strerror(errno) : gai_strerror(error));
	if (rdma_create_ep(id, to, NULL, NULL))
		error = fail("rdma_create_ep: %m");
	rdma_freeaddrinfo(to);
	return error;
}

static int cm_listen(struct listener *listener, const struct options *options)
{
	if (open_id(&listener->id, options))
		return -1;
	return rdma_listen(listener->id, 0) ? fail("rdma_listen: %m") : 0;
}

static int cm_meet(struct connection *c, struct listener *listener)
{
	if (!c->options->is_server && open_id(&c->id, c->options))
		return -1;
	if (c->options->is_server && rdma_get_request(listener->id, &c->id))
		return fail("rdma_get_request: %m");
	c->context = c->id->verbs;
	c->fd = c->id->channel->fd;
	return 0;
}

/* Takes the peer's descriptor from its request or reply, and the QP's attributes from rdma_cm. */
static int bring_up(struct connection *c)
{
	const struct rdma_conn_param *theirs = &c->id->event->param.conn;

	if (theirs->private_data_len < sizeof(struct descriptor))
		return fail("the peer sent no descriptor");
	c->remote = memory_import(*(const struct descriptor *)theirs->private_data);

	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++) {
		struct ibv_qp_attr attr = { .qp_state = state };
		int mask;

		if (rdma_init_qp_attr(c->id, &attr, &mask))
			return fail("rdma_init_qp_attr: %m");
		if (check(ibv_modify_qp(c->qp, &attr, mask), "ibv_modify_qp"))
			return -1;
	}
	return 0;
}

static int cm_join(struct connection *c)
{
	struct descriptor memory = memory_export(&c->memory);
	struct rdma_conn_param ours = {
		.private_data = &memory,
		.private_data_len = sizeof(memory),
		.responder_resources = 1,
		.initiator_depth = 1,
		.retry_count = 7,
		.qp_num = c->qp->qp_num,
	};

	if (c->options->is_server) {
		if (bring_up(c))
			return -1;
		return rdma_accept(c->id, &ours) ? fail("rdma_accept: %m") : 0;
	}
	if (rdma_connect(c->id, &ours))
		return fail("rdma_connect: %m");
	if (bring_up(c))
		return -1;
	return rdma_establish(c->id) ? fail("rdma_establish: %m") : 0;
}

/* This also disconnects. The context and the descriptor belong to rdma_cm. */
static void cm_part(struct connection *c)
{
	if (c->id)
		rdma_destroy_ep(c->id);
}

const struct method by_cm = { cm_listen, cm_meet, cm_join, cm_part };
