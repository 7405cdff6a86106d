// SPDX-License-Identifier: GPL-2.0
/* QPs and CQs from the public verbs, unless direct/make.c is linked in. */
#include "fixture.h"

uint32_t direct_qp_flags;

__attribute__((weak)) struct ibv_qp *make_qp(struct end *end, struct ibv_qp_init_attr_ex *init)
{
	return ibv_create_qp_ex(end->context, init);
}

__attribute__((weak)) struct ibv_cq *make_cq(struct end *end, int entries)
{
	return ibv_create_cq(end->context, entries, NULL, end->channel, 0);
}
