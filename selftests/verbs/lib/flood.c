// SPDX-License-Identifier: GPL-2.0
/* A QP with far more to send than it can in the time of a case. */
#include <sched.h>

#include "stress.h"

#define MESSAGE (16 << 20)
#define MESSAGES 16000

static struct ibv_mr *register_message(struct end *end)
{
	return MADE(ibv_reg_mr(end->pd, map(MESSAGE, MAP_PRIVATE), MESSAGE, FULL_ACCESS));
}

void start_flood(struct end *from, enum ibv_qp_type type, enum ibv_wr_opcode opcode)
{
	struct ibv_mr *local = register_message(from), *remote = register_message(from->peer);
	struct ibv_send_wr *bad, *chain = MADE(calloc(MESSAGES, sizeof(*chain)));
	struct ibv_sge whole = { (uintptr_t)local->addr, MESSAGE, local->lkey };

	create_qp(from, .type = type, .depth = MESSAGES, .sges = 1, .max_inline = 0, .timeout = 20);
	create_qp(from->peer, .type = type, .timeout = 20);
	bring_up(from);
	bring_up(from->peer);
	for (int i = 0; i < MESSAGES; i++)
		chain[i] = (struct ibv_send_wr){
			.next = i + 1 < MESSAGES ? &chain[i + 1] : NULL,
			.sg_list = &whole, .num_sge = 1, .opcode = opcode,
			.send_flags = i + 1 < MESSAGES ? 0 : IBV_SEND_SIGNALED,
			.wr.rdma = { (uintptr_t)remote->addr, remote->rkey },
		};
	MUST(ibv_post_send(from->qp, chain, &bad));
}

void run_on(int cpu)
{
	cpu_set_t only;

	CPU_ZERO(&only);
	CPU_SET(cpu, &only);
	MUST(sched_setaffinity(0, sizeof(only), &only));
}
