// SPDX-License-Identifier: GPL-2.0
/* ibv_advise_mr() on b's region. */
#include "fixture.h"

#define READ IBV_ADVISE_MR_ADVICE_PREFETCH
#define WRITE IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE
#define NO_FAULT IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT

static int advise(struct end *end, enum ibv_advise_mr_advice advice, struct ibv_sge range)
{
	return ibv_advise_mr(end->pd, advice, IBV_ADVISE_MR_FLAG_FLUSH, &range, 1);
}

static void connect_on_demand(struct end *a, struct end *b)
{
	use_buffer(b, map(BUFFER, MAP_PRIVATE), ON_DEMAND);
	connect_ends(a, b);
}

static bool write_faults(struct end *a, size_t at)
{
	long before = counter(a->peer, "page_faults");

	transfer(a, IBV_WR_RDMA_WRITE, .at = at, .length = LARGE);
	return counter(a->peer, "page_faults") > before;
}

TEST(ranges_that_were_advised_for_writing_take_no_fault)
{
	struct ibv_sge ranges[2];

	connect_on_demand(a, b);
	ranges[0] = sge(b, 1, LARGE);
	ranges[1] = sge(b, 2 * SLOT, LARGE);
	MUST(ibv_advise_mr(b->pd, WRITE, 0, ranges, ARRAY_SIZE(ranges)));
	CHECK(!write_faults(a, 1));
	CHECK(!write_faults(a, 2 * SLOT));
	CHECK(write_faults(a, BUFFER - LARGE));
}

TEST(range_that_was_advised_for_reading_is_read_with_no_fault)
{
	long before;

	connect_on_demand(a, b);
	MUST(advise(b, READ, sge(b, 0, LARGE)));
	before = counter(b, "page_faults");
	complete(a, IBV_WR_RDMA_READ, .length = LARGE);
	expect_data(a, 0, LARGE);
	CHECK_EQ(counter(b, "page_faults"), before);
}

TEST(advice_without_faults_brings_in_no_page)
{
	unsigned char resident[BUFFER / PAGE];

	connect_on_demand(a, b);
	MUST(advise(b, NO_FAULT, sge(b, 0, BUFFER)));
	MUST(mincore(b->buf, BUFFER, resident));
	for_each(page, resident)
		CHECK(!(*page & 1));
}

TEST(pinned_region_takes_no_advice)
{
	CHECK_EQ(advise(b, READ, sge(b, 0, SMALL)), EINVAL);
}

TEST(wrong_key_range_rights_or_pd_is_refused)
{
	struct ibv_sge range;

	use_buffer(b, map(BUFFER, MAP_PRIVATE), IBV_ACCESS_ON_DEMAND);
	range = sge(b, 0, SMALL);
	MUST(advise(b, READ, range));
	CHECK_EQ(advise(b, WRITE, range), EFAULT);
	CHECK_EQ(advise(b, READ, sge(b, 1, BUFFER)), EFAULT);
	CHECK_EQ(advise(b, READ, (struct ibv_sge){ range.addr, SMALL, range.lkey ^ 1 }), EFAULT);
	b->pd = MADE(ibv_alloc_pd(b->context));
	CHECK_EQ(advise(b, READ, range), EFAULT);
}
