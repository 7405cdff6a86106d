// SPDX-License-Identifier: GPL-2.0
/*
 * Completion timestamps from the software source. Each is checked against clock
 * readings taken on both sides of it, so no case depends on the machine's speed.
 */
#include <pthread.h>

#include "fixture.h"

#define PERIOD 65535L

static struct stamp read_clocks(void)
{
	return (struct stamp){ nanoseconds(CLOCK_MONOTONIC), nanoseconds(CLOCK_REALTIME) };
}

static void expect_within(struct stamp stamp, struct stamp before, struct stamp after)
{
	CHECK_BETWEEN(stamp.ticks, before.ticks, after.ticks);
	CHECK_BETWEEN(stamp.wall, before.wall, after.wall);
}

static void expect_since(struct stamp stamp, struct stamp before)
{
	expect_within(stamp, before, read_clocks());
}

TEST(device_clock_is_the_monotonic_clock)
{
	long before = nanoseconds(CLOCK_MONOTONIC);

	CHECK_BETWEEN(device_ticks(a), before, nanoseconds(CLOCK_MONOTONIC));
	CHECK_EQ(a->device.hca_core_clock, 1000000);
	CHECK_EQ(a->device.completion_timestamp_mask, UINT64_MAX);
	MUST(strcmp(read_attribute(a, "timestamp_source"), "software"));
}

TEST(sends_and_receives_of_each_transport_are_stamped)
{
	const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD };

	use_stamps(a, b);
	for_each(type, types) {
		struct stamp before;

		note("QP type %d", *type);
		connect_ends(a, b, .type = *type);
		before = read_clocks();
		start_exchange(a);
		expect_since(expect_stamp(a->scq), before);
		expect_since(expect_stamp(b->rcq), before);
	}
	ignore_data(b, 0, GRH);
}

TEST(one_sided_work_is_stamped)
{
	const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD,
	};

	use_stamps(a, b);
	connect_ends(a, b);
	for_each(opcode, opcodes) {
		struct stamp before = read_clocks();

		note("opcode %d", *opcode);
		post(a, *opcode, .length = LARGE);
		expect_since(expect_stamp(a->scq), before);
	}
	expect_data(b, 0, LARGE);
}

TEST(errors_and_flushes_are_stamped)
{
	struct stamp before;

	use_stamps(a, b);
	connect_ends(a, b);
	post_recv(a, .id = 1);
	before = read_clocks();
	post(a, IBV_WR_RDMA_WRITE, .rkey = b->mr->rkey ^ 1);
	expect_since(expect_stamp_of(a->scq, 0, IBV_WC_REM_ACCESS_ERR), before);
	expect_since(expect_stamp_of(a->rcq, 1, IBV_WC_WR_FLUSH_ERR), before);
	before = read_clocks();
	post(a, IBV_WR_SEND, .id = 2);
	expect_since(expect_stamp_of(a->scq, 2, IBV_WC_WR_FLUSH_ERR), before);
}

TEST(send_is_stamped_when_it_completes_not_when_it_is_posted)
{
	struct stamp before;

	use_stamps(a, b);
	connect_ends(a, b);
	post(a, IBV_WR_SEND, .length = 0);
	expect_no_completion(a->scq);
	before = read_clocks();
	post_recv(b);
	expect_since(expect_stamp(a->scq), before);
}

TEST(either_form_may_be_asked_for_alone)
{
	struct stamp before = read_clocks(), stamp;

	a->scq = create_extended_cq(a, 4, IBV_WC_EX_WITH_COMPLETION_TIMESTAMP);
	b->rcq = create_extended_cq(b, 4, IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK);
	connect_ends(a, b);
	start_exchange(a);
	WAIT_UNTIL(!start_poll(a->scq));
	stamp.ticks = ibv_wc_read_completion_ts(extended(a->scq));
	WAIT_UNTIL(!start_poll(b->rcq));
	stamp.wall = ibv_wc_read_completion_wallclock_ns(extended(b->rcq));
	expect_since(stamp, before);
}

TEST(two_forms_are_of_one_instant)
{
	long before, wall, after;
	struct stamp stamp;

	use_stamps(a, b);
	connect_ends(a, b);
	start_exchange(a);
	stamp = expect_stamp(b->rcq);
	/* The two clocks keep their distance unless one is stepped. */
	for (int i = 0; i < 100; i++) {
		before = nanoseconds(CLOCK_MONOTONIC);
		wall = nanoseconds(CLOCK_REALTIME);
		after = nanoseconds(CLOCK_MONOTONIC);
		CHECK_BETWEEN(stamp.wall - stamp.ticks, wall - after, wall - before);
	}
}

/* Leaves a receive on b's CQ that completed between @before and @after. */
static void leave_receive(struct end *a, struct stamp *before, struct stamp *after)
{
	*before = read_clocks();
	start_exchange(a);
	expect_stamp(a->scq);
	*after = read_clocks();
}

