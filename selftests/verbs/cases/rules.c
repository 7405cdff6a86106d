// SPDX-License-Identifier: GPL-2.0
/* A device's fault rules. */
#include "inject.h"

/* Adds a rule for what arrives at @end's QP. */
/* Requests go from a to b. */
#define on_qp(end, rule) inject(end, rule " qpn=%u", ((end) == b ? responder(end) : (end)->qp)->qp_num)

static void connect_cleanly(struct end *a, struct end *b, enum ibv_qp_type type)
{
	clear_rules(a, b);
	connect_ends(a, b, .type = type, .timeout = SHORT_TIMEOUT);
}

TEST(failed_request_flushes_those_after_it)
{
	connect_cleanly(a, b, reliable_type);
	inject(a, "fail_wr status=retry_exc_err skip=3");
	post_recv(a, .id = 9);
	for (int i = 0; i < 6; i++)
		post(a, IBV_WR_RDMA_WRITE, .id = i, .at = i * SLOT);
	for (int i = 0; i < 6; i++)
		expect_send_status(a, i, i < 3 ? IBV_WC_SUCCESS : i == 3 ? IBV_WC_RETRY_EXC_ERR : IBV_WC_WR_FLUSH_ERR);
	for (int i = 0; i < 3; i++)
		expect_data(b, i * SLOT, SMALL);
	expect_recv_status(a, 9, IBV_WC_WR_FLUSH_ERR);
	expect_state(a, IBV_QPS_ERR);
	expect_text(listed_rules(a), "fail_wr status=retry_exc_err skip=3 # matched=[456] fired=1 latest=rdma_write\n");
}

TEST(request_fails_with_each_status)
{
	static const char *const names[] = {
		[IBV_WC_LOC_LEN_ERR] = "loc_len_err", "loc_qp_op_err", "loc_eec_op_err", "loc_prot_err",
		"wr_flush_err", "mw_bind_err", "bad_resp_err", "loc_access_err", "rem_inv_req_err",
		"rem_access_err", "rem_op_err", "retry_exc_err", "rnr_retry_exc_err", "loc_rdd_viol_err",
		"rem_inv_rd_req_err", "rem_abort_err", "inv_eecn_err", "inv_eec_state_err", "fatal_err",
		"resp_timeout_err", "general_err",
	};

	connect_cleanly(a, b, IBV_QPT_UD);
	for (int status = IBV_WC_LOC_LEN_ERR; status <= IBV_WC_GENERAL_ERR; status++) {
		inject(a, "fail_wr status=%s", names[status]);
		post(a, IBV_WR_SEND, .flags = 0);
		expect_send_status(a, 0, status);
		expect_state(a, IBV_QPS_SQE);
		move_to(a, IBV_QPS_RTS);
	}
	transfer(a, IBV_WR_SEND);
}

TEST(selectors_pick_one_request)
{
	connect_cleanly(a, b, reliable_type);
	inject(a, "fail_wr status=general_err pid=1\nfail_wr status=general_err qpn=2\n"
		  "fail_wr status=fatal_err opcode=read psn=%#x pid=%d", a->options.psn + 5, getpid());
	transfer(a, IBV_WR_RDMA_READ);
	transfer(a, IBV_WR_RDMA_WRITE, .length = 3 * path_mtu(a));
	transfer(a, IBV_WR_SEND);
	post(a, IBV_WR_RDMA_READ);
	expect_send_status(a, 0, IBV_WC_FATAL_ERR);
}

TEST(failed_verb_changes_nothing)
{
	struct ibv_ah_attr address = address_of(a, b->gid);
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };
	struct ibv_srq_init_attr srq = { .attr = { .max_wr = 1, .max_sge = 1 } };
	struct ibv_qp_init_attr init;
	struct end c = *a;

	connect_cleanly(a, b, reliable_type);
	create_srq(&c, 4);
	inject(a, "fail_verb verb=reg_mr errno=EFAULT skip=1");
	register_buffer(a, 0);
	REFUSED(ibv_reg_mr(a->pd, a->buf, 1, 0), EFAULT);
	register_buffer(a, 0);

#define FAIL(verb) inject(a, "fail_verb verb=" verb " errno=EDQUOT")
	FAIL("open_device");
	CHECK(!ibv_open_device(a->port->device));
	FAIL("alloc_pd");
	REFUSED(ibv_alloc_pd(a->context), EDQUOT);
	FAIL("alloc_mw");
	REFUSED(ibv_alloc_mw(a->pd, IBV_MW_TYPE_1), EDQUOT);
	FAIL("create_cq");
	REFUSED(ibv_create_cq(a->context, 1, NULL, NULL, 0), EDQUOT);
	FAIL("resize_cq");
	CHECK_EQ(ibv_resize_cq(a->scq, 500), EDQUOT);
	FAIL("create_srq");
	REFUSED(ibv_create_srq(a->pd, &srq), EDQUOT);
	FAIL("modify_srq");
	CHECK_EQ(ibv_modify_srq(c.srq, &srq.attr, IBV_SRQ_LIMIT), EDQUOT);
	FAIL("create_ah");
	REFUSED(ibv_create_ah(a->pd, &address), EDQUOT);
	FAIL("create_qp");
	REFUSED(try_create_qp(&c, QP_OPTIONS()), EDQUOT);
	FAIL("query_qp");
	CHECK_EQ(ibv_query_qp(a->qp, &(struct ibv_qp_attr){}, IBV_QP_STATE, &init), EDQUOT);
	FAIL("modify_qp");
	CHECK_EQ(ibv_modify_qp(a->qp, &attr, IBV_QP_STATE), EDQUOT);
	transfer(a, IBV_WR_SEND);
}

