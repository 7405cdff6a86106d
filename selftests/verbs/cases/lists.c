// SPDX-License-Identifier: GPL-2.0
/* ibv_wr_*() with lists of SGEs and of inline data, through roxide's provider. */
#include "fixture.h"

static struct ibv_qp_ex *start_send(struct end *a, struct end *b)
{
	struct ibv_qp_ex *qp;

	connect_ends(a, b, .send_ops = IBV_QP_EX_WITH_SEND);
	post_recv(b);
	qp = start_work(a);
	ibv_wr_send(qp);
	return qp;
}

TEST(inline_list_is_gathered_when_it_is_set)
{
	char first[] = "inline data ", second[] = "in pieces";
	struct ibv_data_buf pieces[] = { { first, strlen(first) }, { first, 0 }, { second, sizeof(second) } };
	struct ibv_qp_ex *qp = start_send(a, b);

	ibv_wr_set_inline_data_list(qp, ARRAY_SIZE(pieces), pieces);
	first[0] = second[0] = '?';
	MUST(ibv_wr_complete(qp));
	expect_done(a, 0, IBV_WC_SEND);
	expect_recv(b, 0, 22);
	expect_bytes(b, 0, "inline data in pieces", 22);
}

TEST(sge_list_is_gathered_in_order)
{
	struct ibv_sge pieces[] = { sge(a, SLOT, 3), sge(a, 0, LARGE), sge(a, 2 * SLOT, SMALL) };
	struct ibv_qp_ex *qp = start_send(a, b);

	ibv_wr_set_sge_list(qp, ARRAY_SIZE(pieces), pieces);
	MUST(ibv_wr_complete(qp));
	expect_done(a, 0, IBV_WC_SEND);
	expect_recv(b, 0, 3 + LARGE + SMALL);
	expect_bytes(b, 0, a->shadow + SLOT, 3);
	expect_bytes(b, 3, a->shadow, LARGE);
	expect_bytes(b, 3 + LARGE, a->shadow + 2 * SLOT, SMALL);
}

/* The batch fails as a whole, its good first request included, and the QP lives on. */
static void expect_batch_refused(struct end *a, struct ibv_qp_ex *qp)
{
	CHECK(ibv_wr_complete(qp));
	expect_no_completion(a->peer->rcq);
	transfer(a, IBV_WR_RDMA_WRITE, .id = 9);
}

TEST(list_of_too_many_sges_fails_its_batch)
{
	struct ibv_qp_ex *qp = start_send(a, b);
	struct ibv_sge pieces[64];

	for_each(piece, pieces)
		*piece = sge(a, 0, 1);
	ibv_wr_set_sge_list(qp, 1, pieces);
	ibv_wr_send(qp);
	ibv_wr_set_sge_list(qp, ARRAY_SIZE(pieces), pieces);
	expect_batch_refused(a, qp);
}

TEST(inline_list_that_is_too_long_fails_its_batch)
{
	struct ibv_data_buf pieces[] = { { a->buf, SMALL }, { a->buf, SIZE_MAX - 1 } };
	struct ibv_qp_ex *qp = start_send(a, b);

	ibv_wr_set_inline_data_list(qp, 1, pieces);
	ibv_wr_send(qp);
	ibv_wr_set_inline_data_list(qp, ARRAY_SIZE(pieces), pieces);
	expect_batch_refused(a, qp);
}
