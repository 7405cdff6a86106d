// SPDX-License-Identifier: GPL-2.0
/* What modify_qp and the other control verbs accept, refuse and report. */
#include "fixture.h"

/* The step to @state is refused with this one change, and leaves the QP as it was. */
#define expect_refused(end, state, field, value) do {				\
	enum ibv_qp_state before = query_qp(end).qp_state;			\
	struct ibv_qp_attr attr;						\
	int mask = transition(end, state, &attr);				\
										\
	attr.field = (value);							\
	CHECK_EQ(ibv_modify_qp((end)->qp, &attr, mask), EINVAL);		\
	CHECK_EQ(query_qp(end).qp_state, before);				\
} while (0)

static const enum ibv_qp_state steps[] = { IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS };

TEST(query_returns_what_was_set)
{
	struct ibv_qp_attr attr;

	connect_ends(a, b, .mtu = IBV_MTU_512, .psn = 77, .timeout = 20, .retry_cnt = 3,
		     .rnr_retry = 5, .min_rnr_timer = 9, .rd_atomic = 8,
		     .access = IBV_ACCESS_REMOTE_READ);
	attr = query_qp(a);
	CHECK_EQ(attr.qp_state, IBV_QPS_RTS);
	CHECK_EQ(attr.path_mtu, IBV_MTU_512);
	CHECK_EQ(attr.sq_psn, 77);
	CHECK_EQ(attr.rq_psn, 77);
	CHECK_EQ(attr.timeout, 20);
	CHECK_EQ(attr.retry_cnt, 3);
	CHECK_EQ(attr.rnr_retry, 5);
	CHECK_EQ(attr.min_rnr_timer, 9);
	CHECK_EQ(attr.max_rd_atomic, 8);
	CHECK_EQ(attr.max_dest_rd_atomic, 8);
	CHECK_EQ(attr.qp_access_flags, IBV_ACCESS_REMOTE_READ);
	CHECK_EQ(attr.dest_qp_num, b->qp->qp_num);
	CHECK_EQ(attr.port_num, PORT);
	CHECK_EQ(attr.ah_attr.grh.sgid_index, a->port->gid_index);
	MUST(memcmp(&attr.ah_attr.grh.dgid, &b->gid, sizeof(b->gid)));
	CHECK(attr.cap.max_send_wr >= a->options.depth);
	CHECK(attr.cap.max_inline_data >= a->options.max_inline);
}

TEST(states_cannot_be_skipped)
{
	create_qp(a);
	create_qp(b);
	expect_refused(a, IBV_QPS_RTR, qp_state, IBV_QPS_RTR);
	move_to(a, IBV_QPS_INIT);
	expect_refused(a, IBV_QPS_RTS, qp_state, IBV_QPS_RTS);
	move_to(a, IBV_QPS_ERR);
	expect_refused(a, IBV_QPS_RTS, qp_state, IBV_QPS_RTS);
}

TEST(each_step_needs_all_its_attributes_and_takes_no_others)
{
	struct ibv_qp_attr attr;

	create_qp(a);
	create_qp(b);
	for_each(state, steps) {
		int mask = transition(a, *state, &attr);

		for (int bit = IBV_QP_STATE << 1; bit <= mask; bit <<= 1) {
			note("state %d without attribute %#x", *state, bit);
			if (mask & bit)
				CHECK_EQ(ibv_modify_qp(a->qp, &attr, mask & ~bit), EINVAL);
		}
		CHECK_EQ(ibv_modify_qp(a->qp, &attr, mask | IBV_QP_QKEY), EINVAL);
		move_to(a, *state);
	}
}

TEST(bad_values_are_refused_and_the_qp_still_connects)
{
	create_qp(a);
	create_qp(b);
	expect_refused(a, IBV_QPS_INIT, port_num, PORT + 1);
	move_to(a, IBV_QPS_INIT);
	expect_refused(a, IBV_QPS_RTR, ah_attr.is_global, 0);
	expect_refused(a, IBV_QPS_RTR, path_mtu, IBV_MTU_4096 + 1);
	move_to(a, IBV_QPS_RTR);
	expect_refused(a, IBV_QPS_RTS, timeout, 32);
	move_to(a, IBV_QPS_RTS);
	bring_up(b);
	transfer(a, IBV_WR_SEND);
}

