// SPDX-License-Identifier: GPL-2.0
/* The limits that take much time or memory to reach. */
#include "fixture.h"

#define LIMIT (600 * SECOND)

/* A message of 2 GiB is made of PIECES views of one region, each a byte further on. */
#define PIECES 32
#define PIECE (64 << 20)

static uint8_t *make_pieces(struct end *end, struct ibv_sge pieces[PIECES])
{
	uint8_t *memory = map(PIECE + PAGE, MAP_PRIVATE);
	struct ibv_mr *mr = MADE(ibv_reg_mr(end->pd, memory, PIECE + PAGE, FULL_ACCESS));

	for (int i = 0; i < PIECES; i++)
		pieces[i] = (struct ibv_sge){ (uintptr_t)memory + i, PIECE, mr->lkey };
	return memory;
}

LONG_TEST(message_of_2_gib_completes, LIMIT)
{
	struct ibv_sge from[PIECES], to[PIECES];
	uint8_t *source = make_pieces(a, from), *sink = make_pieces(b, to);

	/* Reversed, so that every piece lands at a shift of its own. */
	for (int i = 0; i < PIECES; i++)
		to[i].addr = (uintptr_t)sink + PIECES - 1 - i;
	randomise(source, PIECE + PAGE);
	connect_ends(a, b, .sges = PIECES, .timeout = 20);
	post_recv(b, .sges = to, .num_sge = PIECES);
	MUST(ibv_req_notify_cq(a->scq, false));
	post(a, IBV_WR_SEND, .sges = from, .num_sge = PIECES);
	CHECK(cq_event(a->scq, LIMIT));
	expect_done(a, 0, IBV_WC_SEND);
	expect_recv(b, 0, 1U << 31);

	/* What remains is the last piece, and then the final byte of each earlier one. */
	MUST(memcmp(sink, source + PIECES - 1, PIECE));
	for (int i = 0; i < PIECES; i++)
		CHECK_EQ(sink[PIECE + PIECES - 2 - i], source[PIECE - 1 + i]);
}

TEST(message_one_byte_over_2_gib_is_a_length_error)
{
	struct ibv_sge from[PIECES];

	CHECK_EQ(a->link.max_msg_sz, 1U << 31);
	make_pieces(a, from);
	from[0].length++;
	connect_ends(a, b, .sges = PIECES);
	post(a, IBV_WR_SEND, .sges = from, .num_sge = PIECES);
	expect_send_status(a, 0, IBV_WC_LOC_LEN_ERR);
}

LONG_TEST(deepest_qp_works, LIMIT)
{
	create_qp(a, .depth = a->device.orig_attr.max_qp_wr, .sges = 1, .max_inline = 0);
	create_qp(b);
	bring_up(a);
	bring_up(b);
	transfer(a, IBV_WR_SEND);
	transfer(b, IBV_WR_SEND);
}

LONG_TEST(deepest_srq_works, LIMIT)
{
	create_srq(b, b->device.orig_attr.max_srq_wr);
	connect_ends(a, b);
	transfer(a, IBV_WR_SEND);
}

LONG_TEST(address_handles_run_out_at_their_limit, LIMIT)
{
	/* A multicast address needs no neighbour lookup, which would take most of the time. */
	struct ibv_ah_attr address = address_of(a, multicast_gid(a, 1));

	for (int i = 0; i < a->device.orig_attr.max_ah; i++) {
		note("handle %d", i);
		CHECK(ibv_create_ah(a->pd, &address));
	}
	CHECK(!ibv_create_ah(a->pd, &address));
}

/* ib_uverbs, IGMP and the netdev each walk a list of the groups for every join and leave. */
LONG_TEST(multicast_groups_run_out_at_their_limit, 4 * LIMIT)
{
	int most = a->device.orig_attr.max_mcast_grp;

	create_qp(a, .type = IBV_QPT_UD);
	for (int i = 0; i <= most; i++) {
		union ibv_gid group = multicast_gid(a, i);

		note("group %d", i);
		CHECK_EQ(ibv_attach_mcast(a->qp, &group, 0), i < most ? 0 : ENOMEM);
	}
}
