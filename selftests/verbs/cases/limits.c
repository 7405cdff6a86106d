// SPDX-License-Identifier: GPL-2.0
/*
 * Each limit that the device reports can be reached, and not passed. Those that
 * take long to reach are in large.c.
 */
#include "fixture.h"

/* Verbs has no way to report this one. */
#define MAX_INLINE 1024

TEST(are_no_lower_than_rxes)
{
	const struct ibv_device_attr *limits = &a->device.orig_attr;

	CHECK(limits->max_qp_wr >= 1 << 20);
	CHECK(limits->max_sge >= 32);
	CHECK(limits->max_sge_rd >= 32);
	CHECK(limits->max_cqe >= 32767);
	CHECK(limits->max_qp_rd_atom >= 128);
	CHECK(limits->max_qp_init_rd_atom >= 128);
	CHECK(limits->max_srq_wr >= 1 << 20);
	CHECK(limits->max_srq_sge >= 27);
	CHECK(limits->max_ah >= 32767);
	CHECK(limits->max_mcast_grp >= 8192);
	CHECK(limits->max_mcast_qp_attach >= 56);
	CHECK(a->link.max_msg_sz >= 1U << 31);
}

/* libfabric's rxm asks for a CQ of 262,144 entries by default. */
TEST(of_one_queue_or_group_are_no_lower_than_a_cards)
{
	skip_on_rxe(a, "rxe has lower limits");
	CHECK(a->device.orig_attr.max_cqe >= 4194303);
	CHECK(a->device.orig_attr.max_mcast_qp_attach >= 240);
}

TEST(most_inline_data_works_and_leaves_caps_that_can_be_asked_for)
{
	skip_on_rxe(a, "rxe has lower limits");
	connect_ends(a, b, .max_inline = MAX_INLINE);
	transfer(a, IBV_WR_SEND, .length = MAX_INLINE, .flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE);
	CHECK(query_qp(a).cap.max_send_sge <= (uint32_t)a->device.orig_attr.max_sge);
}

static struct ibv_qp *try_caps(struct end *end, struct ibv_qp_cap cap)
{
	struct ibv_qp_init_attr init = {
		.qp_type = IBV_QPT_RC, .send_cq = end->scq, .recv_cq = end->rcq, .cap = cap,
	};

	return ibv_create_qp(end->pd, &init);
}

#define try_caps(end, ...) try_caps(end, (struct ibv_qp_cap){ 1, 1, 1, 1, 0, __VA_ARGS__ })

TEST(qp_one_past_any_limit_is_refused)
{
	const struct ibv_device_attr *limits = &a->device.orig_attr;

	CHECK(try_caps(a));
	REFUSED(try_caps(a, .max_send_wr = limits->max_qp_wr + 1), EINVAL);
	REFUSED(try_caps(a, .max_recv_wr = limits->max_qp_wr + 1), EINVAL);
	REFUSED(try_caps(a, .max_send_sge = limits->max_sge + 1), EINVAL);
	REFUSED(try_caps(a, .max_recv_sge = limits->max_sge + 1), EINVAL);
	REFUSED(try_caps(a, .max_inline_data = MAX_INLINE + 1), EINVAL);
	REFUSED(try_caps(a, .max_send_wr = UINT32_MAX), EINVAL);
}

/* One piece in every 200 bytes, each 100 long. */
static struct ibv_sge *comb(struct end *end, int count)
{
	struct ibv_sge *pieces = MADE(calloc(count, sizeof(*pieces)));

	for (int i = 0; i < count; i++)
		pieces[i] = sge(end, 200 * i, 100);
	return pieces;
}

static void send_comb(struct end *a, struct end *b, int count)
{
	struct ibv_sge *source = comb(a, count), *sink = comb(b, count);

	post_recv(b, .sges = sink, .num_sge = count);
	complete(a, IBV_WR_SEND, .sges = source, .num_sge = count);
	expect_recv(b, 0, 100 * count);
	for (int i = 0; i < count; i++)
		expect_data(b, 200 * i, 100);
}

TEST(most_sges_work_for_send_and_receive)
{
	connect_ends(a, b, .sges = a->device.orig_attr.max_sge);
	send_comb(a, b, a->options.sges);
}

