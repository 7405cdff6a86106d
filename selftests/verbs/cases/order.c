// SPDX-License-Identifier: GPL-2.0
/* Doorbells from another CPU must not put a busy QP's packets out of order. */
#include <pthread.h>

#include "stress.h"

#define POSTS 200

/* It rises when either end sees a gap. A duplicate at roxide may be only a probe. */
static long disorder(struct end *a, struct end *b)
{
	if (sysconf(_SC_NPROCESSORS_ONLN) < 2)
		skip("it takes two CPUs");
	return counter(b, "out_of_seq_request") +
	       (a->port->is_rxe ? counter(b, "duplicate_request") : counter(a, "kept_pkts"));
}

static void write_from(struct end *end, int cpu)
{
	run_on(cpu);
	for (int i = 0; i < POSTS; i++) {
		post(end, IBV_WR_RDMA_WRITE, .length = cpu ? 0 : LARGE, .flags = 0);
		usleep(below(MSEC));
	}
}

static void *write_from_second_cpu(void *end)
{
	write_from(end, 1);
	return NULL;
}

LONG_TEST(of_requests, 300 * SECOND)
{
	long before = disorder(a, b);
	pthread_t rival;

	connect_ends(a, b, .depth = 2 * POSTS + 1, .timeout = 20);
	MUST(pthread_create(&rival, NULL, write_from_second_cpu, a));
	write_from(a, 0);
	MUST(pthread_join(rival, NULL));
	complete(a, IBV_WR_RDMA_WRITE, .length = 0);
	expect_data(b, 0, LARGE);
	CHECK_EQ(disorder(a, b), before);
}

LONG_TEST(of_responses, 300 * SECOND)
{
	long before = disorder(a, b);

	run_on(0);
	start_flood(a, IBV_QPT_RC, IBV_WR_RDMA_READ);
	run_on(1);
	for (int i = 0; i < POSTS / 10; i++) {
		complete(b, IBV_WR_RDMA_WRITE, .length = 0);
		usleep(MSEC);
	}
	CHECK_EQ(disorder(a, b), before);
	MUST(ibv_destroy_qp(a->qp));
}
