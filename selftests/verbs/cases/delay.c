// SPDX-License-Identifier: GPL-2.0
/* Stamps measure a link that netem delays by OUT_MS from a to b, and BACK_MS from b to a. */
#include <limits.h>

#include "fixture.h"

#define ATTEMPTS 30

/*
 * No attempt may be quicker than the link. A busy machine can make one slower,
 * so it is enough that one is close.
 */
static void expect_delay(struct end *a, long delay, long (*measure)(struct end *a))
{
	long measured = LONG_MAX, close = delay + delay / 4;

	use_stamps(a, a->peer);
	connect_ends(a, a->peer);
	for (int i = 0; i < ATTEMPTS && measured > close; i++)
		measured = measure(a);
	CHECK_BETWEEN(measured, delay, close);
}

/* Polling waits for longer than both delays, so its time cannot pass for a stamp. */
static void exchange(struct end *a, struct stamp *received, struct stamp *acknowledged)
{
	start_exchange(a);
	usleep(2 * (setting("OUT_MS") + setting("BACK_MS")) * MSEC);
	*received = expect_stamp(a->peer->rcq);
	*acknowledged = expect_stamp(a->scq);
}

static long way_out(struct end *a)
{
	long posted = device_ticks(a);
	struct stamp received, acknowledged;

	exchange(a, &received, &acknowledged);
	return received.ticks - posted;
}

static long way_back(struct end *a)
{
	struct stamp received, acknowledged;

	exchange(a, &received, &acknowledged);
	return acknowledged.ticks - received.ticks;
}

TEST(receive_is_stamped_one_trip_after_the_post)
{
	expect_delay(a, NS(setting("OUT_MS") * MSEC), way_out);
}

TEST(send_is_stamped_one_trip_after_the_receive)
{
	expect_delay(a, NS(setting("BACK_MS") * MSEC), way_back);
}