TEST(values_that_encode_nothing_are_refused)
{
	skip_on_rxe(a, "rxe does not check these attributes");
	create_qp(a);
	create_qp(b);
	expect_refused(a, IBV_QPS_INIT, pkey_index, a->link.pkey_tbl_len);
	move_to(a, IBV_QPS_INIT);
	expect_refused(a, IBV_QPS_RTR, path_mtu, 0);
	expect_refused(a, IBV_QPS_RTR, min_rnr_timer, 32);
	move_to(a, IBV_QPS_RTR);
	expect_refused(a, IBV_QPS_RTS, retry_cnt, 8);
	expect_refused(a, IBV_QPS_RTS, rnr_retry, 8);
}

TEST(path_mtu_above_the_ports_is_refused)
{
	skip_on_rxe(a, "rxe compares it with the largest MTU, not the active one");
	if (a->link.active_mtu == IBV_MTU_4096)
		skip("the port has the largest MTU there is");
	create_qp(a);
	create_qp(b);
	move_to(a, IBV_QPS_INIT);
	expect_refused(a, IBV_QPS_RTR, path_mtu, a->link.active_mtu + 1);
}

TEST(read_depth_is_refused_one_past_its_limit)
{
	const struct ibv_device_attr *limits = &a->device.orig_attr;

	skip_on_rxe(a, "rxe does not check max_dest_rd_atomic");
	create_qp(a, .rd_atomic = limits->max_qp_rd_atom);
	create_qp(b);
	move_to(a, IBV_QPS_INIT);
	expect_refused(a, IBV_QPS_RTR, max_dest_rd_atomic, limits->max_qp_rd_atom + 1);
	move_to(a, IBV_QPS_RTR);
	expect_refused(a, IBV_QPS_RTS, max_rd_atomic, limits->max_qp_init_rd_atom + 1);
}

TEST(rights_can_be_withdrawn_while_connected)
{
	struct ibv_qp_attr attr = { .qp_access_flags = IBV_ACCESS_REMOTE_READ };
	struct ibv_wc wc;

	connect_ends(a, b);
	transfer(a, IBV_WR_RDMA_WRITE);
	MUST(ibv_modify_qp(b->qp, &attr, IBV_QP_ACCESS_FLAGS));
	post(a, IBV_WR_RDMA_WRITE, .at = SLOT);
	WAIT_UNTIL(ibv_poll_cq(a->scq, 1, &wc));
	CHECK(wc.status != IBV_WC_SUCCESS);
}

TEST(objects_in_use_cannot_be_destroyed)
{
	create_srq(a, 4);
	connect_ends(a, b);
	CHECK_EQ(ibv_destroy_cq(a->scq), EBUSY);
	CHECK_EQ(ibv_destroy_srq(a->srq), EBUSY);
	CHECK_EQ(ibv_dealloc_pd(a->pd), EBUSY);
	transfer(b, IBV_WR_SEND);
	MUST(ibv_destroy_qp(a->qp));
	MUST(ibv_destroy_cq(a->scq));
	MUST(ibv_destroy_srq(a->srq));
	MUST(ibv_dereg_mr(a->mr));
	MUST(ibv_dealloc_pd(a->pd));
}

TEST(registration_checks_rights_and_memory)
{
	void *page = map(PAGE, MAP_PRIVATE);

	REFUSED(ibv_reg_mr(a->pd, page, PAGE, IBV_ACCESS_REMOTE_WRITE), EINVAL);
	MUST(mprotect(page, PAGE, PROT_READ));
	REFUSED(ibv_reg_mr(a->pd, page, PAGE, IBV_ACCESS_LOCAL_WRITE), EFAULT);
	MUST(munmap(page, PAGE));
	REFUSED(ibv_reg_mr(a->pd, page, PAGE, 0), EFAULT);
}