TEST(dropped_packets_are_sent_again)
{
	long gaps = counter(b, "out_of_seq_request"), repeats = counter(b, "duplicate_request");

	connect_cleanly(a, b, reliable_type);
	on_qp(b, "drop opcode=send_middle");
	transfer(a, IBV_WR_SEND, .length = LARGE);
	CHECK_EQ(counter(b, "out_of_seq_request"), gaps + 1);
	on_qp(a, "drop opcode=ack");
	transfer(a, IBV_WR_SEND);
	CHECK(counter(b, "duplicate_request") > repeats);
	on_qp(b, "drop times=all");
	post(a, IBV_WR_RDMA_WRITE);
	expect_send_status(a, 0, IBV_WC_RETRY_EXC_ERR);
}

TEST(corrupt_packet_is_an_icrc_error)
{
	long before = counter(b, "icrc_errors");

	connect_cleanly(a, b, reliable_type);
	on_qp(b, "corrupt times=2");
	transfer(a, IBV_WR_RDMA_WRITE);
	CHECK_EQ(counter(b, "icrc_errors"), before + 2);
}

TEST(duplicate_atomic_runs_once)
{
	long before = counter(b, "duplicate_request");

	connect_cleanly(a, b, reliable_type);
	on_qp(b, "duplicate");
	set_word(b, 0, 5);
	complete(a, IBV_WR_ATOMIC_FETCH_AND_ADD, .compare_add = 1);
	WAIT_UNTIL(counter(b, "duplicate_request") > before);
	expect_word(a, 0, 5);
	expect_word(b, 0, 6);
}

static void post_datagram_receives(struct end *end, int count)
{
	for (int i = 0; i < count; i++)
		post_recv(end, .length = GRH);
	ignore_data(end, 0, GRH);
}

static uint32_t next_datagram(struct end *end)
{
	uint32_t number = ntohl(expect_recv(end, 0, GRH).imm_data);

	ignore_data(end, 0, GRH);
	return number;
}

#define send_datagram(end, number) complete(end, IBV_WR_SEND_WITH_IMM, .length = 0, .immediate = number)

TEST(datagrams_are_doubled_and_overtaken)
{
	long start = now();

	connect_cleanly(a, b, IBV_QPT_UD);
	post_datagram_receives(b, 3);
	on_qp(b, "delay us=500000");
	on_qp(b, "duplicate skip=1");
	send_datagram(a, 1);
	send_datagram(a, 2);
	CHECK_EQ(next_datagram(b), 2);
	CHECK_EQ(next_datagram(b), 2);
	CHECK_EQ(next_datagram(b), 1);
	CHECK(now() - start >= 500 * MSEC);
}

TEST(marked_datagram_shows_congestion)
{
	long before = counter(b, "np_ecn_marked_roce_packets"), cnps = counter(a, "rp_cnp_handled");
	struct ibv_ah_attr address;
	struct ibv_wc wc;

	connect_cleanly(a, b, IBV_QPT_UD);
	post_datagram_receives(b, 1);
	on_qp(b, "mark");
	send_datagram(a, 1);
	wc = expect_recv(b, 0, GRH);
	ignore_data(b, 0, GRH);
	CHECK_EQ(counter(b, "np_ecn_marked_roce_packets"), before + 1);
	WAIT_UNTIL(counter(a, "rp_cnp_handled") == cnps + 1);
	/* It takes an IPv4 header for one only if the checksum is right. */
	MUST(ibv_init_ah_from_wc(b->context, PORT, &wc, (struct ibv_grh *)b->buf, &address));
	CHECK_EQ(address.grh.traffic_class, 3);
}

TEST(marked_request_draws_a_cnp)
{
	long sent = counter(b, "np_cnp_sent"), handled = counter(a, "rp_cnp_handled");

	connect_cleanly(a, b, IBV_QPT_UC);
	on_qp(b, "mark");
	transfer(a, IBV_WR_SEND);
	CHECK_EQ(counter(b, "np_cnp_sent"), sent + 1);
	WAIT_UNTIL(counter(a, "rp_cnp_handled") == handled + 1);
	transfer(a, IBV_WR_SEND, .length = LARGE);
}

static uint64_t survivors(struct end *a, struct end *b, int seed)
{
	uint64_t set = 0;
	uint32_t number;

	clear_rules(a, b);
	connect_ends(a, b, .type = IBV_QPT_UD, .depth = 64);
	post_datagram_receives(b, 64);
	inject(b, "drop times=all probability=0.5 seed=%d qpn=%u", seed, b->qp->qp_num);
	for (int i = 0; i < 63; i++)
		send_datagram(a, i);
	WAIT_UNTIL(strstr(listed_rules(b), "matched=63 "));
	clear_rules(a, b);
	send_datagram(a, 63);
	while ((number = next_datagram(b)) != 63)
		set |= 1ULL << number;
	return set;
}

