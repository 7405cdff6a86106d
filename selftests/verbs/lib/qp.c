// SPDX-License-Identifier: GPL-2.0
/* Making QPs and walking them through their states. */
#include "fixture.h"

struct ibv_qp *try_create_qp(struct end *end, const struct qp_options *options)
{
	struct ibv_qp_init_attr_ex init = {
		.qp_type = options->type,
		.send_cq = end->scq,
		.recv_cq = end->rcq,
		.srq = end->srq,
		.cap = {
			.max_send_wr = options->depth,
			.max_recv_wr = options->depth,
			.max_send_sge = options->sges,
			.max_recv_sge = options->sges,
			.max_inline_data = options->max_inline,
		},
		.sq_sig_all = options->signal_all,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = end->pd,
		.send_ops_flags = options->send_ops,
	};

	if (options->send_ops)
		init.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	end->options = *options;
	end->target = NULL;
	end->xrc_srq = NULL;
	if (options->type == IBV_QPT_XRC_SEND) {
		end->xrc_srq = end->srq ?: try_create_xrc_srq(end, options->depth, options->sges);
		if (!end->xrc_srq || !try_create_target(end))
			return NULL;
	}
	end->qp = make_qp(end, &init);
	return end->qp;
}

struct ibv_ah_attr address_of(const struct end *from, union ibv_gid gid)
{
	return (struct ibv_ah_attr){
		.is_global = 1,
		.port_num = PORT,
		.grh = { .dgid = gid, .sgid_index = from->port->gid_index, .hop_limit = 64 },
	};
}

static int required_attributes(enum ibv_qp_type type, enum ibv_qp_state state)
{
	bool datagram = type == IBV_QPT_UD, responds = type == IBV_QPT_RC || type == IBV_QPT_XRC_RECV;

	switch (state) {
	case IBV_QPS_INIT:
		return IBV_QP_PKEY_INDEX | IBV_QP_PORT |
		       (datagram ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
	case IBV_QPS_RTR:
		if (datagram)
			return 0;
		return IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
		       (responds ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0);
	case IBV_QPS_RTS:
		if (type == IBV_QPT_XRC_RECV)
			return IBV_QP_SQ_PSN | IBV_QP_TIMEOUT;
		if (datagram || type == IBV_QPT_UC)
			return IBV_QP_SQ_PSN;
		return IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
		       IBV_QP_MAX_QP_RD_ATOMIC;
	case IBV_QPS_SQD:
		return IBV_QP_EN_SQD_ASYNC_NOTIFY;
	default:
		return 0;
	}
}

int transition(const struct end *end, enum ibv_qp_state state, struct ibv_qp_attr *attr)
{
	const struct qp_options *options = &end->options;
	const struct end *peer = end->peer;
	const struct ibv_qp *partner = options->type == IBV_QPT_XRC_RECV ? peer->qp : responder(peer);

	*attr = (struct ibv_qp_attr){
		.qp_state = state,
		.port_num = PORT,
		.qkey = QKEY,
		.qp_access_flags = options->access,
		.ah_attr = address_of(end, peer->gid),
		.path_mtu = options->mtu ?: end->link.active_mtu,
		.dest_qp_num = partner ? partner->qp_num : 0,
		.rq_psn = peer->options.psn,
		.sq_psn = options->psn,
		.max_dest_rd_atomic = options->rd_atomic,
		.max_rd_atomic = options->rd_atomic,
		.min_rnr_timer = options->min_rnr_timer,
		.timeout = options->timeout,
		.retry_cnt = options->retry_cnt,
		.rnr_retry = options->rnr_retry,
		.en_sqd_async_notify = 1,
	};
	/* Resuming from SQD or SQE takes no attributes. */
	if (state == IBV_QPS_RTS && end->qp->state != IBV_QPS_RTR)
		return IBV_QP_STATE;
	return IBV_QP_STATE | required_attributes(options->type, state);
}

void (move_to)(struct end *end, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr;
	int mask = transition(end, state, &attr);

	MUST(ibv_modify_qp(end->qp, &attr, mask));
	/* It has no send queue to drain. */
	if (end->target && state != IBV_QPS_SQD) {
		struct end target = *end;

		target.qp = end->target;
		target.target = NULL;
		target.options.type = IBV_QPT_XRC_RECV;
		move_to(&target, state);
	}
}

void bring_up(struct end *end)
{
	struct ibv_ah_attr address = address_of(end, end->peer->gid);

	move_to(end, IBV_QPS_INIT);
	move_to(end, IBV_QPS_RTR);
	move_to(end, IBV_QPS_RTS);
	if (end->options.type == IBV_QPT_UD)
		end->ah = MADE(ibv_create_ah(end->pd, &address));
}

void connect_with(struct end *a, struct end *b, const struct qp_options *options)
{
	a->peer = b;
	b->peer = a;
	CHECK(try_create_qp(a, options));
	CHECK(try_create_qp(b, options));
	bring_up(a);
	bring_up(b);
}

struct ibv_qp_attr query_qp(struct end *end)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	MUST(ibv_query_qp(end->qp, &attr, IBV_QP_RATE_LIMIT - 1, &init));
	return attr;
}

int path_mtu(struct end *end)
{
	return 128 << (end->options.mtu ?: end->link.active_mtu);
}
