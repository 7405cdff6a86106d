// SPDX-License-Identifier: GPL-2.0
/* CQs with timestamps, and the clocks that those are compared with. */
#include <sys/timex.h>

#include "fixture.h"

struct ibv_cq *create_extended_cq(struct end *end, int entries, uint64_t wc_flags)
{
	struct ibv_cq_init_attr_ex init = {
		.cqe = entries,
		.channel = end->channel,
		.wc_flags = wc_flags,
	};

	return ibv_cq_ex_to_cq(MADE(ibv_create_cq_ex(end->context, &init)));
}

void use_stamps(struct end *a, struct end *b)
{
	struct end *ends[] = { a, b };

	for_each(end, ends) {
		(*end)->scq = create_extended_cq(*end, (*end)->scq->cqe, BOTH_STAMPS);
		(*end)->rcq = create_extended_cq(*end, (*end)->rcq->cqe, BOTH_STAMPS);
	}
}

struct stamp (expect_stamp_of)(struct ibv_cq *plain, uint64_t id, enum ibv_wc_status status)
{
	struct ibv_cq_ex *cq = extended(plain);
	struct stamp stamp;

	WAIT_UNTIL(!start_poll(cq));
	CHECK_EQ(cq->status, status);
	CHECK_EQ(cq->wr_id, id);
	stamp.ticks = ibv_wc_read_completion_ts(cq);
	stamp.wall = ibv_wc_read_completion_wallclock_ns(cq);
	ibv_end_poll(cq);
	return stamp;
}

void start_exchange(struct end *from)
{
	post_recv(from->peer);
	post(from, IBV_WR_SEND, .length = 0);
}

long device_ticks(struct end *end)
{
	struct ibv_values_ex values = { .comp_mask = IBV_VALUES_MASK_RAW_CLOCK };

	MUST(ibv_query_rt_values_ex(end->context, &values));
	CHECK_EQ(values.comp_mask, IBV_VALUES_MASK_RAW_CLOCK);
	return values.raw_clock.tv_sec * NS(SECOND) + values.raw_clock.tv_nsec;
}

void step_clock(clockid_t clock, long seconds)
{
	struct timex step = { .modes = ADJ_SETOFFSET, .time.tv_sec = seconds };

	CHECK(clock_adjtime(clock, &step) >= 0);
}
