// SPDX-License-Identifier: GPL-2.0
/* roxide's provider finds completions by their owner bit. */
#include "fixture.h"

#define DEPTH 7

/* Leaves receives @first onwards on b's CQ. */
static void fill(struct end *a, int first, int count)
{
	for (int id = first; id < first + count; id++) {
		post_recv(a->peer, .id = id);
		complete(a, IBV_WR_SEND, .length = 0);
	}
}

/* An entry from an earlier lap of the ring would show as one too many. */
static void drain(struct end *b, int first, int count)
{
	struct ibv_wc wcs[4 * DEPTH];

	note("%d completions from number %d", count, first);
	CHECK_EQ(ibv_poll_cq(b->rcq, ARRAY_SIZE(wcs), wcs), count);
	for (int i = 0; i < count; i++)
		CHECK_EQ(wcs[i].wr_id, first + i);
	CHECK_EQ(ibv_poll_cq(b->rcq, 1, wcs), 0);
}

TEST(bit_holds_over_many_laps)
{
	b->rcq = create_cq(b, DEPTH);
	connect_ends(a, b);
	for (int id = 0, count = 0; id < 10 * DEPTH; id += count) {
		count = count % DEPTH + 1;
		fill(a, id, count);
		drain(b, id, count);
	}
}

TEST(bit_holds_across_a_resize_at_each_place_in_two_laps)
{
	int id = 0;

	b->rcq = create_cq(b, DEPTH);
	connect_ends(a, b);
	for (int place = 0; place < 2 * (DEPTH + 1); place++) {
		int waiting = place % 4;

		for (int i = 0; i < place; i++, id++) {
			fill(a, id, 1);
			drain(b, id, 1);
		}
		fill(a, id, waiting);
		MUST(ibv_resize_cq(b->rcq, 3 * DEPTH));
		fill(a, id + waiting, 2);
		drain(b, id, waiting + 2);
		id += waiting + 2;
		MUST(ibv_resize_cq(b->rcq, DEPTH));
	}
}
