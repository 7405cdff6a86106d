// SPDX-License-Identifier: GPL-2.0
/* Resizing and overflowing a CQ. */
#include "fixture.h"

static void post_writes(struct end *a, int first, int count)
{
	for (int i = first; i < first + count; i++)
		post(a, IBV_WR_RDMA_WRITE, .id = i, .at = i * SMALL);
}

static void expect_writes(struct end *a, int first, int count)
{
	for (int i = first; i < first + count; i++)
		expect_done(a, i, IBV_WC_RDMA_WRITE);
	expect_data(a->peer, first * SMALL, count * SMALL);
}

/* Lets the sends so far complete, without polling for them. */
static void let_sends_complete(struct end *a)
{
	post(a, IBV_WR_SEND, .length = 0, .flags = 0);
	post_recv(a->peer);
	expect_recv(a->peer, 0, 0);
	/* The reply follows the acknowledgements. */
	post_recv(a);
	complete(a->peer, IBV_WR_SEND, .length = 0);
	expect_recv(a, 0, 0);
	usleep(QUIET);
}

TEST(resize_keeps_completions_in_order)
{
	a->scq = create_cq(a, 7);
	connect_ends(a, b);
	/* Leave the entries wrapped round the end of the ring. */
	post_writes(a, 0, 5);
	expect_writes(a, 0, 5);
	post_writes(a, 5, 6);
	let_sends_complete(a);

	CHECK_EQ(ibv_resize_cq(a->scq, 2), EINVAL);
	MUST(ibv_resize_cq(a->scq, 64));
	CHECK(a->scq->cqe >= 64);
	post_writes(a, 11, 10);
	expect_writes(a, 5, 16);

	MUST(ibv_resize_cq(a->scq, 2));
	post_writes(a, 21, 2);
	expect_writes(a, 21, 2);
}

/* Most are copied with the CQ unlocked, while the flush is still adding more. */
TEST(resize_keeps_thousands_of_completions_that_are_still_arriving)
{
	const int count = 4000;

	a->rcq = create_cq(a, count);
	connect_ends(a, b, .depth = count, .sges = 1);
	for (int i = 0; i < count; i++)
		post_recv(a, .id = i);
	move_to(a, IBV_QPS_ERR);
	for (int i = 0; i < 4; i++)
		MUST(ibv_resize_cq(a->rcq, count << i));
	for (int i = 0; i < count; i++)
		expect_recv_status(a, i, IBV_WC_WR_FLUSH_ERR);
	expect_no_completion(a->rcq);
}

TEST(resize_keeps_the_arming)
{
	connect_ends(a, b);
	MUST(ibv_req_notify_cq(b->rcq, false));
	MUST(ibv_resize_cq(b->rcq, 1000));
	transfer(a, IBV_WR_SEND);
	CHECK(cq_event(b->rcq, PATIENCE));
}

TEST(holds_what_it_reports_and_overflows_on_one_more)
{
	a->scq = create_cq(a, 4);
	connect_ends(a, b, .depth = a->scq->cqe + 1);
	post_writes(a, 0, a->scq->cqe);
	CHECK(!async_event(a, IBV_EVENT_CQ_ERR, a->scq, 3 * QUIET));
	post(a, IBV_WR_RDMA_WRITE, .length = 0);
	expect_event(a, IBV_EVENT_CQ_ERR, a->scq);
	expect_writes(a, 0, a->scq->cqe);
}

TEST(overflow_is_fatal_to_the_qp)
{
	skip_on_rxe(a, "rxe has no event for a fatal QP error");
	a->scq = create_cq(a, 1);
	connect_ends(a, b, .depth = a->scq->cqe + 1);
	for (int i = 0; i <= a->scq->cqe; i++)
		post(a, IBV_WR_RDMA_WRITE, .length = 0);
	expect_event(a, IBV_EVENT_QP_FATAL, a->qp);
	expect_state(a, IBV_QPS_ERR);
}
