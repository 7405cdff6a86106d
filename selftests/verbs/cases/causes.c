// SPDX-License-Identifier: GPL-2.0
/* Each refusal and each completion in error logs the check that failed, its values and the process. */
#include "inject.h"

#define expect_about(end, format, ...) \
	expect_logged("*: verbs*\\[%d]: QP %u*: " format, getpid(), (end)->qp->qp_num, ##__VA_ARGS__)
#define expect_refusal(format, ...) expect_logged("*: verbs*\\[%d]: " format, getpid(), ##__VA_ARGS__)

/* Each has new QPs, and comes well within five seconds of the last. */
static void write_fails(struct end *a, struct end *b, uint32_t key, size_t at, const char *why)
{
	connect_ends(a, b);
	post(a, IBV_WR_RDMA_WRITE, .id = 5, .rkey = key, .remote = b->buf + at);
	post(a, IBV_WR_RDMA_WRITE, .id = 6);
	expect_send_status(a, 5, IBV_WC_REM_ACCESS_ERR);
	expect_send_status(a, 6, IBV_WC_WR_FLUSH_ERR);
	expect_about(b, "refused access to 61 bytes at %p: R_Key %#x %s", b->buf + at, key, why);
	expect_about(a, "wr_id 0x5 (rdma_write of 61 bytes): the peer refused it at %p with R_Key %#x*", b->buf + at, key);
}

TEST(five_access_errors_are_told_apart)
{
	struct ibv_mr *gone = register_buffer(b, FULL_ACCESS);
	struct ibv_pd *other = MADE(ibv_alloc_pd(b->context));
	uint32_t old_key = gone->rkey;

	watch_log();
	MUST(ibv_dereg_mr(gone));
	write_fails(a, b, old_key, 0, "is of a region that has been deregistered");
	write_fails(a, b, b->mr->rkey ^ 1, 0, "is not the key of any region");
	write_fails(a, b, b->mr->rkey, BUFFER - 60, "covers only 131072 bytes at 0x*");
	write_fails(a, b, register_buffer(b, IBV_ACCESS_REMOTE_READ)->rkey, 0, "lacks IBV_ACCESS_REMOTE_WRITE");
	write_fails(a, b, MADE(ibv_reg_mr(other, b->buf, BUFFER, FULL_ACCESS))->rkey, 0, "belongs to another PD");
	CHECK(!strstr(logged_lines(), "state"));
}

TEST(local_errors_name_their_buffer)
{
	struct ibv_sge list[] = { sge(a, 0, 8), sge(a, BUFFER - 4, 8) };

	watch_log();
	connect_ends(a, b);
	post(a, IBV_WR_RDMA_WRITE, .sges = list, .num_sge = 2);
	expect_about(a, "*: SGE 1 is 8 bytes at %p, but its L_Key %#x covers only *", a->buf + BUFFER - 4, a->mr->lkey);
	connect_ends(a, b);
	post_recv(b, .id = 3, .lkey = register_buffer(b, 0)->lkey);
	post(a, IBV_WR_SEND);
	expect_about(b, "wr_id 0x3 (receive): SGE 0 * lacks IBV_ACCESS_LOCAL_WRITE");
}

TEST(invalid_requests_name_their_check)
{
	watch_log();
	connect_ends(a, b);
	post_recv(b, .length = 60);
	post(a, IBV_WR_SEND);
	expect_about(b, "a receive of 60 bytes is too short for a message that needs 61 *");
	connect_ends(a, b, .access = IBV_ACCESS_REMOTE_WRITE);
	post(a, IBV_WR_RDMA_READ);
	expect_about(b, "*qp_access_flags lacks IBV_ACCESS_REMOTE_READ");
	connect_ends(a, b, .rd_atomic = 0);
	post(a, IBV_WR_RDMA_READ);
	expect_about(b, "*max_dest_rd_atomic allows 0 at once*");
	connect_ends(a, b);
	/* The stock provider refuses this by itself. */
	if (!try_post(a, WORK(a, .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD, .length = 8, .remote = b->buf + 4)))
		expect_about(b, "refused an atomic at %p, which is not a multiple of 8", b->buf + 4);
	else
		CHECK(strcmp(getenv("PROVIDER") ?: "stock", "roxide"));
	create_qp(a, .mtu = IBV_MTU_256);
	create_qp(b, .mtu = IBV_MTU_512);
	bring_up(a);
	bring_up(b);
	post(a, IBV_WR_RDMA_WRITE, .length = LARGE);
	expect_about(b, "refused a First packet of 256 bytes at a path MTU of 512*");
}

TEST(refused_verbs_name_their_argument)
{
	struct ibv_qp_attr attr;
	int mask;

	watch_log();
	REFUSED(try_create_qp(a, QP_OPTIONS(.sges = 60)), EINVAL);
	expect_refusal("create_qp: max_send_sge is 60, and must be from 0 to 32");
	REFUSED(try_create_qp(a, QP_OPTIONS(.max_inline = 1025)), EINVAL);
	expect_refusal("create_qp: max_inline_data is 1025, and must be from 0 to 1024");
	REFUSED(ibv_create_cq(a->context, 1 << 22, NULL, NULL, 0), EINVAL);
	expect_refusal("create_cq: cqe is 4194304, and must be from 1 to 4194303");
	REFUSED(ibv_reg_mr(a->pd, (void *)PAGE, 1, 0), EFAULT);
	expect_refusal("reg_mr of 1 bytes at %#lx: part of it is not mapped*", PAGE);

	create_qp(a);
	create_qp(b);
	CHECK_EQ(ibv_modify_qp(a->qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RTS }, IBV_QP_STATE), EINVAL);
	expect_about(a, "modify_qp: a QP cannot go from RESET to RTS");
	move_to(a, IBV_QPS_INIT);
	mask = transition(a, IBV_QPS_RTR, &attr);
	CHECK_EQ(ibv_modify_qp(a->qp, &attr, mask ^ IBV_QP_RQ_PSN ^ IBV_QP_SQ_PSN), EINVAL);
	expect_about(a, "modify_qp: from INIT to RTR, attr_mask lacks IBV_QP_RQ_PSN, may not have IBV_QP_SQ_PSN");
	attr.min_rnr_timer = 32;
	CHECK_EQ(ibv_modify_qp(a->qp, &attr, mask), EINVAL);
	expect_about(a, "modify_qp: min_rnr_timer is 32, and may be 31 at most");
	CHECK_EQ(try_post(a, WORK(a, .opcode = IBV_WR_SEND)), EINVAL);
	expect_about(a, "post_send: it is in INIT, and must be brought to RTS first");
}

