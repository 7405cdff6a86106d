// SPDX-License-Identifier: GPL-2.0
/* With QP_FLAGS or CQ_FLAGS in the environment, any case runs on objects that have them. */
#include "direct.h"

static void __attribute__((constructor)) read_qp_flags(void)
{
	direct_qp_flags = atoi(getenv("QP_FLAGS") ?: "0");
}

struct ibv_qp *make_qp(struct end *end, struct ibv_qp_init_attr_ex *init)
{
	return roxidedv_create_qp(end->context, init, direct_qp_flags);
}

struct ibv_cq *make_cq(struct end *end, int entries)
{
	struct ibv_cq_init_attr_ex init = { .cqe = entries, .channel = end->channel };

	return ibv_cq_ex_to_cq(roxidedv_create_cq(end->context, &init, atoi(getenv("CQ_FLAGS") ?: "0")));
}
