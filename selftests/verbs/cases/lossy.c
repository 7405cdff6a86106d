// SPDX-License-Identifier: GPL-2.0
/* Traffic for a link that loses, duplicates and reorders; the caller makes it so. */
#include "fixture.h"

#define LIMIT (5 * PATIENCE)

/* The PSN wraps early on, so that retransmissions cross the wrap too. */
static void connect_lossy(struct end *a, struct end *b)
{
	connect_ends(a, b, .timeout = SHORT_TIMEOUT, .psn = 0xffffe0);
}

TEST(two_senders_deliver_once_and_in_order)
{
	struct end c, d;
	struct stream first = { .from = a, .count = 48 }, second = { .from = &c, .count = 48 };

	open_ends(&c, a->port, &d, b->port);
	connect_lossy(a, b);
	connect_lossy(&c, &d);
	WAIT_UP_TO(LIMIT, advance(&first) + advance(&second) == 2);
	expect_no_completion(b->rcq);
	expect_untouched(&d);
}

TEST(mixed_writes_and_reads_are_intact)
{
	skip_on_rxe(a, "rxe can end a retried READ early, as a success, when responses are reordered");
	connect_lossy(a, b);
	for (int round = 0; round < 3; round++) {
		scramble(a);
		scramble(b);
		for (int i = 0; i < SLOTS; i++)
			post(a, i % 2 ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE, .id = i,
			     .at = i * SLOT, .length = LARGE);
		for (int i = 0; i < SLOTS; i++) {
			expect_done(a, i, i % 2 ? IBV_WC_RDMA_READ : IBV_WC_RDMA_WRITE);
			expect_data(i % 2 ? a : b, i * SLOT, LARGE);
		}
	}
}

TEST(writes_are_intact)
{
	connect_lossy(a, b);
	for (int i = 0; i < SLOTS; i++)
		post(a, IBV_WR_RDMA_WRITE, .id = i, .at = i * SLOT, .length = LARGE);
	for (int i = 0; i < SLOTS; i++) {
		expect_done(a, i, IBV_WC_RDMA_WRITE);
		expect_data(b, i * SLOT, LARGE);
	}
}

TEST(atomics_run_exactly_once)
{
	const int count = 150, window = 8;

	connect_lossy(a, b);
	set_word(b, 0, 0);
	for (int next = 0, oldest = -window; oldest < count; next++, oldest++) {
		if (oldest >= 0) {
			expect_done(a, oldest, IBV_WC_FETCH_ADD);
			expect_word(a, 8 * oldest, oldest);
		}
		if (next < count)
			post(a, IBV_WR_ATOMIC_FETCH_AND_ADD, .id = next, .local = a->buf + 8 * next,
			     .compare_add = 1);
	}
	expect_word(b, 0, count);
}

TEST(uc_messages_arrive_whole_or_not_at_all)
{
	int arrived = 0;
	struct ibv_wc wc;

	connect_ends(a, b, .type = IBV_QPT_UC);

	const uint32_t length = 2 * path_mtu(a) + 1;

	for (int slot = 0; slot < SLOTS; slot++)
		post_recv(b, .id = slot, .at = slot * SLOT);
	/* Until every receive is used; the immediate says where the data came from. */
	for (int sent = 0; arrived < SLOTS; sent++) {
		CHECK(sent < 1000);
		complete(a, IBV_WR_SEND_WITH_IMM, .at = sent, .immediate = sent, .length = length);
		usleep(MSEC);
		for (; ibv_poll_cq(b->rcq, 1, &wc); arrived++) {
			CHECK_EQ(wc.status, IBV_WC_SUCCESS);
			CHECK_EQ(wc.byte_len, length);
			expect_bytes(b, wc.wr_id * SLOT, a->shadow + ntohl(wc.imm_data), length);
		}
	}
}
