// SPDX-License-Identifier: GPL-2.0
/*
 * Completion moderation, on b's receive CQ.
 *
 * No case depends on how fast the machine is. A timer never fires early, so an
 * event inside the period was not the timer's, and an attempt that overruns the
 * period proves nothing and is made again.
 */
#include <sys/sysinfo.h>

#include "fixture.h"

#define MAX_COUNT 4096
#define PERIOD 65535L
#define ATTEMPTS 20

static void arm(struct end *b, bool solicited_only)
{
	MUST(ibv_req_notify_cq(b->rcq, solicited_only));
}

static void moderate(struct end *b, uint16_t count, uint16_t period)
{
	skip_on_rxe(b, "rxe has no moderation");
	connect_ends(b->peer, b);
	MUST(modify_cq(b->rcq, count, period));
}

/* Polling sees each completion whether or not its event is being held. */
static void deliver(struct end *b, int count, unsigned int flags)
{
	struct end *a = b->peer;

	while (count--) {
		set_word(a, 0, random());
		post_recv(b);
		post(a, IBV_WR_SEND, .length = 8, .flags = IBV_SEND_SIGNALED | flags);
		expect_recv(b, 0, 8);
		expect_done(a, 0, IBV_WC_SEND);
		expect_data(b, 0, 8);
	}
}

/* The pause lets an event that is on its way through another CPU arrive. */
static bool held(struct end *b)
{
	return !cq_event(b->rcq, 5 * MSEC);
}

static bool raised(struct end *b)
{
	return cq_event(b->rcq, PERIOD);
}

/* Runs @scenario on a fresh CQ, moderated to @count, until it fits in one period. */
static void within_one_period(struct end *b, uint16_t count, bool (*scenario)(struct end *b))
{
	for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
		bool as_expected;
		long start;

		b->channel = MADE(ibv_create_comp_channel(b->context));
		b->rcq = create_cq(b, 16);
		moderate(b, count, PERIOD);
		start = now();
		as_expected = scenario(b);
		if (now() - start < PERIOD) {
			CHECK(as_expected);
			return;
		}
	}
	fail("in %d attempts the event never came before the period was over", ATTEMPTS);
}

