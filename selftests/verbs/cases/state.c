// SPDX-License-Identifier: GPL-2.0
/* What a connected QP does in each state, and on the way between them. */
#include "fixture.h"

TEST(error_completes_earlier_work_and_flushes_later_work_in_order)
{
	connect_ends(a, b);
	for (int i = 0; i < 3; i++)
		post_recv(a, .id = i, .at = SLOT);
	/* The first waits for a receive, so that all five are queued together. */
	post(a, IBV_WR_SEND, .id = 0);
	post(a, IBV_WR_RDMA_WRITE, .id = 1, .rkey = b->mr->rkey ^ 1);
	for (int i = 2; i < 5; i++)
		post(a, IBV_WR_RDMA_WRITE, .id = i, .at = SLOT, .flags = 0);
	post_recv(b);

	expect_done(a, 0, IBV_WC_SEND);
	expect_send_status(a, 1, IBV_WC_REM_ACCESS_ERR);
	for (int i = 2; i < 5; i++)
		expect_send_status(a, i, IBV_WC_WR_FLUSH_ERR);
	for (int i = 0; i < 3; i++)
		expect_recv_status(a, i, IBV_WC_WR_FLUSH_ERR);
	expect_data(b, 0, SMALL);
}

TEST(local_error_waits_for_the_work_before_it)
{
	skip_on_rxe(a, RXE_HIDES_LOCAL_ERRORS);
	connect_ends(a, b);
	post(a, IBV_WR_SEND, .id = 0);
	post(a, IBV_WR_SEND, .id = 1, .lkey = a->mr->lkey ^ 1);
	post_recv(b);
	expect_done(a, 0, IBV_WC_SEND);
	expect_send_status(a, 1, IBV_WC_LOC_PROT_ERR);
	expect_data(b, 0, SMALL);
}

TEST(moving_to_error_flushes_both_queues_and_later_posts)
{
	connect_ends(a, b);
	post_recv(a, .id = 1);
	post(a, IBV_WR_SEND, .id = 2);
	move_to(a, IBV_QPS_ERR);
	expect_recv_status(a, 1, IBV_WC_WR_FLUSH_ERR);
	expect_send_status(a, 2, IBV_WC_WR_FLUSH_ERR);
	post(a, IBV_WR_RDMA_WRITE, .id = 3);
	expect_send_status(a, 3, IBV_WC_WR_FLUSH_ERR);
}

/* This is how programs drain a QP. The stock provider tells the kernel of no receive. */
TEST(receive_posted_in_error_is_flushed_with_no_later_verb)
{
	skip_on_rxe(a, "rxe never looks for it");
	connect_ends(a, b);
	move_to(a, IBV_QPS_ERR);
	for (long pause = 1; pause < SECOND; pause *= 70) {
		post(a, IBV_WR_SEND, .id = 1);
		usleep(pause);
		post_recv(a, .id = 2);
		expect_send_status(a, 1, IBV_WC_WR_FLUSH_ERR);
		expect_recv_status(a, 2, IBV_WC_WR_FLUSH_ERR);
	}
}

static void reset_and_reconnect(struct end *a, struct end *b)
{
	move_to(a, IBV_QPS_RESET);
	move_to(b, IBV_QPS_RESET);
	a->options.psn += 1000;
	b->options.psn += 2000;
	bring_up(a);
	bring_up(b);
}

TEST(qp_is_reusable_after_error_and_reset)
{
	connect_ends(a, b);
	transfer(a, IBV_WR_SEND);
	post(a, IBV_WR_RDMA_READ, .rkey = b->mr->rkey ^ 1);
	expect_access_error(a);
	reset_and_reconnect(a, b);
	transfer(a, IBV_WR_RDMA_READ, .length = LARGE);
	transfer(b, IBV_WR_SEND, .length = LARGE);
}

TEST(reset_discards_queued_work_without_completions)
{
	connect_ends(a, b);
	post_recv(a, .id = 1, .at = SLOT);
	post(a, IBV_WR_SEND, .id = 2);
	reset_and_reconnect(a, b);
	transfer(a, IBV_WR_SEND, .id = 3);
	transfer(b, IBV_WR_SEND, .id = 4);
}

TEST(first_packet_in_rtr_is_served_and_announced)
{
	create_qp(a);
	create_qp(b);
	bring_up(a);
	move_to(b, IBV_QPS_INIT);
	move_to(b, IBV_QPS_RTR);
	transfer(a, IBV_WR_SEND);
	skip_on_rxe(b, "rxe has no event for an established connection");
	expect_event(b, IBV_EVENT_COMM_EST, b->qp);
	transfer(a, IBV_WR_SEND);
	CHECK(!async_event(b, IBV_EVENT_COMM_EST, b->qp, QUIET));
}

TEST(drained_queue_holds_new_work_until_resumed)
{
	connect_ends(a, b);
	move_to(a, IBV_QPS_SQD);
	expect_event(a, IBV_EVENT_SQ_DRAINED, a->qp);
	post(a, IBV_WR_RDMA_WRITE, .at = SLOT);
	expect_no_completion(a->scq);
	expect_untouched(b);
	skip_on_rxe(a, "rxe resumes only at the next doorbell");
	move_to(a, IBV_QPS_RTS);
	expect_done(a, 0, IBV_WC_RDMA_WRITE);
	expect_data(b, SLOT, SMALL);
}

TEST(drain_waits_for_work_that_has_started)
{
	skip_on_rxe(a, "rxe takes a request that it must resend for one not yet begun");
	connect_ends(a, b);
	post(a, IBV_WR_SEND);
	expect_no_completion(a->scq);
	move_to(a, IBV_QPS_SQD);
	CHECK(!async_event(a, IBV_EVENT_SQ_DRAINED, a->qp, QUIET));
	CHECK(query_qp(a).sq_draining);
	post_recv(b);
	expect_done(a, 0, IBV_WC_SEND);
	expect_event(a, IBV_EVENT_SQ_DRAINED, a->qp);
	CHECK(!query_qp(a).sq_draining);
	expect_data(b, 0, SMALL);
}

TEST(drained_qp_still_responds)
{
	connect_ends(a, b);
	move_to(b, IBV_QPS_SQD);
	transfer(a, IBV_WR_SEND);
	transfer(a, IBV_WR_RDMA_READ);
}
