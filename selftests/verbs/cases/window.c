// SPDX-License-Identifier: GPL-2.0
/* Memory windows. Each is b's, over LARGE bytes of its second slot. */
#include "stress.h"

static struct ibv_mw_bind_info span(struct end *end, unsigned int access)
{
	return (struct ibv_mw_bind_info){ end->mr, (uintptr_t)end->buf + SLOT, LARGE, access };
}

/* Connects the ends, and binds a window over a region with no remote rights of its own. */
static struct ibv_mw *open_window(struct end *b, enum ibv_mw_type type, unsigned int access)
{
	struct ibv_mw *mw = MADE(ibv_alloc_mw(b->pd, type));

	b->mr = register_buffer(b, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
	connect_ends(b->peer, b);
	bind_window(b, mw, span(b, access));
	return mw;
}

static void expect_open(struct end *a, uint32_t rkey)
{
	transfer(a, IBV_WR_RDMA_WRITE, .at = SLOT, .length = LARGE, .rkey = rkey);
	transfer(a, IBV_WR_RDMA_READ, .at = SLOT, .length = LARGE, .rkey = rkey);
}

static void expect_shut(struct end *a, size_t at, uint32_t rkey)
{
	scramble(a);
	post(a, IBV_WR_RDMA_WRITE, .at = at, .rkey = rkey);
	expect_access_error(a);
}

TEST(type_1_serves_every_qp_of_its_pd)
{
	struct ibv_mw *mw = open_window(b, IBV_MW_TYPE_1, REMOTE_ACCESS);

	expect_open(a, mw->rkey);
	connect_ends(a, b);
	expect_open(a, mw->rkey);
}

TEST(type_1_rebind_retires_the_old_key)
{
	struct ibv_mw *mw = open_window(b, IBV_MW_TYPE_1, REMOTE_ACCESS);
	uint32_t old = mw->rkey;

	bind_window(b, mw, span(b, REMOTE_ACCESS));
	expect_open(a, mw->rkey);
	expect_shut(a, SLOT, old);
}

TEST(type_1_is_shut_by_an_empty_bind)
{
	struct ibv_mw *mw = open_window(b, IBV_MW_TYPE_1, REMOTE_ACCESS);
	struct ibv_mw_bind_info empty = span(b, REMOTE_ACCESS);

	empty.length = 0;
	bind_window(b, mw, empty);
	expect_shut(a, SLOT, mw->rkey);
}

TEST(type_2_serves_only_the_qp_that_bound_it)
{
	struct ibv_mw *mw = open_window(b, IBV_MW_TYPE_2, REMOTE_ACCESS);

	expect_open(a, mw->rkey);
	connect_ends(a, b);
	expect_shut(a, SLOT, mw->rkey);
}

TEST(type_2_is_shut_by_local_invalidate_and_can_be_bound_again)
{
	struct ibv_mw *mw = open_window(b, IBV_MW_TYPE_2, REMOTE_ACCESS);

	complete(b, IBV_WR_LOCAL_INV, .invalidate = mw->rkey, .length = 0);
	bind_window(b, mw, span(b, REMOTE_ACCESS));
	expect_open(a, mw->rkey);
	complete(b, IBV_WR_LOCAL_INV, .invalidate = mw->rkey, .length = 0);
	expect_shut(a, SLOT, mw->rkey);
}

TEST(type_2_is_shut_by_send_with_invalidate)
{
	struct ibv_mw *mw = open_window(b, IBV_MW_TYPE_2, REMOTE_ACCESS);
	struct ibv_wc wc;

	post_recv(b);
	complete(a, IBV_WR_SEND_WITH_INV, .invalidate = mw->rkey, .length = LARGE);
	wc = expect_recv(b, 0, LARGE);
	CHECK_EQ(wc.invalidated_rkey, mw->rkey);
	expect_data(b, 0, LARGE);
	expect_shut(a, SLOT, mw->rkey);
	skip_on_rxe(b, "rxe sets the kernel's flag for this, which is another bit in user space");
	CHECK_EQ(wc.wc_flags & ~IBV_WC_GRH, IBV_WC_WITH_INV);
}

TEST(type_2_may_be_zero_based)
{
	struct ibv_mw *mw = open_window(b, IBV_MW_TYPE_2, REMOTE_ACCESS | IBV_ACCESS_ZERO_BASED);

	complete(a, IBV_WR_RDMA_WRITE, .remote = (void *)3, .rkey = mw->rkey);
	expect_bytes(b, SLOT + 3, a->shadow, SMALL);
}

TEST(type_2_cannot_be_bound_twice)
{
	struct ibv_mw *mw = open_window(b, IBV_MW_TYPE_2, REMOTE_ACCESS);

	skip_on_rxe(b, RXE_HIDES_LOCAL_ERRORS);
	post_bind(b, mw, span(b, REMOTE_ACCESS));
	expect_send_status(b, 0, IBV_WC_MW_BIND_ERR);
}

TEST(window_grants_only_its_rights)
{
	struct ibv_mw *mw = open_window(b, IBV_MW_TYPE_1, IBV_ACCESS_REMOTE_READ);

	transfer(a, IBV_WR_RDMA_READ, .at = SLOT, .rkey = mw->rkey);
	expect_shut(a, SLOT, mw->rkey);
}

TEST(window_grants_only_its_range)
{
	struct ibv_mw *mw = open_window(b, IBV_MW_TYPE_1, REMOTE_ACCESS);

	skip_on_rxe(b, "rxe checks the region's range, not the window's");
	expect_shut(a, SLOT + LARGE - SMALL + 1, mw->rkey);
}

TEST(window_holds_its_region_until_it_is_freed)
{
	struct ibv_mw *mw = open_window(b, IBV_MW_TYPE_1, REMOTE_ACCESS);
	uint32_t rkey = mw->rkey;

	CHECK(ibv_dereg_mr(b->mr));
	expect_open(a, rkey);
	MUST(ibv_dealloc_mw(mw));
	expect_shut(a, SLOT, rkey);
	MUST(ibv_dereg_mr(b->mr));
}

TEST(bind_cannot_exceed_the_region)
{
	struct ibv_mw_bind_info binds[] = {
		span(b, REMOTE_ACCESS), span(b, REMOTE_ACCESS), span(b, IBV_ACCESS_REMOTE_WRITE),
	};

	skip_on_rxe(b, RXE_HIDES_LOCAL_ERRORS);
	binds[0].length = BUFFER - SLOT + 1;
	binds[1].mr = register_buffer(b, FULL_ACCESS & ~IBV_ACCESS_MW_BIND);
	binds[2].mr = register_buffer(b, IBV_ACCESS_MW_BIND);
	for_each(info, binds) {
		note("bind %td", info - binds);
		connect_ends(a, b);
		post_bind(b, MADE(ibv_alloc_mw(b->pd, IBV_MW_TYPE_2)), *info);
		expect_send_status(b, 0, IBV_WC_MW_BIND_ERR);
	}
}

TEST(type_2_cannot_be_invalidated_from_another_qp)
{
	struct ibv_mw *mw = open_window(b, IBV_MW_TYPE_2, REMOTE_ACCESS);
	struct end other_a = *a, other_b = *b;

	skip_on_rxe(b, "rxe lets any QP invalidate a window");
	connect_ends(&other_a, &other_b);
	post(&other_b, IBV_WR_LOCAL_INV, .invalidate = mw->rkey, .length = 0);
	expect_send_status(&other_b, 0, IBV_WC_LOC_QP_OP_ERR);
	expect_open(a, mw->rkey);
}

TEST(region_that_is_kept_busy_stays_listed)
{
	struct ibv_mw *mw = open_window(b, IBV_MW_TYPE_1, REMOTE_ACCESS);
	long before = count_objects(b);

	skip_on_rxe(b, "rxe deregisters a region under its windows");
	for (int i = 0; i < 2; i++) {
		CHECK_EQ(ibv_dereg_mr(b->mr), EBUSY);
		CHECK_EQ(count_objects(b), before);
	}
	expect_open(a, mw->rkey);
	MUST(ibv_dealloc_mw(mw));
	MUST(ibv_dereg_mr(b->mr));
	CHECK_EQ(count_objects(b), before - 1);
}
