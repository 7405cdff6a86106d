// SPDX-License-Identifier: GPL-2.0
/* Posting work requests. */
#include "fixture.h"

struct ibv_sge sge(const struct end *end, size_t at, uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)end->buf + at, length, end->mr->lkey };
}

static bool is_atomic(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

static struct ibv_sge only_sge(const struct work *work)
{
	uint32_t length = is_atomic(work->opcode) ? sizeof(uint64_t) : work->length;

	return (struct ibv_sge){ (uintptr_t)work->local + work->at, length, work->lkey };
}

int try_post(struct end *end, const struct work *work)
{
	uint64_t remote = (uintptr_t)work->remote + work->at;
	struct ibv_sge only = only_sge(work);
	struct ibv_send_wr *bad, wr = {
		.wr_id = work->id,
		.opcode = work->opcode,
		.send_flags = work->flags,
		.sg_list = work->sges ?: &only,
		.num_sge = work->sges ? work->num_sge : only.length > 0,
		.imm_data = htonl(work->immediate),
		.qp_type.xrc.remote_srqn = work->srqn ?: srq_number(end->peer),
	};

	if (work->invalidate)
		wr.invalidate_rkey = work->invalidate;

	if (end->qp->qp_type == IBV_QPT_UD) {
		wr.wr.ud.ah = work->ah;
		wr.wr.ud.remote_qpn = work->qpn ?: end->peer->qp->qp_num;
		wr.wr.ud.remote_qkey = work->qkey;
	} else if (is_atomic(work->opcode)) {
		wr.wr.atomic.remote_addr = remote;
		wr.wr.atomic.rkey = work->rkey;
		wr.wr.atomic.compare_add = work->compare_add;
		wr.wr.atomic.swap = work->swap;
	} else {
		wr.wr.rdma.remote_addr = remote;
		wr.wr.rdma.rkey = work->rkey;
	}
	return ibv_post_send(end->qp, &wr, &bad);
}

int try_post_recv(struct end *end, const struct work *work)
{
	struct ibv_sge only = only_sge(work);
	struct ibv_recv_wr *bad, wr = {
		.wr_id = work->id,
		.sg_list = work->sges ?: &only,
		.num_sge = work->sges ? work->num_sge : only.length > 0,
	};

	if (end->xrc_srq || end->srq)
		return ibv_post_srq_recv(end->xrc_srq ?: end->srq, &wr, &bad);
	return ibv_post_recv(end->qp, &wr, &bad);
}

struct ibv_qp_ex *start_work(struct end *end)
{
	struct ibv_qp_ex *qp = MADE(ibv_qp_to_qp_ex(end->qp));

	ibv_wr_start(qp);
	qp->wr_id = 0;
	qp->wr_flags = IBV_SEND_SIGNALED;
	return qp;
}

static const enum ibv_wc_opcode completes_as[] = {
	[IBV_WR_SEND] = IBV_WC_SEND,
	[IBV_WR_SEND_WITH_IMM] = IBV_WC_SEND,
	[IBV_WR_SEND_WITH_INV] = IBV_WC_SEND,
	[IBV_WR_RDMA_WRITE] = IBV_WC_RDMA_WRITE,
	[IBV_WR_RDMA_WRITE_WITH_IMM] = IBV_WC_RDMA_WRITE,
	[IBV_WR_RDMA_READ] = IBV_WC_RDMA_READ,
	[IBV_WR_ATOMIC_CMP_AND_SWP] = IBV_WC_COMP_SWAP,
	[IBV_WR_ATOMIC_FETCH_AND_ADD] = IBV_WC_FETCH_ADD,
	[IBV_WR_LOCAL_INV] = IBV_WC_LOCAL_INV,
};

void complete_work(struct end *end, const struct work *work)
{
	struct ibv_wc wc;

	MUST(try_post(end, work));
	wc = expect_send_status(end, work->id, IBV_WC_SUCCESS);
	CHECK_EQ(wc.opcode, completes_as[work->opcode]);
	if (work->opcode == IBV_WR_RDMA_READ || is_atomic(work->opcode))
		CHECK_EQ(wc.byte_len, only_sge(work).length);
}

static void expect_arrival(struct end *end, const struct work *work, uint32_t length)
{
	bool write = work->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
	bool immediate = write || work->opcode == IBV_WR_SEND_WITH_IMM;
	struct ibv_wc wc = expect_recv_status(end, work->id, IBV_WC_SUCCESS);

	CHECK_EQ(wc.opcode, write ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV);
	CHECK_EQ(wc.byte_len, length);
	CHECK_EQ(wc.wc_flags & ~IBV_WC_GRH, immediate ? IBV_WC_WITH_IMM : 0);
	if (immediate)
		CHECK_EQ(ntohl(wc.imm_data), work->immediate);
	if (end->qp->qp_type == IBV_QPT_UD) {
		CHECK(wc.wc_flags & IBV_WC_GRH);
		CHECK_EQ(wc.src_qp, end->peer->qp->qp_num);
	}
}

void transfer_work(struct end *end, const struct work *work)
{
	bool read = work->opcode == IBV_WR_RDMA_READ;
	bool consumes_receive = !read && work->opcode != IBV_WR_RDMA_WRITE;
	uint32_t header = end->qp->qp_type == IBV_QPT_UD ? GRH : 0;
	struct end *sink = read ? end : end->peer;

	note("opcode %d, %u bytes", work->opcode, work->length);
	scramble(sink->peer);
	if (consumes_receive)
		post_recv(sink, .id = work->id, .at = work->at, .length = BUFFER - work->at);
	complete_work(end, work);
	if (consumes_receive)
		expect_arrival(sink, work, header + work->length);
	ignore_data(sink, work->at, header);
	expect_bytes(sink, work->at + header, sink->peer->shadow + work->at, work->length);
}

void post_bind(struct end *end, struct ibv_mw *mw, struct ibv_mw_bind_info info)
{
	struct ibv_mw_bind request = { .send_flags = IBV_SEND_SIGNALED, .bind_info = info };
	struct ibv_send_wr *bad, wr = {
		.opcode = IBV_WR_BIND_MW,
		.send_flags = IBV_SEND_SIGNALED,
		.bind_mw = { mw, ibv_inc_rkey(mw->rkey), info },
	};

	if (mw->type == IBV_MW_TYPE_1) {
		MUST(ibv_bind_mw(end->qp, mw, &request));
	} else {
		MUST(ibv_post_send(end->qp, &wr, &bad));
		mw->rkey = wr.bind_mw.rkey;
	}
}

void bind_window(struct end *end, struct ibv_mw *mw, struct ibv_mw_bind_info info)
{
	post_bind(end, mw, info);
	expect_done(end, 0, IBV_WC_BIND_MW);
}
