// SPDX-License-Identifier: GPL-2.0
/* Shared receive queues. */
#include "fixture.h"

/* Receive N is for slot N. */
static void offer(struct end *b, int first, int last)
{
	for (int slot = first; slot <= last; slot++)
		post_recv(b, .id = slot, .at = slot * SLOT);
}

static void consume(struct end *a, int slot)
{
	complete(a, IBV_WR_SEND, .at = slot * SLOT, .length = LARGE);
	expect_recv(a->peer, slot, LARGE);
	expect_data(a->peer, slot * SLOT, LARGE);
}

static struct ibv_srq_attr query_srq(struct end *end)
{
	struct ibv_srq_attr attr;

	MUST(ibv_query_srq(end->srq, &attr));
	return attr;
}

static int resize_srq(struct end *end, uint32_t depth)
{
	return ibv_modify_srq(end->srq, &(struct ibv_srq_attr){ .max_wr = depth }, IBV_SRQ_MAX_WR);
}

TEST(two_qps_take_receives_in_order)
{
	create_srq(b, SLOTS);

	struct end c = *a, d = *b;

	connect_ends(a, b);
	connect_ends(&c, &d);
	offer(b, 0, 3);
	for (int slot = 0; slot < 4; slot++)
		consume(slot % 2 ? &c : a, slot);
}

TEST(unreliable_qps_use_it_too)
{
	create_srq(b, SLOTS);
	connect_ends(a, b, .type = IBV_QPT_UD);
	transfer(a, IBV_WR_SEND);
	connect_ends(a, b, .type = IBV_QPT_UC);
	transfer(a, IBV_WR_SEND, .length = LARGE);
}

TEST(empty_queue_makes_the_sender_wait)
{
	create_srq(b, SLOTS);
	connect_ends(a, b);
	post(a, IBV_WR_SEND);
	expect_no_completion(a->scq);
	offer(b, 0, 0);
	expect_recv(b, 0, SMALL);
	expect_data(b, 0, SMALL);
}

TEST(limit_fires_once_when_the_queue_falls_below_it)
{
	create_srq(b, SLOTS);
	connect_ends(a, b);
	offer(b, 0, 3);
	MUST(ibv_modify_srq(b->srq, &(struct ibv_srq_attr){ .srq_limit = 3 }, IBV_SRQ_LIMIT));
	CHECK_EQ(query_srq(b).srq_limit, 3);

	consume(a, 0);
	CHECK(!async_event(b, IBV_EVENT_SRQ_LIMIT_REACHED, b->srq, QUIET));
	consume(a, 1);
	expect_event(b, IBV_EVENT_SRQ_LIMIT_REACHED, b->srq);
	CHECK_EQ(query_srq(b).srq_limit, 0);
	consume(a, 2);
	CHECK(!async_event(b, IBV_EVENT_SRQ_LIMIT_REACHED, b->srq, QUIET));
}

TEST(resize_keeps_what_is_posted)
{
	create_srq(b, 3);
	connect_ends(a, b);
	/* Leave the entries wrapped round the end of the ring. */
	offer(b, 0, 1);
	consume(a, 0);
	consume(a, 1);
	offer(b, 2, 4);

	CHECK_EQ(resize_srq(b, 1), EINVAL);
	MUST(resize_srq(b, 64));
	CHECK(query_srq(b).max_wr >= 64);
	offer(b, 5, 7);
	for (int slot = 2; slot <= 7; slot++)
		consume(a, slot);
}

TEST(resize_keeps_more_than_is_copied_under_the_lock)
{
	const int count = 200;

	create_srq(b, count);
	connect_ends(a, b);
	for (int i = 0; i < count; i++)
		post_recv(b, .id = i);
	MUST(resize_srq(b, 4 * count));
	for (int i = 0; i < count; i++) {
		complete(a, IBV_WR_SEND, .length = 0);
		expect_recv(b, i, 0);
	}
}

TEST(qp_in_error_reports_its_last_wqe_and_leaves_the_rest)
{
	create_srq(b, SLOTS);
	connect_ends(a, b);
	offer(b, 0, 1);
	consume(a, 0);
	move_to(b, IBV_QPS_ERR);
	expect_event(b, IBV_EVENT_QP_LAST_WQE_REACHED, b->qp);
	connect_ends(a, b);
	consume(a, 1);
}
