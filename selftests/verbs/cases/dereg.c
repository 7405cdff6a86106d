// SPDX-License-Identifier: GPL-2.0
/* Prints what it costs to deregister a region that has been used, for the benchmarks to read. */
#include <pthread.h>

#include "stress.h"

#define REGIONS 201
#define REGION (16 * PAGE)

/* Each region is the target of one WRITE and the source of another. */
static void time_regions(struct end *a, struct end *b)
{
	struct ibv_mr *lasting = b->mr;
	long times[REGIONS];

	connect_ends(a, b);
	for_each(time, times) {
		b->mr = MADE(ibv_reg_mr(b->pd, b->buf, REGION, IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS));
		complete(a, IBV_WR_RDMA_WRITE);
		complete(b, IBV_WR_RDMA_WRITE);

		*time = nanoseconds(CLOCK_MONOTONIC);
		MUST(ibv_dereg_mr(b->mr));
		*time = nanoseconds(CLOCK_MONOTONIC) - *time;
	}
	printf("# dereg_us=%.2f\n", median(times, REGIONS) / 1000.0);
	b->mr = lasting;
	expect_data(b, 0, SMALL);
}

LONG_TEST(on_idle_cpus, 110 * SECOND)
{
	time_regions(a, b);
}

static void *spin_on(void *cpu)
{
	run_on((long)cpu);
	for (;;)
		;
	return NULL;
}

LONG_TEST(on_busy_cpus, 110 * SECOND)
{
	pthread_t thread;

	for (long cpu = 0; cpu < sysconf(_SC_NPROCESSORS_ONLN); cpu++)
		MUST(pthread_create(&thread, NULL, spin_on, (void *)cpu));
	time_regions(a, b);
}
