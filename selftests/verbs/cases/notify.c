// SPDX-License-Identifier: GPL-2.0
/* Completion events on a CQ that is not moderated. */
#include "fixture.h"

#define SOLICITED (IBV_SEND_SIGNALED | IBV_SEND_SOLICITED)

TEST(each_arming_gives_one_event)
{
	connect_ends(a, b);
	transfer(a, IBV_WR_SEND);
	CHECK(!cq_event(b->rcq, QUIET));
	for (int i = 0; i < 2; i++) {
		MUST(ibv_req_notify_cq(b->rcq, false));
		transfer(a, IBV_WR_SEND);
		transfer(a, IBV_WR_SEND);
		CHECK(cq_event(b->rcq, PATIENCE));
		CHECK(!cq_event(b->rcq, QUIET));
	}
}

TEST(send_completion_gives_an_event)
{
	connect_ends(a, b);
	MUST(ibv_req_notify_cq(a->scq, false));
	transfer(a, IBV_WR_RDMA_READ);
	CHECK(cq_event(a->scq, PATIENCE));
}

TEST(solicited_arming_waits_for_a_solicited_message)
{
	const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE_WITH_IMM };

	connect_ends(a, b);
	for_each(opcode, opcodes) {
		MUST(ibv_req_notify_cq(b->rcq, true));
		transfer(a, *opcode);
		CHECK(!cq_event(b->rcq, QUIET));
		transfer(a, *opcode, .length = LARGE, .flags = SOLICITED);
		CHECK(cq_event(b->rcq, PATIENCE));
	}
}

TEST(solicited_arming_does_not_narrow_an_earlier_arming)
{
	connect_ends(a, b);
	MUST(ibv_req_notify_cq(b->rcq, false));
	MUST(ibv_req_notify_cq(b->rcq, true));
	transfer(a, IBV_WR_SEND);
	CHECK(cq_event(b->rcq, PATIENCE));
}

TEST(error_counts_as_solicited)
{
	skip_on_rxe(b, "rxe does not count a flush as solicited");
	connect_ends(a, b);
	MUST(ibv_req_notify_cq(b->rcq, true));
	post_recv(b);
	move_to(b, IBV_QPS_ERR);
	expect_recv_status(b, 0, IBV_WC_WR_FLUSH_ERR);
	CHECK(cq_event(b->rcq, PATIENCE));
}
