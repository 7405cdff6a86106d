// SPDX-License-Identifier: GPL-2.0
/* Receivers that are late or gone. */
#include "fixture.h"

/* The longest RNR timer has the smallest code. */
#define RNR_655_MS 0
#define RNR_82_MS 26

TEST(send_waits_for_a_late_receive)
{
	connect_ends(a, b);
	post(a, IBV_WR_SEND, .length = LARGE);
	expect_no_completion(a->scq);
	post_recv(b);
	expect_done(a, 0, IBV_WC_SEND);
	expect_recv(b, 0, LARGE);
	expect_data(b, 0, LARGE);
}

/* Here the RNR NAK answers the last packet, not the first. */
TEST(write_with_immediate_waits_for_a_late_receive)
{
	connect_ends(a, b);
	post(a, IBV_WR_RDMA_WRITE_WITH_IMM, .length = LARGE);
	expect_no_completion(a->scq);
	post_recv(b, .length = 0);
	expect_done(a, 0, IBV_WC_RDMA_WRITE);
	CHECK_EQ(expect_recv_status(b, 0, IBV_WC_SUCCESS).byte_len, LARGE);
	expect_data(b, 0, LARGE);
}

TEST(rnr_retries_run_out)
{
	connect_ends(a, b, .rnr_retry = 2);
	post(a, IBV_WR_SEND);
	expect_send_status(a, 0, IBV_WC_RNR_RETRY_EXC_ERR);
	expect_state(a, IBV_QPS_ERR);
	expect_state(b, IBV_QPS_RTS);
}

TEST(rnr_wait_outlasts_the_ack_timeout)
{
	long start;

	/* Two ACK timeouts of 134 ms would end it; so would a second RNR NAK. */
	connect_ends(a, b, .timeout = 15, .retry_cnt = 1, .rnr_retry = 1,
		     .min_rnr_timer = RNR_655_MS);
	start = now();
	post(a, IBV_WR_SEND);
	usleep(350 * MSEC);
	post_recv(b);
	expect_done(a, 0, IBV_WC_SEND);
	CHECK(now() - start >= 640 * MSEC);
	expect_recv(b, 0, SMALL);
	expect_data(b, 0, SMALL);
}

static long kernel_cpu_time(void)
{
	FILE *file = MADE(fopen("/proc/stat", "r"));
	long system, irq, softirq;

	CHECK_EQ(fscanf(file, "cpu %*d %*d %ld %*d %*d %ld %ld", &system, &irq, &softirq), 3);
	fclose(file);
	return (system + irq + softirq) * SECOND / sysconf(_SC_CLK_TCK);
}

/* A driver that spins fills a whole CPU in every interval. */
static bool kernel_idles(void)
{
	const long interval = 250 * MSEC;
	long before = kernel_cpu_time();

	usleep(interval);
	return kernel_cpu_time() - before < interval / 2;
}

TEST(endless_rnr_idles_and_destroy_returns)
{
	connect_ends(a, b, .min_rnr_timer = RNR_82_MS);
	post(a, IBV_WR_SEND);
	WAIT_UNTIL(kernel_idles());
	expect_no_completion(a->scq);
	MUST(ibv_destroy_qp(a->qp));
	MUST(ibv_destroy_qp(b->qp));
}

TEST(rnr_retry_of_seven_is_not_a_count)
{
	connect_ends(a, b, .min_rnr_timer = 1);
	post(a, IBV_WR_SEND);
	/* Time for many more than seven retries. */
	usleep(150 * MSEC);
	post_recv(b);
	expect_done(a, 0, IBV_WC_SEND);
	expect_recv(b, 0, SMALL);
	expect_data(b, 0, SMALL);
}

TEST(deep_sender_finishes_against_a_shallow_receiver)
{
	struct stream stream = { .from = a, .count = 160 };

	create_qp(a, .depth = 128);
	create_qp(b, .depth = 16);
	bring_up(a);
	bring_up(b);
	WAIT_UP_TO(4 * PATIENCE, advance(&stream));
}

TEST(retries_run_out_and_the_rest_is_flushed)
{
	connect_ends(a, b, .timeout = SHORT_TIMEOUT, .retry_cnt = 1);
	move_to(b, IBV_QPS_RESET);
	post(a, IBV_WR_RDMA_WRITE, .id = 1);
	post(a, IBV_WR_RDMA_READ, .id = 2);
	expect_send_status(a, 1, IBV_WC_RETRY_EXC_ERR);
	expect_send_status(a, 2, IBV_WC_WR_FLUSH_ERR);
	expect_state(a, IBV_QPS_ERR);
}

TEST(timeout_resends_to_a_peer_that_was_not_ready)
{
	connect_ends(a, b, .timeout = SHORT_TIMEOUT + 1);
	move_to(b, IBV_QPS_RESET);
	post(a, IBV_WR_RDMA_WRITE, .length = LARGE);
	expect_no_completion(a->scq);
	bring_up(b);
	expect_done(a, 0, IBV_WC_RDMA_WRITE);
	expect_data(b, 0, LARGE);
}
