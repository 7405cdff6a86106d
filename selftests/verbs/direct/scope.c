// SPDX-License-Identifier: GPL-2.0
/* Fault rules and strict mode for one context, with no privilege. */
#include "direct.h"
#include "inject.h"

#define NOBODY 65534

static char text[1024];

/* @c and @d are connected too, on the same devices, and stand for another test. */
static void start_two_tests(struct end *a, struct end *b, struct end *c, struct end *d)
{
	clear_rules(a, b);
	open_ends(c, a->port, d, b->port);
	connect_ends(a, b, .timeout = SHORT_TIMEOUT);
	connect_ends(c, d);
	MUST(setuid(NOBODY));
}

TEST(rules_reach_no_other_context)
{
	struct end c, d;

	start_two_tests(a, b, &c, &d);
	MUST(roxidedv_add_faults(a->context, "fail_wr status=rem_op_err times=all\nfail_verb verb=any errno=EIO times=all"));
	snprintf(text, sizeof(text), "drop times=all\ndrop times=all qpn=%u\nevent type=qp_fatal qpn=%u\n"
		 "event type=cq_err qpn=%u", d.qp->qp_num, d.qp->qp_num, d.qp->qp_num);
	MUST(roxidedv_add_faults(b->context, text));
	transfer(&c, IBV_WR_SEND);
	MADE(ibv_alloc_pd(c.context));

	REFUSED(ibv_alloc_pd(a->context), EIO);
	post(a, IBV_WR_SEND);
	expect_send_status(a, 0, IBV_WC_REM_OP_ERR);
	MUST(roxidedv_list_faults(a->context, text, sizeof(text)));
	expect_text(text, "fail_wr * # matched=1 fired=1 latest=send\nfail_verb * fired=1 latest=alloc_pd\n");
	MUST(roxidedv_list_faults(a->context, text, 5));
	expect_text(text, "fail");
	MUST(roxidedv_list_faults(c.context, text, sizeof(text)));
	expect_text(text, "");
}

TEST(packet_rules_hold_for_its_own_qps)
{
	struct end c, d;

	start_two_tests(a, b, &c, &d);
	MUST(roxidedv_add_faults(b->context, "drop times=all"));
	post(a, IBV_WR_RDMA_WRITE);
	expect_send_status(a, 0, IBV_WC_RETRY_EXC_ERR);
	MUST(roxidedv_list_faults(b->context, text, sizeof(text)));
	expect_text(text, "drop times=all # matched=* latest=rdma_write_only\n");
}

TEST(events_reach_no_other_context)
{
	static const char *const shared[] = { "port_err", "port_active", "device_fatal", "gid_change" };
	struct end c, d;

	start_two_tests(a, b, &c, &d);
	for_each(type, shared) {
		snprintf(text, sizeof(text), "event type=%s", *type);
		CHECK_EQ(roxidedv_add_faults(a->context, text), EPERM);
	}
	MUST(roxidedv_add_faults(a->context, "event type=qp_fatal"));
	expect_event(a, IBV_EVENT_QP_FATAL, a->qp);
	MUST(roxidedv_add_faults(b->context, "event type=cq_err"));
	expect_event(b, IBV_EVENT_CQ_ERR, NULL);
	CHECK(!readable(c.context->async_fd, QUIET) && !readable(d.context->async_fd, 0));
	transfer(&c, IBV_WR_SEND);
}

TEST(reports_and_causes_are_its_own)
{
	struct ibv_sge list[5] = {};
	struct end c, d;
	uint64_t count;

	start_two_tests(a, b, &c, &d);
	CHECK_EQ(roxidedv_add_faults(a->context, "dorp"), EINVAL);
	CHECK_EQ(roxidedv_add_faults(a->context, NULL), EINVAL);
	CHECK_EQ(try_post(a, WORK(a, .opcode = IBV_WR_SEND, .sges = list, .num_sge = 5)), EINVAL);
	MUST(roxidedv_get_causes(a->context, text, sizeof(text)));
	expect_text(text, "*'dorp' is not an action\n*post_send: a request has more than the QP's 4 SGEs*");

	MUST(roxidedv_set_strict(a->context, true, 1));
	for (int i = 0; i < 2; i++) {
		struct end *end = i ? &c : a;

		connect_ends(end, end->peer, .type = IBV_QPT_UD);
		post(end, IBV_WR_SEND, .length = path_mtu(end) + 1);
		expect_send_status(end, 0, end == a ? IBV_WC_LOC_LEN_ERR : IBV_WC_SUCCESS);
		MUST(roxidedv_get_reports(end->context, &count, text, sizeof(text)));
		CHECK_EQ(count, end == a);
		expect_text(text, end == a ? "*: misuse: *longer than the port's MTU*\n" : "");
	}
}
