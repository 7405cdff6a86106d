// SPDX-License-Identifier: GPL-2.0
/* Wrong keys, ranges, rights and PDs. The runner checks that no byte changed. */
#include "fixture.h"

static const struct operation {
	enum ibv_wr_opcode opcode;
	unsigned int right;
} operations[] = {
	{ IBV_WR_RDMA_WRITE, IBV_ACCESS_REMOTE_WRITE },
	{ IBV_WR_RDMA_READ, IBV_ACCESS_REMOTE_READ },
	{ IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_ACCESS_REMOTE_ATOMIC },
};

static void expect_denied(struct end *a, enum ibv_wr_opcode opcode, void *remote, uint32_t rkey)
{
	note("opcode %d", opcode);
	connect_ends(a, a->peer);
	post(a, opcode, .remote = remote, .rkey = rkey, .compare_add = 1);
	expect_access_error(a);
}

static void expect_all_denied(struct end *a, void *remote, uint32_t rkey)
{
	for_each(operation, operations)
		expect_denied(a, operation->opcode, remote, rkey);
}

static struct ibv_mr *register_in_another_pd(struct end *end)
{
	struct end other = *end;

	other.pd = MADE(ibv_alloc_pd(end->context));
	return register_buffer(&other, FULL_ACCESS);
}

TEST(wrong_rkey_is_denied)
{
	expect_all_denied(a, b->buf, b->mr->rkey ^ 1);
}

TEST(deregistered_rkey_is_denied)
{
	struct ibv_mr *mr = register_buffer(b, FULL_ACCESS);
	uint32_t rkey = mr->rkey;

	connect_ends(a, b);
	transfer(a, IBV_WR_RDMA_WRITE, .rkey = rkey);
	MUST(ibv_dereg_mr(mr));
	post(a, IBV_WR_RDMA_WRITE, .at = SLOT, .rkey = rkey);
	expect_access_error(a);
}

TEST(rkey_of_another_pd_is_denied)
{
	expect_all_denied(a, b->buf, register_in_another_pd(b)->rkey);
}

TEST(range_ends_exactly_where_the_region_does)
{
	struct ibv_mr *mr = MADE(ibv_reg_mr(b->pd, b->buf + 100, SMALL, FULL_ACCESS));

	connect_ends(a, b);
	transfer(a, IBV_WR_RDMA_WRITE, .at = 100, .rkey = mr->rkey);
	expect_denied(a, IBV_WR_RDMA_WRITE, b->buf + 99, mr->rkey);
	expect_denied(a, IBV_WR_RDMA_WRITE, b->buf + 101, mr->rkey);
	expect_denied(a, IBV_WR_RDMA_READ, b->buf + 101, mr->rkey);
	expect_denied(a, IBV_WR_ATOMIC_FETCH_AND_ADD, b->buf + 160, mr->rkey);
}

TEST(range_that_wraps_the_address_space_is_denied)
{
	expect_all_denied(a, (void *)-8L, b->mr->rkey);
}

TEST(long_write_that_overruns_changes_nothing)
{
	connect_ends(a, b);
	post(a, IBV_WR_RDMA_WRITE, .length = LARGE, .remote = b->buf + BUFFER - LARGE + 1);
	expect_access_error(a);
}

TEST(region_grants_only_its_rights)
{
	for_each(operation, operations)
		expect_denied(a, operation->opcode, b->buf,
			      register_buffer(b, FULL_ACCESS & ~operation->right)->rkey);
}

/* The specification lets a responder call this either of two things. */
TEST(qp_grants_only_its_rights)
{
	struct ibv_wc wc;

	for_each(operation, operations) {
		connect_ends(a, b, .access = REMOTE_ACCESS & ~operation->right);
		post(a, operation->opcode, .compare_add = 1);
		WAIT_UNTIL(ibv_poll_cq(a->scq, 1, &wc));
		CHECK(wc.status == IBV_WC_REM_INV_REQ_ERR || wc.status == IBV_WC_REM_ACCESS_ERR);
		expect_failed_responder(b);
	}
}

