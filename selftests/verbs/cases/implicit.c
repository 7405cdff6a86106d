// SPDX-License-Identifier: GPL-2.0
/* Implicit on-demand paging in b's process. With MEMORY=implicit, other cases use it too. */

#include <signal.h>
#include <sys/wait.h>

#include "stress.h"

#define MIB (1L << 20)
#define GIB (1L << 30)

static void connect_implicit(struct end *a, struct end *b)
{
	b->mr = MADE(try_register_implicit(b, ON_DEMAND));
	connect_ends(a, b);
}

/* Fresh bytes go there and come back, and the process sees the same. */
static void expect_reachable(struct end *a, uint8_t *memory, uint32_t length)
{
	scramble(a);
	complete(a, IBV_WR_RDMA_WRITE, .remote = memory, .length = length);
	MUST(memcmp(memory, a->shadow, length));
	memory[0] ^= 0xff;
	complete(a, IBV_WR_RDMA_READ, .remote = memory, .length = length);
	expect_bytes(a, 0, memory, length);
}

#define expect_reachable(...) TRACED(expect_reachable(__VA_ARGS__))

/* The responder need not fail too: it carries on if the READ has come again while the page was sought. */
static void expect_denied(struct end *a, enum ibv_wr_opcode opcode, void *address)
{
	post(a, opcode, .remote = address);
	expect_send_status(a, 0, IBV_WC_REM_ACCESS_ERR);
	connect_ends(a, a->peer);
}

#define expect_denied(...) TRACED(expect_denied(__VA_ARGS__))

TEST(one_key_reaches_stack_heap_data_and_later_mappings)
{
	static uint8_t data[LARGE];
	uint8_t stack[LARGE], *aligned;

	CHECK(b->device.odp_caps.general_caps & IBV_ODP_SUPPORT_IMPLICIT);
	connect_implicit(a, b);
	expect_reachable(a, stack, LARGE);
	expect_reachable(a, data, LARGE);
	expect_reachable(a, MADE(malloc(LARGE)), LARGE);
	expect_reachable(a, map(LARGE, MAP_SHARED), LARGE);
	/* Across a boundary of every size at which the driver might cut the address space. */
	aligned = (uint8_t *)(((uintptr_t)map(2 * GIB, MAP_PRIVATE | MAP_NORESERVE) + GIB) & -GIB);
	expect_reachable(a, aligned - SMALL, BUFFER);
}

TEST(grants_no_more_than_the_key_and_the_mapping_do)
{
	uint8_t *memory = map(PAGE, MAP_PRIVATE);

	connect_implicit(a, b);
	expect_denied(a, IBV_WR_RDMA_READ, NULL);
	expect_denied(a, IBV_WR_RDMA_READ, (void *)0xffff888000000000);
	expect_denied(a, IBV_WR_RDMA_READ, (void *)(-2L * SMALL));
	expect_denied(a, IBV_WR_RDMA_READ, (void *)-1L);
	expect_reachable(a, memory, SMALL);
	MUST(mprotect(memory, PAGE, PROT_READ));
	expect_denied(a, IBV_WR_RDMA_WRITE, memory);
	MUST(mprotect(memory, PAGE, PROT_NONE));
	expect_denied(a, IBV_WR_RDMA_READ, memory);

	b->mr = MADE(try_register_implicit(b, IBV_ACCESS_REMOTE_READ));
	transfer(a, IBV_WR_RDMA_READ);
	expect_denied(a, IBV_WR_RDMA_WRITE, b->buf);
	CHECK(!ibv_reg_mr(b->pd, NULL, SIZE_MAX, FULL_ACCESS));
	REFUSED(ibv_reg_mr(b->pd, (void *)PAGE, SIZE_MAX, ON_DEMAND), EINVAL);
	REFUSED(try_register_implicit(b, IBV_ACCESS_HUGETLB), EINVAL);
}

