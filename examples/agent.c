// SPDX-License-Identifier: GPL-2.0
/* Running requests as a GPU would: a thread that only reads and writes memory stands in for one. */
#include <infiniband/roxidedv.h>
#include <pthread.h>

#include "example.h"

/* The arguments and results of one launch. */
struct launch {
	struct roxidedv_ring send, cq;
	uint64_t address;
	uint32_t key;
	struct remote remote;
	const struct request *requests;
	int count;
	enum ibv_wc_status statuses[QUEUE_DEPTH];
};

/* The GPU's kernel. It calls no library and makes no system call. */
static void *agent(void *argument)
{
	struct launch *launch = argument;

	/* Each launch leaves the ring empty, so there is room. */
	for (int i = 0; i < launch->count; i++) {
		const struct request *request = &launch->requests[i];
		struct roxidedv_send_entry *entry = roxidedv_free_entry(&launch->send, i);
		uint64_t remote = launch->remote.address + request->remote;

		roxidedv_fill_send(entry, i, request->opcode, IBV_SEND_SIGNALED, launch->key,
				   launch->address + request->local, request->length);
		if (request->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
			entry->atomic.remote_addr = remote;
			entry->atomic.rkey = launch->remote.key;
			entry->atomic.compare_add = 1;
		} else {
			entry->rdma.remote_addr = remote;
			entry->rdma.rkey = launch->remote.key;
		}
	}
	roxidedv_ring_doorbell(&launch->send, launch->count);

	for (int i = 0; i < launch->count; i++) {
		const struct roxidedv_cqe *cqe;

		while (!(cqe = roxidedv_peek_cqe(&launch->cq)))
			;
		launch->statuses[i] = cqe->status;
		roxidedv_release_cqe(&launch->cq);
	}
	return NULL;
}

int run_by_agent(struct connection *c, const struct request *requests, int count)
{
	struct launch launch = {
		.address = (uintptr_t)c->memory.bytes,
		.key = c->memory.mr->lkey,
		.remote = c->remote,
		.requests = requests,
		.count = count,
	};
	struct ibv_cq *cq = ibv_cq_ex_to_cq(c->cq);
	pthread_t thread;
	int result = 0;

	if (check(roxidedv_get_qp_rings(c->qp, &launch.send, NULL, sizeof(launch.send)), "the QP's rings") ||
	    check(roxidedv_get_cq_ring(cq, &launch.cq, sizeof(launch.cq)), "the CQ's ring") ||
	    check(pthread_create(&thread, NULL, agent, &launch), "pthread_create"))
		return -1;
	pthread_join(thread, NULL);
	for (int i = 0; i < count; i++)
		result |= check_completion(launch.statuses[i]);
	return result;
}