static void expect_local_error(struct end *a, enum ibv_wr_opcode opcode, void *local, uint32_t lkey)
{
	connect_ends(a, a->peer);
	post_recv(a->peer);
	/* An error completes even if the request was unsignalled. */
	post(a, opcode, .local = local, .lkey = lkey, .flags = 0);
	expect_send_status(a, 0, IBV_WC_LOC_PROT_ERR);
	expect_state(a, IBV_QPS_ERR);
}

TEST(wrong_lkey_is_a_protection_error)
{
	skip_on_rxe(a, RXE_HIDES_LOCAL_ERRORS);
	expect_local_error(a, IBV_WR_SEND, a->buf, a->mr->lkey ^ 1);
}

TEST(lkey_of_another_pd_is_a_protection_error)
{
	skip_on_rxe(a, RXE_HIDES_LOCAL_ERRORS);
	expect_local_error(a, IBV_WR_RDMA_WRITE, a->buf, register_in_another_pd(a)->lkey);
}

TEST(local_overrun_is_a_protection_error)
{
	skip_on_rxe(a, RXE_HIDES_LOCAL_ERRORS);
	expect_local_error(a, IBV_WR_SEND, a->buf + BUFFER - SMALL + 1, a->mr->lkey);
}

TEST(read_into_a_read_only_region_is_a_protection_error)
{
	expect_local_error(a, IBV_WR_RDMA_READ, a->buf, register_buffer(a, 0)->lkey);
}

TEST(receive_too_short_fails_both_ends)
{
	skip_on_rxe(b, "rxe takes a short receive for a malformed one");
	connect_ends(a, b);
	post_recv(b, .length = SMALL - 1);
	post(a, IBV_WR_SEND);
	expect_send_status(a, 0, IBV_WC_REM_INV_REQ_ERR);
	expect_recv_status(b, 0, IBV_WC_LOC_LEN_ERR);
	expect_failed_responder(b);
	ignore_data(b, 0, SMALL - 1);
}

TEST(receive_into_a_read_only_region_fails_both_ends)
{
	uint32_t lkey = register_buffer(b, 0)->lkey;

	connect_ends(a, b);
	post_recv(b, .lkey = lkey);
	post(a, IBV_WR_SEND);
	expect_send_status(a, 0, IBV_WC_REM_OP_ERR);
	skip_on_rxe(b, "rxe gives the receive a QP operation error");
	expect_recv_status(b, 0, IBV_WC_LOC_PROT_ERR);
	expect_failed_responder(b);
}

TEST(responder_with_no_resources_refuses_reads_and_atomics)
{
	for_each(operation, operations) {
		if (operation->opcode == IBV_WR_RDMA_WRITE)
			continue;
		create_qp(a);
		create_qp(b, .rd_atomic = 0);
		bring_up(a);
		bring_up(b);
		transfer(a, IBV_WR_RDMA_WRITE);
		post(a, operation->opcode, .length = 8, .compare_add = 1);
		expect_send_status(a, 0, IBV_WC_REM_INV_REQ_ERR);
	}
}

TEST(denied_write_with_immediate_fails_the_receive_that_it_took)
{
	skip_on_rxe(b, "rxe flushes the receive");
	connect_ends(a, b);
	post_recv(b, .id = 1);
	post_recv(b, .id = 2);
	post(a, IBV_WR_RDMA_WRITE_WITH_IMM, .rkey = b->mr->rkey ^ 1);
	expect_send_status(a, 0, IBV_WC_REM_ACCESS_ERR);
	expect_recv_status(b, 1, IBV_WC_LOC_ACCESS_ERR);
	expect_recv_status(b, 2, IBV_WC_WR_FLUSH_ERR);
}