/* A case whose body says whether all went as expected before any timer could fire. */
#define PROMPT_TEST(name, count)						\
	static bool name##_scenario(struct end *b);				\
	TEST(name)								\
	{									\
		within_one_period(b, count, name##_scenario);			\
	}									\
	static bool name##_scenario(struct end *b)

/* The last of @count completions raises the event, and none before it. */
static bool takes(struct end *b, int count, unsigned int flags)
{
	deliver(b, count - 1, flags);
	if (!held(b))
		return false;
	deliver(b, 1, flags);
	return raised(b);
}

/* The event comes, once, and no sooner than @period after @start. */
static void expect_timer(struct end *b, long start, long period)
{
	CHECK(cq_event(b->rcq, PATIENCE));
	CHECK(now() - start >= period);
	CHECK(!cq_event(b->rcq, 2 * period));
}

PROMPT_TEST(count_raises_the_event, 3)
{
	arm(b, false);
	return takes(b, 3, 0);
}

PROMPT_TEST(count_starts_again_at_each_arming, 2)
{
	arm(b, false);
	if (!takes(b, 2, 0))
		return false;
	/* Unarmed, so this one is not counted. */
	deliver(b, 1, 0);
	arm(b, false);
	return takes(b, 2, 0);
}

PROMPT_TEST(count_of_one_is_no_moderation, 1)
{
	arm(b, false);
	return takes(b, 1, 0);
}

PROMPT_TEST(count_of_zero_is_no_moderation, 0)
{
	arm(b, false);
	return takes(b, 1, 0);
}

PROMPT_TEST(period_of_zero_is_no_moderation, 8)
{
	MUST(modify_cq(b->rcq, 8, 0));
	arm(b, false);
	return takes(b, 1, 0);
}

PROMPT_TEST(solicited_arming_counts_only_solicited_completions, 2)
{
	arm(b, true);
	deliver(b, 2, 0);
	return takes(b, 2, IBV_SEND_SOLICITED);
}

PROMPT_TEST(error_raises_the_event_at_once, 8)
{
	arm(b, false);
	deliver(b, 1, 0);
	post_recv(b);
	if (!held(b))
		return false;
	move_to(b, IBV_QPS_ERR);
	expect_recv_status(b, 0, IBV_WC_WR_FLUSH_ERR);
	return raised(b);
}

/* Two completions gather under a count of three; then the values change. */
static bool holds_two_then(struct end *b, uint16_t count, uint16_t period)
{
	bool was_held;

	arm(b, false);
	deliver(b, 2, 0);
	was_held = held(b);
	MUST(modify_cq(b->rcq, count, period));
	return was_held;
}

PROMPT_TEST(lower_count_applies_to_what_has_gathered, 3)
{
	return holds_two_then(b, 2, PERIOD) && raised(b);
}

PROMPT_TEST(higher_count_applies_to_what_has_gathered, 3)
{
	return holds_two_then(b, 4, PERIOD) && takes(b, 2, 0);
}

PROMPT_TEST(shorter_period_applies_to_the_running_timer, 3)
{
	return holds_two_then(b, 3, 1) && raised(b);
}

PROMPT_TEST(turning_it_off_releases_the_event, 3)
{
	return holds_two_then(b, 0, 0) && raised(b);
}

PROMPT_TEST(resize_keeps_what_has_gathered, 3)
{
	arm(b, false);
	deliver(b, 1, 0);
	MUST(ibv_resize_cq(b->rcq, 64));
	return takes(b, 2, 0);
}

TEST(period_raises_the_event_and_runs_from_the_first_completion)
{
	long start;

	moderate(b, 8, PERIOD);
	arm(b, false);
	CHECK(!cq_event(b->rcq, 2 * PERIOD));
	start = now();
	deliver(b, 1, 0);
	expect_timer(b, start, PERIOD);
}

/* A timer that each completion restarted would hold the event until the count was reached. */
TEST(later_completions_do_not_put_the_timer_back)
{
	moderate(b, MAX_COUNT, PERIOD);
	arm(b, false);
	for (int delivered = 0; held(b); delivered++) {
		CHECK(delivered < 100);
		deliver(b, 1, 0);
	}
}

TEST(unsolicited_completions_do_not_start_the_timer)
{
	long start;

	moderate(b, 8, PERIOD);
	arm(b, true);
	deliver(b, 1, 0);
	CHECK(!cq_event(b->rcq, 2 * PERIOD));
	start = now();
	deliver(b, 1, IBV_SEND_SOLICITED);
	expect_timer(b, start, PERIOD);
}

TEST(completions_present_at_arming_do_not_count)
{
	long start;

	moderate(b, 2, PERIOD);
	post_recv(b);
	complete(a, IBV_WR_SEND, .length = 0);
	usleep(QUIET);
	arm(b, false);
	CHECK(!cq_event(b->rcq, 2 * PERIOD));
	expect_recv(b, 0, 0);
	start = now();
	deliver(b, 1, 0);
	expect_timer(b, start, PERIOD);
}

TEST(arming_again_does_not_lose_a_held_event)
{
	moderate(b, 8, PERIOD);
	arm(b, false);
	deliver(b, 1, 0);
	arm(b, false);
	CHECK(cq_event(b->rcq, PATIENCE));
}

TEST(count_cancels_the_timer)
{
	moderate(b, 2, PERIOD);
	arm(b, false);
	deliver(b, 2, 0);
	CHECK(cq_event(b->rcq, PATIENCE));
	arm(b, false);
	CHECK(!cq_event(b->rcq, 2 * PERIOD));
}

TEST(destroy_with_the_timer_pending_raises_nothing)
{
	moderate(b, 8, PERIOD);
	arm(b, false);
	deliver(b, 1, 0);
	MUST(ibv_destroy_qp(b->qp));
	MUST(ibv_destroy_cq(b->rcq));
	CHECK(!readable(b->channel->fd, 2 * PERIOD));
}

TEST(maxima_are_reported_and_more_is_refused)
{
	struct ibv_modify_cq_attr none = { .attr_mask = IBV_CQ_ATTR_MODERATE };
	/* The stock provider lacks the verb, and then nothing may be advertised. */
	bool has_verb = ibv_modify_cq(b->rcq, &none) != EOPNOTSUPP;

	moderate(b, MAX_COUNT, PERIOD);
	CHECK_EQ(b->device.cq_mod_caps.max_cq_count, has_verb ? MAX_COUNT : 0);
	CHECK_EQ(b->device.cq_mod_caps.max_cq_period, has_verb ? PERIOD : 0);
	CHECK_EQ(modify_cq(b->rcq, MAX_COUNT + 1, PERIOD), EINVAL);
}

TEST(each_cpu_has_a_vector_that_delivers)
{
	int vectors = b->context->num_comp_vectors;

	CHECK_EQ(vectors, get_nprocs_conf());
	REFUSED(ibv_create_cq(b->context, 4, NULL, b->channel, vectors), EINVAL);
	for (int vector = 0; vector < vectors; vector++) {
		b->rcq = MADE(ibv_create_cq(b->context, 4, NULL, b->channel, vector));
		moderate(b, 2, MSEC);
		arm(b, false);
		deliver(b, 1, 0);
		CHECK(cq_event(b->rcq, PATIENCE));
	}
}

/* The number after @name in @text. */
static long field(const char *text, const char *name)
{
	const char *found = strstr(text, name);

	if (!found)
		fail("no '%s' in: %s", name, text);
	return atol(found + strlen(name));
}

TEST(rdma_tool_shows_the_settings_and_one_event_per_arming)
{
	const int count = 4, armings = 5;
	char command[128], text[2048] = "", *entry;
	FILE *output;

	moderate(b, count, PERIOD);
	for (int i = 0; i < armings; i++) {
		arm(b, false);
		deliver(b, count, 0);
		CHECK(cq_event(b->rcq, PATIENCE));
	}

	snprintf(command, sizeof(command), "rdma res show cq -dd dev %s pid %d",
		 b->port->device->name, getpid());
	output = MADE(popen(command, "r"));
	CHECK(fread(text, 1, sizeof(text) - 1, output));
	/* An entry may take several lines. The moderated CQ is the one with our period. */
	entry = MADE(strstr(text, "cqn "));
	while (field(entry, "period ") != PERIOD)
		entry = MADE(strstr(entry + 1, "cqn "));
	CHECK_EQ(field(entry, "count "), count);
	CHECK_EQ(field(entry, "completions "), count * armings);
	CHECK_EQ(field(entry, "events "), armings);
}
