// SPDX-License-Identifier: GPL-2.0
/*
 * What watching a send ring costs, and how soon it notices a doorbell. These
 * need counted mode: one CPU, and a clock that the host's load does not reach.
 */
#include <sched.h>

#include "direct.h"

#define QPS 8
#define DEPTH 31
#define LONGEST_PAUSE (4 * MSEC)

static long idle_time(void)
{
	FILE *file = MADE(fopen("/proc/uptime", "r"));
	double seconds;

	CHECK_EQ(fscanf(file, "%*f %lf", &seconds), 1);
	fclose(file);
	return seconds * SECOND;
}

TEST(idle_ring_costs_almost_nothing)
{
	long start, idle;

	watch_new_qps();
	connect_ends(a, b);
	transfer(a, IBV_WR_RDMA_WRITE);
	start = now();
	idle = idle_time();
	sleep(3);
	CHECK_BETWEEN(100 * (idle_time() - idle) / (now() - start), 97, 100);
}

TEST(idle_ring_is_noticed_in_time)
{
	struct queues queues;

	use_stamps(a, b);
	watch_new_qps();
	connect_ends(a, b);
	/* The first may wait for the neighbour's address. */
	transfer(a, IBV_WR_RDMA_WRITE);
	queues = queues_of(a);
	for (int i = 0; i < 20; i++) {
		long posted;

		usleep(100 * MSEC + i * LONGEST_PAUSE / 7);
		posted = nanoseconds(CLOCK_MONOTONIC);
		CHECK(post_directly(a, &queues.send, IBV_WR_RDMA_WRITE, 0, 0));
		usleep(3 * LONGEST_PAUSE);
		CHECK_BETWEEN(expect_stamp(a->scq).ticks - posted, 0, NS(LONGEST_PAUSE + MSEC));
	}
}

/* At idle priority, this thread gets only the time that the kernel leaves. */
TEST(rings_that_are_kept_full_take_at_most_half_a_cpu)
{
	struct end from[QPS], to[QPS];
	struct queues queues[QPS];
	long start, own, done = 0;

	a->scq = create_cq(a, 2 * QPS * (DEPTH + 1));
	watch_new_qps();
	for (int i = 0; i < QPS; i++) {
		from[i] = *a;
		to[i] = *b;
		connect_ends(&from[i], &to[i], .depth = DEPTH);
		queues[i] = queues_of(&from[i]);
	}
	MUST(sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){}));
	start = now();
	own = nanoseconds(CLOCK_THREAD_CPUTIME_ID);
	while (now() - start < 300 * MSEC) {
		for (int i = 0; i < QPS; i++) {
			for (; roxidedv_peek_cqe(&queues[i].sent); done++)
				CHECK_EQ(take_cqe(&queues[i].sent).status, IBV_WC_SUCCESS);
			for (int n = 0; n < DEPTH; n++)
				post_directly(&from[i], &queues[i].send, IBV_WR_RDMA_WRITE, 0, 0);
		}
	}
	own = nanoseconds(CLOCK_THREAD_CPUTIME_ID) - own;
	CHECK(done > 1000);
	CHECK_BETWEEN(100 * own / NS(now() - start), 40, 100);
}
