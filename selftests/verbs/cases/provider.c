// SPDX-License-Identifier: GPL-2.0
/* Which provider serves a device, and where roxide's does better than the stock one. */
#include <dlfcn.h>
#include <sys/resource.h>

#include "stress.h"

static bool is_served_by(const struct end *end, const char *library)
{
	Dl_info info;

	CHECK(dladdr(end->context->ops.post_send, &info));
	note("%s is served by %s", end->port->device->name, info.dli_fname);
	return strstr(info.dli_fname, library);
}

static void need_our_provider(const struct end *end)
{
	if (!is_served_by(end, "/libroxide"))
		skip("this needs roxide's provider");
}

TEST(is_the_one_chosen_unless_the_device_is_rxe)
{
	bool ours = !strcmp(getenv("PROVIDER") ?: "stock", "roxide");

	CHECK(is_served_by(a, ours && !a->port->is_rxe ? "/libroxide" : "/librxe-"));
	CHECK(is_served_by(b, ours && !b->port->is_rxe ? "/libroxide" : "/librxe-"));
	connect_ends(a, b);
	transfer(a, IBV_WR_SEND);
	transfer(b, IBV_WR_SEND);
}

TEST(only_ours_is_told_of_xrc_and_device_memory)
{
	const bool ours = is_served_by(a, "/libroxide");
	struct ibv_device_attr plain;

	MUST(ibv_query_device(a->context, &plain));
	CHECK_EQ(plain.device_cap_flags, a->device.orig_attr.device_cap_flags);
	CHECK_EQ(!!(plain.device_cap_flags & IBV_DEVICE_XRC), ours);
	CHECK_EQ(!!(a->device.xrc_odp_caps & IBV_ODP_SUPPORT_SRQ_RECV), ours);
	CHECK_EQ(a->device.max_dm_size != 0, ours);
	if (!ours) {
		struct ibv_qp_init_attr init = {
			.qp_type = IBV_QPT_XRC_SEND, .send_cq = a->scq, .recv_cq = a->rcq,
		};

		REFUSED(ibv_create_qp(a->pd, &init), EOPNOTSUPP);
	}
}

TEST(refused_posts_are_not_run_once_the_qp_is_ready)
{
	const enum ibv_qp_state early[] = { IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS };

	need_our_provider(a);
	create_qp(a);
	create_qp(b);
	bring_up(b);
	CHECK_EQ(try_post_recv(a, WORK(a, .id = 1)), EINVAL);
	for_each(state, early) {
		CHECK_EQ(try_post(a, WORK(a, .opcode = IBV_WR_RDMA_WRITE, .id = 2, .at = SLOT)), EINVAL);
		move_to(a, *state);
	}
	transfer(a, IBV_WR_SEND, .id = 3);
	transfer(b, IBV_WR_SEND, .id = 4);
}

TEST(receive_that_is_posted_in_the_error_state_is_flushed)
{
	need_our_provider(a);
	connect_ends(a, b);
	/* libibverbs does not learn of this change of state. */
	post(a, IBV_WR_SEND, .lkey = a->mr->lkey ^ 1);
	expect_send_status(a, 0, IBV_WC_LOC_PROT_ERR);
	for (int i = 0; i < 3; i++) {
		post_recv(a, .id = i);
		expect_recv_status(a, i, IBV_WC_WR_FLUSH_ERR);
	}
}

TEST(reset_removes_the_qps_completions_and_no_others)
{
	struct end other = *a;

	need_our_provider(a);
	create_qp(&other);
	connect_ends(a, b);
	move_to(a, IBV_QPS_ERR);
	move_to(&other, IBV_QPS_INIT);
	move_to(&other, IBV_QPS_ERR);
	for (int i = 0; i < 3; i++) {
		post_recv(&other, .id = i);
		post_recv(a, .id = 10 + i);
		post(a, IBV_WR_SEND);
	}
	move_to(a, IBV_QPS_RESET);
	for (int i = 0; i < 3; i++)
		expect_recv_status(&other, i, IBV_WC_WR_FLUSH_ERR);
	expect_no_completion(a->rcq);
	expect_no_completion(a->scq);
}

