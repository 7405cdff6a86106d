// SPDX-License-Identifier: GPL-2.0
/* Running requests with the ordinary verbs. */
#include "example.h"

int post(struct connection *c, const struct request *request)
{
	uint64_t remote = c->remote.address + request->remote;
	struct ibv_sge local = {
		(uintptr_t)c->memory.bytes + request->local, request->length, c->memory.mr->lkey,
	};
	struct ibv_send_wr *bad, wr = {
		.opcode = request->opcode,
		.send_flags = IBV_SEND_SIGNALED,
		.sg_list = &local,
		.num_sge = 1,
	};

	if (request->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr.wr.atomic.remote_addr = remote;
		wr.wr.atomic.rkey = c->remote.key;
		wr.wr.atomic.compare_add = 1;
	} else {
		wr.wr.rdma.remote_addr = remote;
		wr.wr.rdma.rkey = c->remote.key;
	}
	return check(ibv_post_send(c->qp, &wr, &bad), "ibv_post_send");
}

/* Each request ends, if only by running out of retries. Those after a failed one are flushed. */
int run_by_verbs(struct connection *c, const struct request *requests, int count)
{
	int result = 0;

	for (int i = 0; i < count; i++)
		if (post(c, &requests[i]))
			return -1;
	while (count) {
		struct ibv_wc wc;
		int taken = ibv_poll_cq(ibv_cq_ex_to_cq(c->cq), 1, &wc);

		if (taken < 0)
			return fail("ibv_poll_cq failed");
		if (taken)
			result |= check_completion(wc.status);
		count -= taken;
	}
	return result;
}
