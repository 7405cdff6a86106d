// SPDX-License-Identifier: GPL-2.0
/* The ibv_wr_*() and extended CQ interfaces. */
#include "fixture.h"

#define SENDS (IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM)

static void set_slot(struct ibv_qp_ex *qp, struct end *a, int slot)
{
	ibv_wr_set_sge(qp, a->mr->lkey, (uintptr_t)a->buf + slot * SLOT, LARGE);
	qp->wr_id++;
}

TEST(batch_runs_in_order)
{
	uintptr_t remote = (uintptr_t)b->buf;
	struct ibv_qp_ex *qp;

	connect_ends(a, b, .send_ops = SENDS | IBV_QP_EX_WITH_RDMA_WRITE |
				       IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM | IBV_QP_EX_WITH_RDMA_READ);
	post_recv(b);
	post_recv(b, .id = 1);
	qp = start_work(a);
	ibv_wr_send(qp);
	set_slot(qp, a, 0);
	ibv_wr_rdma_write(qp, b->mr->rkey, remote + SLOT);
	set_slot(qp, a, 1);
	ibv_wr_rdma_read(qp, b->mr->rkey, remote + 2 * SLOT);
	set_slot(qp, a, 2);
	ibv_wr_rdma_write_imm(qp, b->mr->rkey, remote + 3 * SLOT, htonl(IMMEDIATE));
	set_slot(qp, a, 3);
	MUST(ibv_wr_complete(qp));

	expect_done(a, 0, IBV_WC_SEND);
	expect_done(a, 1, IBV_WC_RDMA_WRITE);
	expect_done(a, 2, IBV_WC_RDMA_READ);
	expect_done(a, 3, IBV_WC_RDMA_WRITE);
	expect_recv(b, 0, LARGE);
	CHECK_EQ(ntohl(expect_recv_status(b, 1, IBV_WC_SUCCESS).imm_data), IMMEDIATE);
	for (int slot = 0; slot < 4; slot++)
		expect_data(slot == 2 ? a : b, slot * SLOT, LARGE);
}

static struct ibv_qp_ex *start_send(struct end *a, struct end *b, enum ibv_qp_type type, int flags)
{
	struct ibv_qp_ex *qp;

	connect_ends(a, b, .type = type, .send_ops = SENDS);
	post_recv(b);
	qp = start_work(a);
	qp->wr_flags |= flags;
	ibv_wr_send(qp);
	return qp;
}

static void finish_send(struct ibv_qp_ex *qp, struct end *a, uint32_t header, uint32_t length)
{
	MUST(ibv_wr_complete(qp));
	expect_done(a, 0, IBV_WC_SEND);
	expect_recv(a->peer, 0, header + length);
	ignore_data(a->peer, 0, header);
	expect_bytes(a->peer, header, a->shadow, length);
}

/* The stock provider adds these lengths up wrongly, so the kernel must not rely on it. */
TEST(sge_list_of_unequal_lengths_is_sent_whole)
{
	struct ibv_sge pieces[] = { sge(a, 0, 10), sge(a, 10, 5000) };
	struct ibv_qp_ex *qp = start_send(a, b, IBV_QPT_RC, 0);

	skip_on_rxe(a, "rxe trusts the provider's length");
	ibv_wr_set_sge_list(qp, ARRAY_SIZE(pieces), pieces);
	finish_send(qp, a, 0, 5010);
}

/* The stock provider marks a request inline only if the caller's flags do. */
TEST(inline_data_is_sent)
{
	struct ibv_qp_ex *qp = start_send(a, b, IBV_QPT_RC, IBV_SEND_INLINE);

	ibv_wr_set_inline_data(qp, a->buf, SMALL);
	finish_send(qp, a, 0, SMALL);
}

TEST(datagram_is_addressed)
{
	struct ibv_qp_ex *qp = start_send(a, b, IBV_QPT_UD, 0);

	ibv_wr_set_ud_addr(qp, a->ah, b->qp->qp_num, QKEY);
	ibv_wr_set_sge(qp, a->mr->lkey, (uintptr_t)a->buf, SMALL);
	finish_send(qp, a, GRH, SMALL);
}

TEST(aborted_batch_is_never_sent)
{
	struct ibv_qp_ex *qp = start_send(a, b, IBV_QPT_RC, 0);

	set_slot(qp, a, 0);
	ibv_wr_abort(qp);
	transfer(a, IBV_WR_RDMA_WRITE, .id = 9);
	expect_no_completion(b->rcq);
}

TEST(extended_cq_reports_each_field)
{
	struct ibv_cq_init_attr_ex init = {
		.cqe = 4,
		.wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_IMM | IBV_WC_EX_WITH_QP_NUM |
			    IBV_WC_EX_WITH_SRC_QP,
	};
	struct ibv_cq_ex *cq = MADE(ibv_create_cq_ex(b->context, &init));

	b->rcq = ibv_cq_ex_to_cq(cq);
	connect_ends(a, b, .type = IBV_QPT_UD);
	post_recv(b, .id = 7);
	complete(a, IBV_WR_SEND_WITH_IMM);
	WAIT_UNTIL(!ibv_start_poll(cq, &(struct ibv_poll_cq_attr){}));
	CHECK_EQ(cq->status, IBV_WC_SUCCESS);
	CHECK_EQ(cq->wr_id, 7);
	CHECK_EQ(ibv_wc_read_opcode(cq), IBV_WC_RECV);
	CHECK_EQ(ibv_wc_read_wc_flags(cq), IBV_WC_GRH | IBV_WC_WITH_IMM);
	CHECK_EQ(ibv_wc_read_byte_len(cq), GRH + SMALL);
	CHECK_EQ(ntohl(ibv_wc_read_imm_data(cq)), IMMEDIATE);
	CHECK_EQ(ibv_wc_read_qp_num(cq), b->qp->qp_num);
	CHECK_EQ(ibv_wc_read_src_qp(cq), a->qp->qp_num);
	ibv_end_poll(cq);
	expect_no_completion(b->rcq);
	ignore_data(b, 0, GRH);
	expect_bytes(b, GRH, a->shadow, SMALL);
}
