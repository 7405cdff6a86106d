// SPDX-License-Identifier: GPL-2.0
/* One QP has far more to send than it can in the time. Others, and every CPU, still get theirs. */
#include "stress.h"

static void converse_on_each_cpu(struct end *a)
{
	for (int cpu = 0; cpu < sysconf(_SC_NPROCESSORS_ONLN); cpu++) {
		run_on(cpu);
		for (int i = 0; i < amount(2, 100); i++) {
			transfer(a, IBV_WR_SEND);
			transfer(a->peer, IBV_WR_RDMA_READ);
		}
	}
}

static void share_with_flood(struct end *a, enum ibv_qp_type type, enum ibv_wr_opcode opcode)
{
	struct end from, to;
	struct ibv_wc wc;
	long received;

	connect_ends(a, a->peer);
	open_ends(&from, a->port, &to, a->peer->port);
	start_flood(&from, type, opcode);
	converse_on_each_cpu(a);

	/* The flood has neither finished, failed nor stalled. */
	received = counter(&to, "rcvd_pkts");
	WAIT_UNTIL(counter(&to, "rcvd_pkts") > received);
	CHECK_EQ(ibv_poll_cq(from.scq, 1, &wc), 0);
	MUST(ibv_destroy_qp(from.qp));
	MUST(ibv_destroy_qp(to.qp));
}

LONG_TEST(beside_a_flood_of_writes, 300 * SECOND)
{
	share_with_flood(a, IBV_QPT_RC, IBV_WR_RDMA_WRITE);
}

LONG_TEST(beside_a_flood_of_reads, 300 * SECOND)
{
	share_with_flood(a, IBV_QPT_RC, IBV_WR_RDMA_READ);
}

/* No ACK holds this one back. */
LONG_TEST(beside_an_unreliable_flood, 300 * SECOND)
{
	share_with_flood(a, IBV_QPT_UC, IBV_WR_RDMA_WRITE);
}

/* Each retries every 10 us for ever, with no help from its process. */
LONG_TEST(beside_qps_that_retry_without_end, 300 * SECOND)
{
	struct end from, to, senders[16];
	long refusals;

	connect_ends(a, b);
	open_ends(&from, a->port, &to, b->port);
	for_each(sender, senders) {
		*sender = from;
		connect_ends(sender, &to, .min_rnr_timer = 1, .timeout = 20);
	}
	for_each(sender, senders)
		post(sender, IBV_WR_SEND, .length = BUFFER);
	converse_on_each_cpu(a);

	refusals = counter(b, "send_rnr_err");
	WAIT_UNTIL(counter(b, "send_rnr_err") > refusals);
	for_each(sender, senders)
		MUST(ibv_destroy_qp(sender->qp));
}
