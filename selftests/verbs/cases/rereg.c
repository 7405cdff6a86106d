// SPDX-License-Identifier: GPL-2.0
/* Re-registration of b's region. Its keys stay the same. */
#include "fixture.h"

#define TRANSLATION IBV_REREG_MR_CHANGE_TRANSLATION
#define ACCESS IBV_REREG_MR_CHANGE_ACCESS

static void reregister(struct end *end, int flags, void *memory, size_t length, int access)
{
	struct ibv_mr before = *end->mr;

	MUST(ibv_rereg_mr(end->mr, flags, end->pd, memory, length, access));
	CHECK_EQ(end->mr->lkey, before.lkey);
	CHECK_EQ(end->mr->rkey, before.rkey);
}

static void expect_refusal(struct end *end, int error, int flags, void *memory, int access)
{
	CHECK_EQ(ibv_rereg_mr(end->mr, flags, end->pd, memory, BUFFER, access), IBV_REREG_MR_ERR_CMD);
	CHECK_EQ(errno, error);
}

static void expect_usable(struct end *a)
{
	transfer(a, IBV_WR_SEND, .length = LARGE);
	transfer(a, IBV_WR_RDMA_WRITE, .at = BUFFER - LARGE, .length = LARGE);
	transfer(a, IBV_WR_RDMA_READ, .length = LARGE);
}

/* Moves @end's region to new memory, which is all zeros. */
static void move_buffer(struct end *end, int flags, int access)
{
	expect_untouched(end);
	end->buf = map(BUFFER, MAP_PRIVATE);
	memset(end->shadow, 0, BUFFER);
	reregister(end, TRANSLATION | flags, end->buf, BUFFER, access);
}

TEST(region_moves_to_other_memory)
{
	uint8_t *old = b->buf;

	connect_ends(a, b);
	move_buffer(b, 0, 0);
	expect_usable(a);
	post(a, IBV_WR_RDMA_WRITE, .remote = old);
	expect_access_error(a);
}

TEST(region_shrinks)
{
	connect_ends(a, b);
	reregister(b, TRANSLATION, b->buf + 1, SMALL, 0);
	transfer(a, IBV_WR_RDMA_WRITE, .at = 1);
	post(a, IBV_WR_RDMA_WRITE, .at = 2);
	expect_access_error(a);
}

TEST(rights_are_taken_away)
{
	connect_ends(a, b);
	reregister(b, ACCESS, NULL, 0, IBV_ACCESS_REMOTE_READ);
	transfer(a, IBV_WR_RDMA_READ);
	post(a, IBV_WR_RDMA_WRITE, .at = SLOT);
	expect_access_error(a);
}

/* Untouched memory that is pinned for reading may be the page of zeros that everyone shares. */
TEST(right_to_write_is_added_to_memory_that_was_pinned_for_reading)
{
	uint8_t *untouched = map(PAGE, MAP_PRIVATE);

	use_buffer(b, map(BUFFER, MAP_PRIVATE), IBV_ACCESS_REMOTE_READ);
	connect_ends(a, b);
	reregister(b, ACCESS, NULL, 0, FULL_ACCESS);
	transfer(a, IBV_WR_RDMA_WRITE, .length = LARGE);
	for (int i = 0; i < PAGE; i++)
		CHECK_EQ(untouched[i], 0);
}

/* Puts new pages at @end's buffer. The old ones stay in view at the result. */
static uint8_t *map_anew(struct end *end)
{
	uint8_t *old = map(BUFFER, MAP_PRIVATE);

	CHECK(mremap(end->buf, BUFFER, BUFFER, MREMAP_MAYMOVE | MREMAP_FIXED, old) == old);
	CHECK(mmap(end->buf, BUFFER, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
		   -1, 0) == end->buf);
	return old;
}