TEST(follows_munmap_and_mremap)
{
	uint8_t *old = map(BUFFER, MAP_PRIVATE), *new = map(BUFFER, MAP_PRIVATE);

	connect_implicit(a, b);
	expect_reachable(a, new, BUFFER);
	expect_reachable(a, old, BUFFER);
	CHECK(mremap(old, BUFFER, BUFFER, MREMAP_MAYMOVE | MREMAP_FIXED, new) == new);
	/* Or a new QP's ring could be mapped there. */
	post(a, IBV_WR_RDMA_READ, .remote = old);
	expect_send_status(a, 0, IBV_WC_REM_ACCESS_ERR);
	CHECK(mmap(old, BUFFER, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == old);
	connect_ends(a, b);
	expect_reachable(a, old, BUFFER);
	scramble(a);
	complete(a, IBV_WR_RDMA_READ, .remote = new, .length = BUFFER);
	expect_bytes(a, 0, new, BUFFER);
	MUST(munmap(new, BUFFER));
	expect_denied(a, IBV_WR_RDMA_WRITE, new);
}

TEST(stays_with_the_parent_after_fork)
{
	uint8_t *memory = map(LARGE, MAP_PRIVATE), before[LARGE];
	int wake[2], status;
	pid_t child;

	connect_implicit(a, b);
	expect_reachable(a, memory, LARGE);
	memcpy(before, memory, LARGE);
	MUST(pipe(wake));
	child = fork();
	if (!child)
		_exit(read(wake[0], &status, 1) != 1 || memcmp(memory, before, LARGE));
	expect_reachable(a, memory, LARGE);
	CHECK_EQ(write(wake[1], "", 1), 1);
	CHECK(waitpid(child, &status, 0) == child && !status);
	expect_reachable(a, memory, LARGE);
}

/* The child registers its own address space in the context that it has inherited. */
TEST(reaches_nothing_once_its_process_has_exited)
{
	uint32_t *key = map(PAGE, MAP_SHARED);
	uint8_t *memory = map(PAGE, MAP_PRIVATE);
	pid_t child;

	child = fork();
	if (!child) {
		memset(memory, 0x5a, PAGE);
		*key = MADE(try_register_implicit(b, ON_DEMAND))->rkey;
		pause();
	}
	connect_ends(a, b);
	WAIT_UNTIL(*(volatile uint32_t *)key);
	complete(a, IBV_WR_RDMA_READ, .remote = memory, .rkey = *key);
	expect_bytes(a, 0, memset(malloc(SMALL), 0x5a, SMALL), SMALL);
	MUST(kill(child, SIGKILL));
	CHECK_EQ(waitpid(child, NULL, 0), child);

	post(a, IBV_WR_RDMA_READ, .remote = memory, .rkey = *key);
	expect_send_status(a, 0, IBV_WC_REM_ACCESS_ERR);
	connect_ends(a, b);
	post(a, IBV_WR_RDMA_READ, .remote = (uint8_t *)&child, .rkey = *key, .length = 1);
	expect_send_status(a, 0, IBV_WC_REM_ACCESS_ERR);
}

TEST(can_be_reregistered)
{
	const int both = IBV_REREG_MR_CHANGE_TRANSLATION | IBV_REREG_MR_CHANGE_ACCESS;
	uint8_t *memory = map(PAGE, MAP_PRIVATE);

	connect_ends(a, b);
	b->mr = MADE(try_register_implicit(b, IBV_ACCESS_REMOTE_READ));
	MUST(ibv_rereg_mr(b->mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, ON_DEMAND));
	expect_reachable(a, memory, SMALL);
	MUST(ibv_rereg_mr(b->mr, both, NULL, b->buf, BUFFER, FULL_ACCESS));
	transfer(a, IBV_WR_RDMA_WRITE);
	expect_denied(a, IBV_WR_RDMA_WRITE, memory);
}

static int prefetch(struct end *end, enum ibv_advise_mr_advice advice, void *start, uint32_t length)
{
	struct ibv_sge range = { (uintptr_t)start, length, end->mr->lkey };

	return ibv_advise_mr(end->pd, advice, IBV_ADVISE_MR_FLAG_FLUSH, &range, 1);
}

static long slab(void)
{
	return read_field("/proc/meminfo", "SUnreclaim:") << 10;
}

/* Each page has its own stretch of the address space, which is the worst case. */
LONG_TEST(memory_follows_the_pages_touched_and_not_the_span, 300 * SECOND)
{
	const long pages = 4096, stride = 256 * MIB, slack = 3 * MIB;
	uint8_t *span = map(pages * stride, MAP_PRIVATE | MAP_NORESERVE);
	long start, used;

	if (!access("/sys/kernel/debug/kmemleak", F_OK))
		skip("this kernel's checkers enlarge each object, and keep it after it is freed");
	MUST(madvise(span, pages * stride, MADV_NOHUGEPAGE));
	start = slab();
	connect_implicit(a, b);
	MUST(prefetch(b, IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT, span, 3 * GIB));
	CHECK(slab() < start + slack);
	for (long i = 0; i < pages; i++)
		complete(a, IBV_WR_RDMA_WRITE, .remote = span + i * stride);
	used = slab() - start;
	printf("# %ld bytes for each page\n", used / pages);
	CHECK_BETWEEN(used, 2 * slack, pages * PAGE);

	MUST(munmap(span, pages * stride));
	WAIT_UNTIL(slab() < start + slack);
	for (long i = 0; i < pages; i++)
		CHECK_EQ(prefetch(b, IBV_ADVISE_MR_ADVICE_PREFETCH, span + i * stride + MIB, 1), EFAULT);
	CHECK(slab() < start + slack);
}
