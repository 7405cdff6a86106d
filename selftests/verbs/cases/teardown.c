// SPDX-License-Identifier: GPL-2.0
/* Destroying and deregistering under load: once the verb returns, the memory is left alone. */
#include <pthread.h>
#include <stdatomic.h>

#include "fixture.h"

#define IN_FLIGHT 4

/* A thread that repeats one operation over the whole buffer until it fails. */
struct flood {
	struct end *from;
	struct work work;
	pthread_t thread;
	atomic_int completed;
	enum ibv_wc_status status;
};

static void *run_flood(void *argument)
{
	struct flood *flood = argument;
	struct ibv_wc wc;

	for (int i = 1; i < IN_FLIGHT; i++)
		MUST(try_post(flood->from, &flood->work));
	do {
		MUST(try_post(flood->from, &flood->work));
		WAIT_UNTIL(ibv_poll_cq(flood->from->scq, 1, &wc));
		flood->completed++;
	} while (wc.status == IBV_WC_SUCCESS);
	flood->status = wc.status;
	return NULL;
}

static void start_flood(struct flood *flood, struct end *a, enum ibv_wr_opcode opcode)
{
	/* The retries are spent only in the cases that remove the responder. */
	connect_ends(a, a->peer, .timeout = SHORT_TIMEOUT + 2, .retry_cnt = 2);
	*flood = (struct flood){ .from = a, .work = *WORK(a, .opcode = opcode, .length = BUFFER) };
	MUST(pthread_create(&flood->thread, NULL, run_flood, flood));
	WAIT_UNTIL(flood->completed >= 2);
}

/* Checks what had arrived, and overwrites it so that any late byte shows. */
static void reclaim(struct end *sink)
{
	expect_data(sink, 0, BUFFER);
	scramble(sink);
}

static void expect_flood_to_end(struct flood *flood, enum ibv_wc_status status)
{
	MUST(pthread_join(flood->thread, NULL));
	CHECK_EQ(flood->status, status);
}

TEST(deregistered_target_is_written_no_more)
{
	struct flood flood;

	start_flood(&flood, a, IBV_WR_RDMA_WRITE);
	MUST(ibv_dereg_mr(b->mr));
	reclaim(b);
	expect_flood_to_end(&flood, IBV_WC_REM_ACCESS_ERR);
}

TEST(deregistered_source_is_read_no_more)
{
	struct flood flood;

	start_flood(&flood, a, IBV_WR_RDMA_READ);
	MUST(ibv_dereg_mr(b->mr));
	memcpy(a->shadow, b->shadow, BUFFER);
	scramble(b);
	expect_flood_to_end(&flood, IBV_WC_REM_ACCESS_ERR);
}

TEST(deregistered_read_buffer_is_written_no_more)
{
	struct flood flood;

	start_flood(&flood, a, IBV_WR_RDMA_READ);
	MUST(ibv_dereg_mr(a->mr));
	reclaim(a);
	expect_flood_to_end(&flood, IBV_WC_LOC_PROT_ERR);
}

TEST(destroyed_responder_writes_no_more)
{
	struct flood flood;

	start_flood(&flood, a, IBV_WR_RDMA_WRITE);
	MUST(ibv_destroy_qp(b->qp));
	reclaim(b);
	expect_flood_to_end(&flood, IBV_WC_RETRY_EXC_ERR);
}

TEST(destroyed_requester_takes_no_more_responses)
{
	for (int round = 0; round < 4; round++) {
		connect_ends(a, b);
		complete(a, IBV_WR_RDMA_READ, .length = BUFFER);
		for (int i = 0; i < IN_FLIGHT; i++)
			post(a, IBV_WR_RDMA_READ, .length = BUFFER, .flags = 0);
		MUST(ibv_destroy_qp(a->qp));
		reclaim(a);
		usleep(QUIET);
		MUST(ibv_destroy_qp(b->qp));
		expect_untouched(a);
	}
}
