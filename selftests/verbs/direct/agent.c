// SPDX-License-Identifier: GPL-2.0
/* Working on an end's rings. Only queues_of() makes a library or system call. */
#include "direct.h"

struct queues queues_of(struct end *end)
{
	struct queues queues;

	MUST(roxidedv_get_qp_rings(end->qp, &queues.send, &queues.receive, sizeof(queues.send)));
	MUST(roxidedv_get_cq_ring(end->scq, &queues.sent, sizeof(queues.sent)));
	MUST(roxidedv_get_cq_ring(end->rcq, &queues.received, sizeof(queues.received)));
	return queues;
}

bool post_directly(struct end *end, const struct roxidedv_ring *send, enum ibv_wr_opcode opcode,
		   uint64_t id, uint32_t length)
{
	struct roxidedv_send_entry *entry = roxidedv_free_entry(send, 0);
	uintptr_t remote = (uintptr_t)end->peer->buf;

	if (!entry)
		return false;
	roxidedv_fill_send(entry, id, opcode, IBV_SEND_SIGNALED, end->mr->lkey, (uintptr_t)end->buf,
			   length);
	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		entry->atomic = (typeof(entry->atomic)){ remote, 1, 0, end->peer->mr->rkey };
	else
		entry->rdma = (typeof(entry->rdma)){ remote, end->peer->mr->rkey };
	roxidedv_ring_doorbell(send, 1);
	return true;
}

struct roxidedv_cqe take_cqe(const struct roxidedv_ring *cq)
{
	const struct roxidedv_cqe *entry;
	struct roxidedv_cqe copy;

	while (!(entry = roxidedv_peek_cqe(cq)))
		;
	copy = *entry;
	roxidedv_release_cqe(cq);
	return copy;
}
