// SPDX-License-Identifier: GPL-2.0
/* Prints the kernel memory that objects take, for the benchmarks to read. */
#include "stress.h"

#define PAIRS 500
#define REGION (64L << 20)

LONG_TEST(of_an_idle_qp, 120 * SECOND)
{
	long before = kernel_memory();

	for (int i = 0; i < PAIRS; i++)
		connect_ends(a, b);
	printf("# kib=%.2f\n", (kernel_memory() - before) / 1024.0 / (2 * PAIRS));
	transfer(a, IBV_WR_SEND);
}

LONG_TEST(of_a_registered_gib, 120 * SECOND)
{
	void *memory = map(REGION, MAP_PRIVATE);
	long before;

	MUST(madvise(memory, REGION, MADV_NOHUGEPAGE));
	memset(memory, 1, REGION);
	before = kernel_memory();
	for (long total = 0; total < 1L << 30; total += REGION)
		MADE(ibv_reg_mr(a->pd, memory, REGION, IBV_ACCESS_LOCAL_WRITE));
	printf("# kib=%ld\n", (kernel_memory() - before) / 1024);
}