TEST(seed_picks_the_same_packets_again)
{
	uint64_t first = survivors(a, b, 1);

	CHECK_BETWEEN(__builtin_popcountll(first), 16, 48);
	CHECK(survivors(a, b, 2) != first);
	CHECK(survivors(a, b, 1) == first);
}

TEST(send_finds_no_receive)
{
	long before = counter(a, "rcvd_rnr_err");

	connect_cleanly(a, b, reliable_type);
	on_qp(b, "rnr times=3");
	transfer(a, IBV_WR_RDMA_WRITE);
	transfer(a, IBV_WR_SEND, .length = LARGE);
	CHECK_EQ(counter(a, "rcvd_rnr_err"), before + 3);

	connect_ends(a, b, .rnr_retry = 0);
	on_qp(b, "rnr");
	post_recv(b);
	post(a, IBV_WR_SEND);
	expect_send_status(a, 0, IBV_WC_RNR_RETRY_EXC_ERR);
}

TEST(delayed_packets_are_limited_and_freed)
{
	long before = counter(b, "delay_overflows");

	connect_cleanly(a, b, IBV_QPT_UD);
	post_datagram_receives(b, 1);
	on_qp(b, "delay us=10000000 times=all");
	for (int i = 0; i <= 512; i++)
		send_datagram(a, i);
	CHECK_EQ(next_datagram(b), 512);
	CHECK_EQ(counter(b, "delay_overflows"), before + 1);
}

TEST(wrong_line_is_named_and_adds_nothing)
{
	clear_rules(a, b);
	watch_log();
	CHECK_EQ(try_inject(a, "drop\ndrop tiems=2\n"), EINVAL);
	expect_logged("*: faults: 'tiems=2' has an unknown key");
	CHECK_EQ(try_inject(a, "drop%17000s", ""), E2BIG);
	expect_text(listed_rules(a), "");

	inject(a, "\r\n  DROP  QPN = 0x2 \r\n\r\n# why\r\n");
	expect_text(listed_rules(a), "drop qpn=2 # matched=0 fired=0\n");
	for (int i = 1; i < 64; i++)
		inject(a, "mark qpn=2");
	CHECK_EQ(try_inject(a, "mark qpn=2"), ENOSPC);
	inject(a, "clear\nrnr qpn=2");
	expect_text(listed_rules(a), "rnr qpn=2 # matched=0 fired=0\n");
}

TEST(qp_fatal_and_cq_err_spare_other_qps)
{
	struct end c, d, e, f;

	connect_cleanly(a, b, reliable_type);
	open_ends(&c, a->port, &d, b->port);
	open_ends(&e, a->port, &f, b->port);
	connect_ends(&c, &d);
	connect_ends(&e, &f);
	post_recv(&c);
	on_qp(&c, "event type=qp_fatal");
	expect_event(&c, IBV_EVENT_QP_FATAL, c.qp);
	expect_recv_status(&c, 0, IBV_WC_WR_FLUSH_ERR);
	on_qp(&e, "event type=cq_err");
	expect_event(&e, IBV_EVENT_CQ_ERR, NULL);
	expect_state(&e, IBV_QPS_ERR);
	transfer(a, IBV_WR_SEND);
}

static enum ibv_port_state port_state(struct end *end)
{
	MUST(ibv_query_port(end->context, PORT, &end->link));
	return end->link.state;
}

TEST(port_goes_down_and_comes_back)
{
	clear_rules(a, b);
	connect_ends(a, b);
	inject(b, "event type=port_err");
	expect_event(b, IBV_EVENT_PORT_ERR, NULL);
	CHECK_EQ(port_state(b), IBV_PORT_DOWN);
	post(a, IBV_WR_RDMA_WRITE);
	expect_no_completion(a->scq);
	inject(b, "event type=port_active");
	expect_event(b, IBV_EVENT_PORT_ACTIVE, NULL);
	expect_done(a, 0, IBV_WC_RDMA_WRITE);
	expect_data(b, 0, SMALL);

	inject(b, "event type=port_err\nclear");
	expect_event(b, IBV_EVENT_PORT_ACTIVE, NULL);
	CHECK_EQ(port_state(b), IBV_PORT_ACTIVE);
}

TEST(fatal_device_must_be_opened_again)
{
	struct end c, d;

	connect_cleanly(a, b, reliable_type);
	post_recv(a);
	inject(a, "event type=device_fatal");
	expect_event(a, IBV_EVENT_DEVICE_FATAL, NULL);
	expect_recv_status(a, 0, IBV_WC_WR_FLUSH_ERR);
	REFUSED(ibv_alloc_pd(a->context), EIO);
	MUST(ibv_destroy_qp(a->qp));

	open_ends(&c, a->port, &d, b->port);
	connect_ends(&c, &d);
	transfer(&c, IBV_WR_SEND);
}
