// SPDX-License-Identifier: GPL-2.0
/* Benchmarks of 64-byte messages, for bench/extensions.sh. The two variants alternate. */
#include "direct.h"

#define SIZE 64
#define DEPTH 31
#define ROUNDS 5
#define MESSAGES 1000

/* Takes what has completed, and reads both stamps of each if the CQ has them. */
static int take_all(struct ibv_cq *plain, bool stamped)
{
	struct ibv_cq_ex *cq = extended(plain);
	int taken = 0;

	if (start_poll(cq))
		return 0;
	do {
		if (cq->status != IBV_WC_SUCCESS)
			fail("a request ended in '%s'", ibv_wc_status_str(cq->status));
		if (stamped && !(ibv_wc_read_completion_ts(cq) && ibv_wc_read_completion_wallclock_ns(cq)))
			fail("a completion has no stamp");
		taken++;
	} while (!ibv_next_poll(cq));
	ibv_end_poll(cq);
	return taken;
}

/* Nanoseconds for each SEND, with @depth in flight. Each has a doorbell and two completions. */
static long time_sends(struct end *a, int depth, bool stamped)
{
	struct end *b = a->peer;
	struct ibv_sge source = sge(a, 0, SIZE), sink = sge(b, 0, SIZE);
	struct ibv_recv_wr *bad_receive, receive = { .sg_list = &sink, .num_sge = 1 };
	struct ibv_send_wr *bad_send, send = {
		.sg_list = &source, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED,
	};
	long start = nanoseconds(CLOCK_MONOTONIC);

	for (int posted = 0, sent = 0, received = 0; sent + received < 2 * MESSAGES; ) {
		for (; posted < MESSAGES && posted - sent < depth; posted++)
			if (ibv_post_recv(b->qp, &receive, &bad_receive) ||
			    ibv_post_send(a->qp, &send, &bad_send))
				fail("cannot post");
		sent += take_all(a->scq, stamped);
		received += take_all(b->rcq, stamped);
	}
	return (nanoseconds(CLOCK_MONOTONIC) - start) / MESSAGES;
}

struct rival {
	struct end a, b;
	bool stamped;
	long times[ROUNDS];
};

static void enter(struct rival *rival, struct end *a, struct end *b, bool stamped)
{
	*rival = (struct rival){ .a = *a, .b = *b, .stamped = stamped };
	rival->a.scq = create_extended_cq(a, 4 * DEPTH, stamped ? BOTH_STAMPS : 0);
	rival->b.rcq = create_extended_cq(b, 4 * DEPTH, stamped ? BOTH_STAMPS : 0);
	connect_ends(&rival->a, &rival->b, .depth = DEPTH);
}

static void compare(const char *name, struct rival *without, struct rival *with, int depth)
{
	for (int round = 0; round < ROUNDS; round++) {
		without->times[round] = time_sends(&without->a, depth, without->stamped);
		with->times[round] = time_sends(&with->a, depth, with->stamped);
	}
	printf("# figure %s %ld %ld\n", name, median(without->times, ROUNDS), median(with->times, ROUNDS));
}

LONG_TEST(of_timestamps, 300 * SECOND)
{
	struct rival plain, stamped;

	enter(&plain, a, b, false);
	enter(&stamped, a, b, true);
	compare("timestamps", &plain, &stamped, DEPTH);
	expect_data(b, 0, SIZE);
}

LONG_TEST(of_the_memory_doorbell, 300 * SECOND)
{
	struct rival ordinary, watched;

	enter(&ordinary, a, b, false);
	watch_new_qps();
	enter(&watched, a, b, false);
	compare("memory_doorbell_1_in_flight", &ordinary, &watched, 1);
	compare("memory_doorbell_31_in_flight", &ordinary, &watched, DEPTH);
	expect_data(b, 0, SIZE);
}
