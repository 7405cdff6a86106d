// SPDX-License-Identifier: GPL-2.0
/* Atomics, ATOMIC WRITE and FLUSH. */
#include "fixture.h"

#define VALUE 0x0123456789abcdefULL
#define FLUSH_RIGHT IBV_ACCESS_FLUSH_GLOBAL

TEST(fetch_and_add_returns_the_old_value_and_wraps)
{
	connect_ends(a, b);
	set_word(b, 8, VALUE);
	complete(a, IBV_WR_ATOMIC_FETCH_AND_ADD, .at = 8, .compare_add = -VALUE + 5);
	expect_word(a, 8, VALUE);
	expect_word(b, 8, 5);
}

TEST(compare_and_swap_swaps_only_on_a_match)
{
	connect_ends(a, b);
	set_word(b, 0, VALUE);
	complete(a, IBV_WR_ATOMIC_CMP_AND_SWP, .compare_add = VALUE ^ 1ULL << 63, .swap = 7);
	expect_word(a, 0, VALUE);
	expect_untouched(b);
	set_word(a, 0, 0);
	complete(a, IBV_WR_ATOMIC_CMP_AND_SWP, .compare_add = VALUE, .swap = 7);
	expect_word(a, 0, VALUE);
	expect_word(b, 0, 7);
}

TEST(adds_from_two_qps_each_see_a_different_value)
{
	struct end c = *a, d = *b;
	const uint64_t *results = (void *)a->buf;
	uint64_t seen = 0;

	c.scq = create_cq(a, 16);
	connect_ends(a, b);
	connect_ends(&c, &d);
	set_word(b, 0, 0);
	for (int i = 0; i < 32; i++) {
		struct end *from = i % 2 ? &c : a;

		post(from, IBV_WR_ATOMIC_FETCH_AND_ADD, .id = i, .local = a->buf + 8 * i,
		     .compare_add = 1);
	}
	for (int i = 0; i < 32; i++) {
		expect_done(i % 2 ? &c : a, i, IBV_WC_FETCH_ADD);
		CHECK(results[i] < 32);
		seen |= 1ULL << results[i];
	}
	CHECK_EQ(seen, UINT32_MAX);
	ignore_data(a, 0, 32 * 8);
	expect_word(b, 0, 32);
}

/* ibv_post_send() would refuse this itself. */
TEST(misaligned_atomic_is_an_invalid_request)
{
	struct ibv_qp_ex *qp;

	connect_ends(a, b, .send_ops = IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD);
	qp = start_work(a);
	ibv_wr_atomic_fetch_add(qp, b->mr->rkey, (uintptr_t)b->buf + 4, 1);
	ibv_wr_set_sge(qp, a->mr->lkey, (uintptr_t)a->buf, 8);
	MUST(ibv_wr_complete(qp));
	expect_send_status(a, 0, IBV_WC_REM_INV_REQ_ERR);
	expect_failed_responder(b);
	skip_on_rxe(b, "rxe has no event for an invalid request");
	expect_event(b, IBV_EVENT_QP_REQ_ERR, responder(b));
}

static void post_atomic_write(struct end *a, uint32_t rkey)
{
	struct ibv_qp_ex *qp;

	connect_ends(a, a->peer, .send_ops = IBV_QP_EX_WITH_ATOMIC_WRITE);
	qp = start_work(a);
	ibv_wr_atomic_write(qp, rkey, (uintptr_t)a->peer->buf + 16, &(uint64_t){ VALUE });
	MUST(ibv_wr_complete(qp));
}

TEST(atomic_write_stores_eight_bytes)
{
	post_atomic_write(a, b->mr->rkey);
	expect_done(a, 0, IBV_WC_ATOMIC_WRITE);
	expect_word(b, 16, VALUE);
	transfer(a, IBV_WR_RDMA_READ);
}

TEST(atomic_write_needs_the_right_to_write)
{
	post_atomic_write(a, register_buffer(b, FULL_ACCESS & ~IBV_ACCESS_REMOTE_WRITE)->rkey);
	expect_access_error(a);
}

static void connect_for_flush(struct end *a, struct end *b)
{
	connect_ends(a, b, .send_ops = IBV_QP_EX_WITH_FLUSH, .access = REMOTE_ACCESS | FLUSH_RIGHT);
}

static void post_flush(struct end *a, uint32_t rkey, size_t length, uint8_t level)
{
	struct ibv_qp_ex *qp = start_work(a);

	ibv_wr_flush(qp, rkey, (uintptr_t)a->peer->buf, length, IBV_FLUSH_GLOBAL, level);
	MUST(ibv_wr_complete(qp));
}

TEST(flush_completes_once_earlier_writes_are_visible)
{
	const uint8_t levels[] = { IBV_FLUSH_RANGE, IBV_FLUSH_MR };

	b->mr = register_buffer(b, FULL_ACCESS | FLUSH_RIGHT);
	connect_for_flush(a, b);
	for_each(level, levels) {
		scramble(a);
		post(a, IBV_WR_RDMA_WRITE, .length = LARGE, .flags = 0);
		post_flush(a, b->mr->rkey, LARGE, *level);
		expect_done(a, 0, IBV_WC_FLUSH);
		expect_data(b, 0, LARGE);
	}
}

TEST(flush_needs_its_right_and_a_range_in_the_region)
{
	connect_for_flush(a, b);
	post_flush(a, b->mr->rkey, SMALL, IBV_FLUSH_RANGE);
	expect_access_error(a);

	connect_for_flush(a, b);
	post_flush(a, register_buffer(b, FULL_ACCESS | FLUSH_RIGHT)->rkey, BUFFER + 1,
		   IBV_FLUSH_RANGE);
	expect_access_error(a);
}