TEST(lists_stop_at_a_bad_request_and_keep_those_before_it)
{
	struct ibv_recv_wr *bad_receive, receives[] = {
		{ .wr_id = 1, .next = &receives[1] },
		{ .wr_id = 2, .next = &receives[2], .num_sge = -1 },
		{ .wr_id = 3 },
	};
	struct ibv_send_wr *bad_send, sends[] = {
		{ .wr_id = 4, .next = &sends[1], .opcode = IBV_WR_SEND },
		{ .wr_id = 5, .next = &sends[2], .opcode = IBV_WR_TSO },
		{ .wr_id = 6, .opcode = IBV_WR_SEND },
	};

	need_our_provider(a);
	need_our_provider(b);
	connect_ends(a, b, .signal_all = true);
	CHECK_EQ(ibv_post_recv(b->qp, receives, &bad_receive), EINVAL);
	CHECK(bad_receive == &receives[1]);
	CHECK_EQ(ibv_post_send(a->qp, sends, &bad_send), EINVAL);
	CHECK(bad_send == &sends[1]);
	expect_done(a, 4, IBV_WC_SEND);
	expect_recv(b, 1, 0);
	transfer(a, IBV_WR_SEND, .id = 7);
}

TEST(datagram_with_no_address_is_refused)
{
	need_our_provider(a);
	connect_ends(a, b, .type = IBV_QPT_UD);
	CHECK_EQ(try_post(a, WORK(a, .opcode = IBV_WR_SEND, .ah = NULL)), EINVAL);
	transfer(a, IBV_WR_SEND, .id = 1);
}

/* The wire has no opcode for it on the others. */
TEST(send_with_invalidate_is_offered_on_rc_alone)
{
	const uint64_t send_ops = IBV_QP_EX_WITH_SEND_WITH_INV;

	need_our_provider(a);
	REFUSED(try_create_qp(a, QP_OPTIONS(.type = IBV_QPT_UC, .send_ops = send_ops)), EOPNOTSUPP);
	REFUSED(try_create_qp(a, QP_OPTIONS(.type = IBV_QPT_UD, .send_ops = send_ops)), EOPNOTSUPP);
	create_qp(a, .send_ops = send_ops);
}

TEST(rdma_that_is_built_on_a_datagram_qp_ends_in_error)
{
	void (*const builders[])(struct ibv_qp_ex *, uint32_t, uint64_t) = {
		ibv_wr_rdma_write, ibv_wr_rdma_read,
	};

	need_our_provider(a);
	for_each(build, builders) {
		struct ibv_qp_ex *qp;

		connect_ends(a, b, .type = IBV_QPT_UD, .send_ops = IBV_QP_EX_WITH_SEND);
		qp = start_work(a);
		(*build)(qp, b->mr->rkey, (uintptr_t)b->buf);
		ibv_wr_set_ud_addr(qp, a->ah, b->qp->qp_num, QKEY);
		ibv_wr_set_sge(qp, a->mr->lkey, (uintptr_t)a->buf, SMALL);
		MUST(ibv_wr_complete(qp));
		expect_send_status(a, 0, IBV_WC_LOC_QP_OP_ERR);
	}
}

TEST(doorbell_works_after_dropping_privileges)
{
	need_our_provider(a);
	connect_ends(a, b);
	drop_privileges();
	transfer(a, IBV_WR_SEND);
}

static void allow_mappings(bool allow)
{
	MUST(setrlimit(RLIMIT_AS, &(struct rlimit){ allow ? RLIM_INFINITY : 0, RLIM_INFINITY }));
}

TEST(ring_that_cannot_be_mapped_loses_and_leaks_nothing)
{
	struct ibv_srq_init_attr shared = { .attr.max_wr = 1 };
	struct ibv_comp_channel *channel;
	struct ibv_wc wc;
	struct end spare;

	need_our_provider(b);
	connect_ends(a, b);
	post_recv(b, .id = 1);
	complete(a, IBV_WR_SEND, .length = 0);
	spare = *b;
	spare.pd = MADE(ibv_alloc_pd(b->context));
	channel = MADE(ibv_create_comp_channel(b->context));

	allow_mappings(false);
	REFUSED(ibv_create_cq(b->context, 1, NULL, channel, 0), ENOMEM);
	REFUSED(ibv_create_srq(spare.pd, &shared), ENOMEM);
	REFUSED(try_create_qp(&spare, QP_OPTIONS()), ENOMEM);
	CHECK_EQ(ibv_resize_cq(b->rcq, 1000), ENOMEM);
	CHECK_EQ(ibv_poll_cq(b->rcq, 1, &wc), -ENOMEM);
	allow_mappings(true);

	MUST(ibv_resize_cq(b->rcq, 1000));
	expect_recv(b, 1, 0);
	MUST(ibv_dealloc_pd(spare.pd));
	MUST(ibv_destroy_comp_channel(channel));
}