TEST(change_of_rights_keeps_the_pages_of_a_range_that_was_mapped_anew)
{
	const int earlier[] = { IBV_ACCESS_REMOTE_READ, FULL_ACCESS };

	for_each(access, earlier) {
		uint8_t *address = map(BUFFER, MAP_PRIVATE);

		use_buffer(b, address, *access);
		connect_ends(a, b);
		b->buf = map_anew(b);
		reregister(b, ACCESS, NULL, 0, IBV_ACCESS_REMOTE_READ);
		reregister(b, ACCESS, NULL, 0, FULL_ACCESS);
		complete(a, IBV_WR_RDMA_WRITE, .remote = address, .length = LARGE);
		expect_data(b, 0, LARGE);
		for (int i = 0; i < LARGE; i++)
			CHECK_EQ(address[i], 0);
	}
}

/* The new mapping says nothing about the process's right to the old pages. */
TEST(right_to_write_is_refused_for_shared_pages_that_were_mapped_over)
{
	uint8_t *address = map(BUFFER, MAP_SHARED);

	use_buffer(b, address, IBV_ACCESS_REMOTE_READ);
	connect_ends(a, b);
	b->buf = map_anew(b);
	expect_refusal(b, EACCES, ACCESS, NULL, FULL_ACCESS);
	post(a, IBV_WR_RDMA_WRITE, .remote = address);
	expect_access_error(a);
}

TEST(right_to_write_is_refused_for_read_only_memory)
{
	MUST(mprotect(b->buf, BUFFER, PROT_READ));
	b->mr = register_buffer(b, IBV_ACCESS_REMOTE_READ);
	connect_ends(a, b);
	expect_refusal(b, EFAULT, ACCESS, NULL, FULL_ACCESS);
	complete(a, IBV_WR_RDMA_READ);
	expect_data(a, 0, SMALL);
	post(a, IBV_WR_RDMA_WRITE, .at = SLOT);
	expect_access_error(a);
}

TEST(region_moves_to_another_pd)
{
	struct ibv_pd *old = b->pd;

	connect_ends(a, b);
	b->pd = MADE(ibv_alloc_pd(b->context));
	reregister(b, IBV_REREG_MR_CHANGE_PD, NULL, 0, 0);
	post(a, IBV_WR_RDMA_WRITE);
	expect_access_error(a);

	MUST(ibv_destroy_qp(b->qp));
	MUST(ibv_dealloc_pd(old));
	CHECK_EQ(ibv_dealloc_pd(b->pd), EBUSY);
	connect_ends(a, b);
	expect_usable(a);
}

TEST(region_becomes_on_demand_and_pinned_again)
{
	connect_ends(a, b);
	move_buffer(b, ACCESS, ON_DEMAND);
	expect_usable(a);
	move_buffer(b, ACCESS, FULL_ACCESS);
	expect_usable(a);
}

TEST(failure_leaves_the_region_as_it_was)
{
	uint8_t *hole = map(BUFFER, MAP_PRIVATE);

	connect_ends(a, b);
	MUST(mprotect(hole + PAGE, PAGE, PROT_NONE));
	expect_refusal(b, EFAULT, TRANSLATION, hole, 0);
	expect_refusal(b, EINVAL, ACCESS, NULL, IBV_ACCESS_REMOTE_WRITE);
	expect_usable(a);
}

TEST(region_is_busy_while_a_window_is_bound)
{
	struct ibv_mw *mw = MADE(ibv_alloc_mw(b->pd, IBV_MW_TYPE_1));

	connect_ends(a, b);
	bind_window(b, mw, (struct ibv_mw_bind_info){ b->mr, (uintptr_t)b->buf, SLOT, REMOTE_ACCESS });
	expect_refusal(b, EBUSY, ACCESS, NULL, IBV_ACCESS_LOCAL_WRITE);
	transfer(a, IBV_WR_RDMA_WRITE, .rkey = mw->rkey);
	MUST(ibv_dealloc_mw(mw));
	reregister(b, ACCESS, NULL, 0, IBV_ACCESS_LOCAL_WRITE);
}