/* What `rdma -dd resource show qp` prints for @end's QP. */
static const char *shown(struct end *end)
{
	static char text[2048];
	FILE *output;

	snprintf(text, sizeof(text), "rdma -dd resource show qp link %s/1 lqpn %u",
		 end->port->device->name, end->qp->qp_num);
	output = MADE(popen(text, "r"));
	text[fread(text, 1, sizeof(text) - 1, output)] = '\0';
	MUST(pclose(output));
	return text;
}

TEST(endless_rnr_is_logged_at_both_ends)
{
	watch_log();
	connect_ends(a, b, .min_rnr_timer = 30);
	post(a, IBV_WR_SEND, .id = 4);
	post_recv(a);
	expect_about(a, "wr_id 0x4 (send of 61 bytes): the peer has posted no receive*");
	expect_about(b, "no receive is posted*");
	expect_text(shown(a), "*drv_next_psn 1193047 drv_unacked_psn 1193046 drv_expected_psn 1193046 drv_sq_posted 1 *"
			      "drv_sq_size 31 drv_rq_posted 1 drv_rq_size 31 drv_retries_left 7 drv_rnr_retries_left 7 *"
			      "drv_waits_for peer_receive*");
}

TEST(wrong_first_psn_is_logged_by_the_responder)
{
	watch_log();
	create_qp(a, .timeout = SHORT_TIMEOUT, .retry_cnt = 1);
	create_qp(b);
	bring_up(b);
	a->options.psn = 0x130000;
	bring_up(a);
	post(a, IBV_WR_RDMA_WRITE);
	expect_send_status(a, 0, IBV_WC_RETRY_EXC_ERR);
	expect_about(b, "a request has PSN 0x130000, but rq_psn is 0x123456*");
	expect_text(shown(a), "* drv_error wr_id 0x0 (rdma_write of 61 bytes): no answer to PSN 0x130000 in 2 tries*");
}

TEST(one_qp_logs_a_cause_once)
{
	long before = counter(b, "bad_qkey_pkts");

	watch_log();
	connect_ends(a, b, .type = IBV_QPT_UD);
	complete(a, IBV_WR_SEND, .qkey = 1);
	complete(a, IBV_WR_SEND, .qkey = 2);
	complete(a, IBV_WR_SEND);
	expect_about(b, "dropped a packet with Q_Key 0x1, not %#x", QKEY);
	expect_about(b, "no receive is posted*");
	CHECK_EQ(counter(b, "bad_qkey_pkts"), before + 2);
	CHECK(!strstr(logged_lines(), "Q_Key 0x2,"));
}

TEST(device_limits_the_lines_of_all_its_users)
{
	long deadline = now() + PATIENCE;

	watch_log();
	while (!strstr(logged_lines(), "too many lines")) {
		struct ibv_context *context = MADE(ibv_open_device(a->port->device));

		CHECK(now() < deadline);
		for (int i = 0; i < 10; i++)
			REFUSED(ibv_create_cq(context, 1 << 22, NULL, NULL, 0), EINVAL);
		MUST(ibv_close_device(context));
	}
	sleep(5);
	REFUSED(ibv_create_cq(a->context, 1 << 23, NULL, NULL, 0), EINVAL);
	expect_refusal("create_cq: cqe is 8388608*");
}