TEST(most_sges_work_for_read)
{
	int count = a->device.orig_attr.max_sge_rd;
	struct ibv_sge *sink = comb(a, count);

	connect_ends(a, b, .sges = count);
	complete(a, IBV_WR_RDMA_READ, .sges = sink, .num_sge = count, .length = 100 * count);
	for (int i = 0; i < count; i++)
		expect_bytes(a, 200 * i, b->shadow + 100 * i, 100);
}

static struct ibv_srq *try_srq(struct end *end, uint32_t depth, uint32_t sges)
{
	return ibv_create_srq(end->pd, &(struct ibv_srq_init_attr){ .attr = { depth, sges, 0 } });
}

TEST(srq_takes_its_most_sges_and_nothing_past_a_limit)
{
	const struct ibv_device_attr *limits = &b->device.orig_attr;
	struct ibv_srq_attr past = { .max_wr = limits->max_srq_wr + 1 };

	REFUSED(try_srq(b, limits->max_srq_wr + 1, 1), EINVAL);
	REFUSED(try_srq(b, 1, limits->max_srq_sge + 1), EINVAL);
	b->srq = MADE(try_srq(b, 4, limits->max_srq_sge));
	CHECK_EQ(ibv_modify_srq(b->srq, &past, IBV_SRQ_MAX_WR), EINVAL);

	MUST(ibv_query_srq(b->srq, &past));
	past.srq_limit = past.max_wr + 1;
	CHECK_EQ(ibv_modify_srq(b->srq, &past, IBV_SRQ_LIMIT), EINVAL);

	connect_ends(a, b, .sges = limits->max_srq_sge);
	send_comb(a, b, limits->max_srq_sge);
}

TEST(largest_cq_works_and_one_more_is_refused)
{
	int most = a->device.orig_attr.max_cqe;

	REFUSED(ibv_create_cq(a->context, most + 1, NULL, NULL, 0), EINVAL);
	REFUSED(ibv_create_cq(a->context, 0, NULL, NULL, 0), EINVAL);
	CHECK_EQ(ibv_resize_cq(a->scq, most + 1), EINVAL);
	a->scq = create_cq(a, most);
	connect_ends(a, b);
	transfer(a, IBV_WR_SEND);
}

TEST(most_reads_may_be_outstanding)
{
	int most = a->device.orig_attr.max_qp_init_rd_atom;

	connect_ends(a, b, .depth = most, .rd_atomic = most);
	for (int i = 0; i < most; i++)
		post(a, IBV_WR_RDMA_READ, .id = i, .at = i * SMALL);
	for (int i = 0; i < most; i++)
		expect_done(a, i, IBV_WC_RDMA_READ);
	expect_data(a, 0, most * SMALL);
}

TEST(queues_hold_what_they_report_and_no_more)
{
	struct ibv_qp_cap cap;

	connect_ends(a, b, .depth = 5);
	cap = query_qp(a).cap;
	/* The peer has no receive, so nothing leaves the send queue. */
	for (uint32_t i = 0; i < cap.max_send_wr; i++)
		post(a, IBV_WR_SEND);
	CHECK_EQ(try_post(a, WORK(a, .opcode = IBV_WR_SEND)), ENOMEM);
	for (uint32_t i = 0; i < cap.max_recv_wr; i++)
		post_recv(a);
	CHECK_EQ(try_post_recv(a, WORK(a)), ENOMEM);
}

TEST(full_send_queue_takes_new_work_as_soon_as_one_completes)
{
	uint32_t depth;

	connect_ends(a, b, .depth = 3);
	depth = query_qp(a).cap.max_send_wr;
	for (uint32_t i = 0; i < 100 + depth; i++) {
		if (i >= depth)
			expect_done(a, i - depth, IBV_WC_RDMA_WRITE);
		if (i < 100)
			post(a, IBV_WR_RDMA_WRITE, .id = i, .at = i * SMALL);
	}
	expect_data(b, 0, 100 * SMALL);
}

TEST(group_takes_its_most_qps_and_no_more)
{
	union ibv_gid group = multicast_gid(a, 5);

	for (int i = 0; i < a->device.orig_attr.max_mcast_qp_attach; i++)
		MUST(ibv_attach_mcast(create_qp(a, .type = IBV_QPT_UD, .depth = 1), &group, 0));
	CHECK_EQ(ibv_attach_mcast(create_qp(a, .type = IBV_QPT_UD), &group, 0), ENOMEM);
}
