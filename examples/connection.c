// SPDX-License-Identifier: GPL-2.0
/* Making and unmaking connections, by either method. */
#include <infiniband/roxidedv.h>
#include <poll.h>

#include "example.h"

static int make_queues(struct connection *c)
{
	struct ibv_cq_init_attr_ex cq = { .cqe = QUEUE_DEPTH, .wc_flags = c->options->wc_flags };
	struct ibv_qp_init_attr_ex qp = {
		.qp_type = IBV_QPT_RC,
		.cap = { .max_send_wr = QUEUE_DEPTH, .max_send_sge = 1, .max_recv_wr = 1 },
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = c->pd,
	};

	c->cq = ibv_create_cq_ex(c->context, &cq);
	if (!c->cq)
		return fail("ibv_create_cq_ex: %m");
	qp.send_cq = qp.recv_cq = ibv_cq_ex_to_cq(c->cq);
	if (c->options->device_driven)
		c->qp = roxidedv_create_qp(c->context, &qp, ROXIDEDV_QP_MEMORY_DOORBELL);
	else
		c->qp = ibv_create_qp_ex(c->context, &qp);
	return c->qp ? 0 : fail("creating a QP: %m");
}

/* After a failure, close_connection() releases what was made. */
static int open_connection(struct connection *c, const struct options *options,
			   struct listener *listener)
{
	*c = (struct connection){ .options = options, .fd = -1, .memory.dmabuf = -1 };
	if (options->method->meet(c, listener))
		return -1;
	c->pd = ibv_alloc_pd(c->context);
	if (!c->pd)
		return fail("ibv_alloc_pd: %m");
	if (make_queues(c) || memory_open(&c->memory, c->pd, options->size, options->device_driven))
		return -1;
	return options->method->join(c);
}

/* The QP goes first, so that nothing more can reach the memory or the CQ. */
static void close_connection(struct connection *c)
{
	if (c->qp)
		check(ibv_destroy_qp(c->qp), "ibv_destroy_qp");
	if (c->cq)
		check(ibv_destroy_cq(ibv_cq_ex_to_cq(c->cq)), "ibv_destroy_cq");
	memory_close(&c->memory);
	if (c->pd)
		check(ibv_dealloc_pd(c->pd), "ibv_dealloc_pd");
	c->options->method->part(c);
}

int with_connections(const struct options *options, int count,
		     int (*use)(struct connection *connections))
{
	struct listener listener = { .fd = -1 };
	struct connection connections[count];
	int begun = 0, result = 0;

	if (options->is_server)
		result = options->method->listen(&listener, options);
	while (!result && begun < count)
		result = open_connection(&connections[begun++], options, &listener);
	if (!result)
		result = use(connections);

	while (begun)
		close_connection(&connections[--begun]);
	if (listener.id)
		rdma_destroy_ep(listener.id);
	if (listener.fd >= 0)
		close(listener.fd);
	return result;
}

/* Waits that long for it, or for ever if @milliseconds is negative. */
bool peer_hangs_up(const struct connection *c, int milliseconds)
{
	return poll(&(struct pollfd){ .fd = c->fd, .events = POLLIN }, 1, milliseconds) > 0;
}