TEST(late_polling_changes_nothing)
{
	struct stamp before, after;

	use_stamps(a, b);
	connect_ends(a, b);
	leave_receive(a, &before, &after);
	usleep(QUIET);
	expect_within(expect_stamp(b->rcq), before, after);
}

TEST(moderation_delays_the_event_but_not_the_stamp)
{
	struct ibv_modify_cq_attr moderation = { IBV_CQ_ATTR_MODERATE, { 8, PERIOD } };
	struct stamp before, after, stamp;

	use_stamps(a, b);
	connect_ends(a, b);
	MUST(ibv_modify_cq(b->rcq, &moderation));
	MUST(ibv_req_notify_cq(b->rcq, false));
	leave_receive(a, &before, &after);
	CHECK(cq_event(b->rcq, PATIENCE));
	stamp = expect_stamp(b->rcq);
	expect_within(stamp, before, after);
	CHECK(read_clocks().ticks - stamp.ticks >= NS(PERIOD));
}

TEST(resize_keeps_old_stamps_and_makes_new_ones)
{
	struct stamp before[2], after[2];

	use_stamps(a, b);
	connect_ends(a, b);
	leave_receive(a, &before[0], &after[0]);
	MUST(ibv_resize_cq(b->rcq, 1000));
	leave_receive(a, &before[1], &after[1]);
	for (int i = 0; i < 2; i++)
		expect_within(expect_stamp(b->rcq), before[i], after[i]);
}

TEST(step_of_the_wall_clock_moves_only_later_wall_values)
{
	const long steps[] = { 0, 1000, -1000, 0 };
	struct stamp before[ARRAY_SIZE(steps)], after[ARRAY_SIZE(steps)];

	use_stamps(a, b);
	connect_ends(a, b);
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		step_clock(CLOCK_REALTIME, steps[i]);
		leave_receive(a, &before[i], &after[i]);
		step_clock(CLOCK_REALTIME, -steps[i]);
	}
	CHECK(before[1].wall - before[2].wall > NS(1900 * SECOND));
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
		expect_within(expect_stamp(b->rcq), before[i], after[i]);
}

#define WRITERS 2
#define WRITES 1000

static void *write_many(void *argument)
{
	struct end *end = argument;

	for (int i = 0; i < WRITES; i++)
		post(end, IBV_WR_RDMA_WRITE, .length = 0);
	return NULL;
}

TEST(stamps_never_run_backwards_on_a_cq_that_two_cpus_fill)
{
	struct end from[WRITERS], to[WRITERS];
	pthread_t threads[WRITERS];
	struct stamp last = read_clocks();

	a->scq = create_extended_cq(a, WRITERS * WRITES, BOTH_STAMPS);
	for (int i = 0; i < WRITERS; i++) {
		from[i] = *a;
		to[i] = *b;
		connect_ends(&from[i], &to[i], .depth = WRITES);
	}
	for (int i = 0; i < WRITERS; i++)
		MUST(pthread_create(&threads[i], NULL, write_many, &from[i]));
	for (int i = 0; i < WRITERS; i++)
		MUST(pthread_join(threads[i], NULL));
	for (int i = 0; i < WRITERS * WRITES; i++) {
		struct stamp stamp = expect_stamp(a->scq);

		expect_since(stamp, last);
		last = stamp;
	}
}

struct reading {
	struct ibv_cq *cq;
	struct stamp stamp;
};

static void read_stamp(void *argument)
{
	struct reading *reading = argument;
	struct ibv_cq_ex *cq = extended(reading->cq);

	if (start_poll(cq))
		return;
	reading->stamp.ticks = ibv_wc_read_completion_ts(cq);
	reading->stamp.wall = ibv_wc_read_completion_wallclock_ns(cq);
	ibv_end_poll(cq);
}

static void arm(void *cq)
{
	ibv_req_notify_cq(cq, false);
}

TEST(reading_makes_no_system_call)
{
	struct stamp before, after;
	struct reading reading = {};

	use_stamps(a, b);
	connect_ends(a, b);
	leave_receive(a, &before, &after);
	reading.cq = b->rcq;
	CHECK(runs_without_system_calls(read_stamp, &reading));
	expect_within(reading.stamp, before, after);
	/* The confinement is real. */
	CHECK(!runs_without_system_calls(arm, b->rcq));
}

TEST(source_is_fixed_while_a_cq_has_stamps)
{
	struct ibv_cq *cq = create_extended_cq(a, 4, BOTH_STAMPS);

	CHECK_EQ(write_attribute(a, "timestamp_source", "hardware"), EBUSY);
	MUST(ibv_destroy_cq(cq));
	MUST(write_attribute(a, "timestamp_source", "software"));
	CHECK_EQ(write_attribute(a, "timestamp_source", "sundial"), EINVAL);
}
