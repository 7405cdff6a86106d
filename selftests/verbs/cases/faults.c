// SPDX-License-Identifier: GPL-2.0
/*
 * Checked traffic for a network that the caller has made faulty. If SYMPTOM
 * names a counter of a's device, the traffic goes on until that has risen.
 */
#include "stress.h"

#define LIMIT (600 * SECOND)
#define OPERATIONS amount(100, 2000)
#define timeout_of(code) ((4096L << (code)) / 1000)

struct totals {
	unsigned int verified, breaks;
};

/* Two senders share a's device, and a third sends the other way. */
static struct totals run_senders(struct end *a, struct end *b, uint8_t timeout, uint8_t retry_cnt,
				 unsigned int breaks)
{
	const char *symptom = getenv("SYMPTOM");
	long before = symptom ? counter(a, symptom) : 0;
	struct totals totals;
	struct mix mixes[3];
	bool each_has_run;

	open_mix(&mixes[0], a, b);
	open_mix(&mixes[1], a, b);
	open_mix(&mixes[2], b, a);
	for_each(mix, mixes)
		connect_mix(mix, timeout, retry_cnt);
	do {
		totals = (struct totals){};
		each_has_run = true;
		for_each(mix, mixes) {
			if (mix->broken)
				connect_mix(mix, timeout, retry_cnt);
			advance_mix(mix);
			totals.verified += mix->verified;
			totals.breaks += mix->breaks;
			each_has_run &= mix->verified > MIX_DEPTH;
		}
		usleep(MSEC);
	} while (!each_has_run || totals.breaks < breaks ||
		 (!breaks && totals.verified < OPERATIONS) ||
		 (symptom && counter(a, symptom) == before));

	totals.breaks = 0;
	for_each(mix, mixes) {
		drain_mix(mix);
		totals.breaks += mix->breaks;
	}
	return totals;
}

/* Eight losses in a row do happen, but seldom. */
LONG_TEST(work_completes_once, LIMIT)
{
	struct totals totals = run_senders(a, b, SHORT_TIMEOUT, 7, 0);

	note("%u breaks in %u operations", totals.breaks, totals.verified);
	CHECK(totals.breaks <= totals.verified / 20);
}

LONG_TEST(work_is_only_delayed, LIMIT)
{
	CHECK_EQ(run_senders(a, b, SHORT_TIMEOUT + 2, 7, 0).breaks, 0);
}

/* It ends only once that many connections have broken, each in the right way. */
LONG_TEST(spent_retries_flush_the_rest_in_order, LIMIT)
{
	run_senders(a, b, SHORT_TIMEOUT, 1, amount(6, 200));
}

static long time_to_fail(struct end *a, struct end *b, uint8_t timeout, uint8_t retry_cnt)
{
	long start;

	connect_ends(a, b, .timeout = timeout, .retry_cnt = retry_cnt);
	MUST(ibv_destroy_qp(b->qp));
	start = now();
	post(a, IBV_WR_RDMA_WRITE, .length = LARGE);
	expect_send_status(a, 0, IBV_WC_RETRY_EXC_ERR);
	return now() - start;
}

/* The specification allows a timeout to take four times as long. A busy machine gets more tries. */
TEST(dead_peer_is_an_error_on_time)
{
	const struct { uint8_t timeout, retry_cnt; } settings[] = { { 16, 0 }, { 14, 7 } };

	for_each(setting, settings) {
		long least = timeout_of(setting->timeout) * (setting->retry_cnt + 1), taken;
		int tries = 0;

		do {
			CHECK(tries++ < 5);
			taken = time_to_fail(a, b, setting->timeout, setting->retry_cnt);
			note("%ld us, and the attributes imply %ld", taken, least);
			CHECK(taken >= least);
		} while (taken > 4 * least);
	}
}
