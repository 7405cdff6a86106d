// SPDX-License-Identifier: GPL-2.0
/* The direct verbs say where stamps come from. Needs the netdevs of stamping_nic. */
#include "direct.h"

static uint32_t source_after_choosing(struct end *end, const char *source)
{
	struct roxidedv_device_attr attr;

	MUST(write_attribute(end, "timestamp_source", source));
	MUST(roxidedv_query_device(end->context, &attr, sizeof(attr)));
	return attr.clock_source;
}

static bool next_is_converted(struct ibv_cq *cq)
{
	bool converted;

	WAIT_UNTIL(!start_poll(cq));
	converted = roxidedv_wc_stamp_is_converted(extended(cq));
	ibv_end_poll(extended(cq));
	return converted;
}

TEST(is_shown_for_the_device_and_for_each_completion)
{
	CHECK_EQ(source_after_choosing(a, "software"), ROXIDEDV_CLOCK_SOFTWARE);
	CHECK_EQ(source_after_choosing(b, "software"), ROXIDEDV_CLOCK_SOFTWARE);
	CHECK_EQ(source_after_choosing(b, "hardware"), ROXIDEDV_CLOCK_HARDWARE);
	use_stamps(a, b);
	connect_ends(a, b);
	start_exchange(a);
	CHECK(!next_is_converted(a->scq));
	CHECK(!next_is_converted(b->rcq));
	post_recv(b);
	move_to(b, IBV_QPS_ERR);
	CHECK(next_is_converted(b->rcq));
}
