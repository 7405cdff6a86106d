// SPDX-License-Identifier: GPL-2.0
/* Unreliable connections. */
#include "fixture.h"

TEST(message_of_every_size_is_intact)
{
	connect_ends(a, b, .type = IBV_QPT_UC, .psn = 0xfffff0);

	const int mtu = path_mtu(a);
	const int sizes[] = { 0, 1, 2, 3, mtu - 1, mtu, mtu + 1, LARGE };

	for_each(size, sizes) {
		transfer(a, IBV_WR_SEND, .length = *size);
		transfer(a, IBV_WR_SEND_WITH_IMM, .length = *size);
		transfer(a, IBV_WR_RDMA_WRITE_WITH_IMM, .length = *size);
	}
}

/* Nothing is acknowledged; a SEND that arrives shows that what went before has. */
static void send_marker(struct end *a, struct end *b)
{
	post_recv(b);
	complete(a, IBV_WR_SEND, .length = 0);
	expect_recv(b, 0, 0);
}

TEST(write_lands_before_the_send_after_it)
{
	connect_ends(a, b, .type = IBV_QPT_UC);
	complete(a, IBV_WR_RDMA_WRITE, .length = LARGE);
	send_marker(a, b);
	expect_data(b, 0, LARGE);
}

TEST(write_with_a_wrong_key_is_dropped_in_silence)
{
	connect_ends(a, b, .type = IBV_QPT_UC);
	complete(a, IBV_WR_RDMA_WRITE, .length = LARGE, .rkey = b->mr->rkey ^ 1);
	send_marker(a, b);
	expect_state(b, IBV_QPS_RTS);
}

TEST(send_with_no_receive_is_dropped_whole)
{
	connect_ends(a, b, .type = IBV_QPT_UC);
	complete(a, IBV_WR_SEND, .length = LARGE);
	usleep(3 * QUIET);
	transfer(a, IBV_WR_SEND);
}

TEST(read_is_not_an_operation)
{
	struct ibv_wc wc;

	skip_on_rxe(a, RXE_HIDES_LOCAL_ERRORS);
	connect_ends(a, b, .type = IBV_QPT_UC);
	post(a, IBV_WR_RDMA_READ);
	WAIT_UNTIL(ibv_poll_cq(a->scq, 1, &wc));
	CHECK_EQ(wc.status, IBV_WC_LOC_QP_OP_ERR);
}
