// SPDX-License-Identifier: GPL-2.0
/*
 * An event-driven consumer under light load, heavy load and light load again.
 * It checks the sequence, and prints what it measured for the DIM suite and
 * the benchmarks to read.
 *
 * Each message has a doorbell of its own, and the consumer outranks the
 * producer as if it had a CPU to itself, so completions arrive singly.
 */
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>

#include "fixture.h"

#define DEPTH 128
#define SAMPLE_EVERY 250

static const struct phase {
	const char *name;
	unsigned int depth, messages;
} phases[] = {
	{ "light", 1, 1000 },
	{ "heavy", DEPTH, 10000 },
	{ "light_again", 1, 2000 },
};

static struct {
	sem_t credits;
	/* For each message of the phase, when it was sent and then how long it took. */
	long times[10000];
	unsigned int received;
	_Atomic unsigned int events;
} load;

static void expect_message(struct end *b)
{
	struct ibv_recv_wr wr = {}, *bad;

	MUST(ibv_post_recv(b->qp, &wr, &bad));
}

static void *consume(void *argument)
{
	struct end *b = argument;
	struct ibv_cq *cq;
	struct ibv_wc wc;
	void *context;

	MUST(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ .sched_priority = 1 }));
	for (;;) {
		MUST(ibv_req_notify_cq(b->rcq, 0));
		while (ibv_poll_cq(b->rcq, 1, &wc) == 1) {
			long *time = &load.times[load.received];

			CHECK_EQ(wc.status, IBV_WC_SUCCESS);
			CHECK_EQ(wc.imm_data, load.received++);
			*time = nanoseconds(CLOCK_MONOTONIC) - *time;
			expect_message(b);
			sem_post(&load.credits);
		}
		MUST(ibv_get_cq_event(b->channel, &cq, &context));
		load.events++;
	}
	return NULL;
}

static void produce(struct end *a, unsigned int number)
{
	struct ibv_send_wr *bad, wr = {
		.opcode = IBV_WR_SEND_WITH_IMM,
		.imm_data = number,
		.send_flags = number % 64 ? 0 : IBV_SEND_SIGNALED,
	};
	struct ibv_wc wc;

	load.times[number] = nanoseconds(CLOCK_MONOTONIC);
	MUST(ibv_post_send(a->qp, &wr, &bad));
	if (ibv_poll_cq(a->scq, 1, &wc) == 1)
		CHECK_EQ(wc.status, IBV_WC_SUCCESS);
}

static void run_phase(struct end *a, const struct phase *phase, long origin)
{
	long start = nanoseconds(CLOCK_MONOTONIC), cpu = nanoseconds(CLOCK_PROCESS_CPUTIME_ID);
	unsigned int count = phase->messages, events = load.events;

	load.received = 0;
	for (unsigned int i = 0; i < phase->depth; i++)
		sem_post(&load.credits);
	for (unsigned int i = 0; i < count; i++) {
		sem_wait(&load.credits);
		if (i % SAMPLE_EVERY == SAMPLE_EVERY - 1) {
			struct ibv_moderate_cq profile = slowest_profile(a->peer);

			printf("# profile time_ns=%ld depth=%u count=%u period=%u\n",
			       nanoseconds(CLOCK_MONOTONIC) - origin, phase->depth,
			       profile.cq_count, profile.cq_period);
		}
		produce(a, i);
	}
	for (unsigned int i = 0; i < phase->depth; i++)
		sem_wait(&load.credits);

	printf("# phase name=%s completions=%u events=%u elapsed_ns=%ld cpu_ns=%ld ", phase->name,
	       count, load.events - events, nanoseconds(CLOCK_MONOTONIC) - start,
	       nanoseconds(CLOCK_PROCESS_CPUTIME_ID) - cpu);
	printf("median_ns=%ld ", median(load.times, count));
	printf("p99_ns=%ld\n", load.times[count * 99 / 100]);
}

/* Runs the first @count phases. */
static void run_phases(struct end *a, struct end *b, size_t count)
{
	long origin = nanoseconds(CLOCK_MONOTONIC);
	pthread_t consumer;

	connect_ends(a, b, .depth = 4 * DEPTH);
	for (int i = 0; i < DEPTH; i++)
		expect_message(b);
	MUST(sem_init(&load.credits, 0, 0));
	MUST(pthread_create(&consumer, NULL, consume, b));
	for (size_t i = 0; i < count; i++)
		run_phase(a, &phases[i], origin);
}

LONG_TEST(as_created, 300 * SECOND)
{
	run_phases(a, b, ARRAY_SIZE(phases));
}

LONG_TEST(with_fixed_moderation, 300 * SECOND)
{
	MUST(modify_cq(b->rcq, 16, 200));
	run_phases(a, b, ARRAY_SIZE(phases));
}

/* Needs the module parameter user_dim. */
LONG_TEST(slow_profile_is_dropped_after_silence, 300 * SECOND)
{
	run_phases(a, b, 2);
	CHECK(slowest_profile(b).cq_count > 1);
	usleep(QUIET);
	CHECK_EQ(slowest_profile(b).cq_period, 0);

	/* It is not only the report that has changed: an event does not bring the profile back. */
	run_phase(a, &(struct phase){ "after_silence", 1, 1 }, 0);
	CHECK(slowest_profile(b).cq_count <= 1);
}
