// SPDX-License-Identifier: GPL-2.0
/* The objects that an end has for XRC. */

#include <fcntl.h>

#include "fixture.h"

enum ibv_qp_type reliable_type;

static void __attribute__((constructor)) choose_transport(void)
{
	reliable_type = strcmp(getenv("TRANSPORT") ?: "", "xrc") ? IBV_QPT_RC : IBV_QPT_XRC_SEND;
}

struct ibv_xrcd *try_open_xrcd(struct end *end, int fd, int flags)
{
	struct ibv_xrcd_init_attr init = {
		.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
		.fd = fd,
		.oflags = flags,
	};

	return end->xrcd = ibv_open_xrcd(end->context, &init);
}

static struct ibv_xrcd *xrcd_of(struct end *end)
{
	return end->xrcd ?: MADE(try_open_xrcd(end, -1, O_CREAT));
}

struct ibv_srq *try_create_xrc_srq(struct end *end, uint32_t depth, uint32_t sges)
{
	struct ibv_srq_init_attr_ex init = {
		.attr = { .max_wr = depth, .max_sge = sges },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
			     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
		.srq_type = IBV_SRQT_XRC,
		.pd = end->pd,
		.xrcd = xrcd_of(end),
		.cq = end->rcq,
	};

	return end->xrc_srq = ibv_create_srq_ex(end->context, &init);
}

struct ibv_qp *try_create_target(struct end *end)
{
	struct ibv_qp_init_attr_ex init = {
		.qp_type = IBV_QPT_XRC_RECV,
		.comp_mask = IBV_QP_INIT_ATTR_XRCD,
		.xrcd = xrcd_of(end),
	};

	return end->target = ibv_create_qp_ex(end->context, &init);
}

uint32_t srq_number(const struct end *end)
{
	uint32_t number = 0;

	if (end->xrc_srq)
		MUST(ibv_get_srq_num(end->xrc_srq, &number));
	return number;
}
