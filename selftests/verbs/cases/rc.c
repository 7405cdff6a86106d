// SPDX-License-Identifier: GPL-2.0
/* Reliable connections when nothing goes wrong. */
#include "fixture.h"

static void transfer_every_size(struct end *a, struct end *b, enum ibv_wr_opcode opcode)
{
	connect_ends(a, b);

	const int mtu = path_mtu(a);
	const int sizes[] = { 0, 1, 2, 3, 4, mtu - 1, mtu, mtu + 1, 2 * mtu, BUFFER - 7 };

	for_each(size, sizes)
		transfer(a, opcode, .at = 5, .length = *size);
}

TEST(send_of_every_size_is_intact)
{
	transfer_every_size(a, b, IBV_WR_SEND);
}

TEST(send_with_immediate_of_every_size_is_intact)
{
	transfer_every_size(a, b, IBV_WR_SEND_WITH_IMM);
}

TEST(write_of_every_size_is_intact)
{
	transfer_every_size(a, b, IBV_WR_RDMA_WRITE);
}

TEST(write_with_immediate_of_every_size_is_intact)
{
	transfer_every_size(a, b, IBV_WR_RDMA_WRITE_WITH_IMM);
}

TEST(read_of_every_size_is_intact)
{
	transfer_every_size(a, b, IBV_WR_RDMA_READ);
}

TEST(smallest_path_mtu_carries_long_messages)
{
	connect_ends(a, b, .mtu = IBV_MTU_256);
	transfer(a, IBV_WR_SEND, .length = LARGE);
	transfer(a, IBV_WR_RDMA_READ, .length = 4 * LARGE);
}

TEST(empty_write_and_read_need_no_valid_key)
{
	connect_ends(a, b);
	complete(a, IBV_WR_RDMA_WRITE, .length = 0, .remote = NULL, .rkey = 0);
	complete(a, IBV_WR_RDMA_READ, .length = 0, .remote = NULL, .rkey = 0);
}

TEST(inline_data_is_taken_at_post_and_needs_no_key)
{
	char text[] = "copied before the post returns", original[sizeof(text)];

	connect_ends(a, b);
	memcpy(original, text, sizeof(text));
	/* With no receive posted yet, what arrives is a retransmission. */
	post(a, IBV_WR_SEND, .flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE,
	     .local = (uint8_t *)text, .length = sizeof(text), .lkey = 0);
	explicit_bzero(text, sizeof(text));
	post_recv(b);
	expect_done(a, 0, IBV_WC_SEND);
	expect_recv(b, 0, sizeof(text));
	expect_bytes(b, 0, original, sizeof(text));
}

TEST(inline_data_may_span_packets)
{
	connect_ends(a, b, .max_inline = 512, .mtu = IBV_MTU_256);
	transfer(a, IBV_WR_SEND, .flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE, .length = 512);
	transfer(a, IBV_WR_RDMA_WRITE, .flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE, .length = 257);
}

/* Out of address order, with an empty piece, and split at no packet boundary. */
#define PIECES(end) { sge(end, 2 * SLOT + 1, 3), sge(end, 0, 0), sge(end, SLOT - 9, 5000), \
		      sge(end, 7, LARGE - 5003) }

static void expect_scattered(struct end *end, const struct ibv_sge pieces[4], const uint8_t *bytes)
{
	for (int i = 0; i < 4; bytes += pieces[i++].length)
		expect_bytes(end, pieces[i].addr - (uintptr_t)end->buf, bytes, pieces[i].length);
}

TEST(send_gathers)
{
	struct ibv_sge pieces[] = PIECES(a);
	size_t at = 0;

	connect_ends(a, b);
	post_recv(b);
	complete(a, IBV_WR_SEND, .sges = pieces, .num_sge = 4);
	expect_recv(b, 0, LARGE);
	for_each(piece, pieces) {
		expect_bytes(b, at, (void *)(uintptr_t)piece->addr, piece->length);
		at += piece->length;
	}
}

TEST(receive_scatters)
{
	struct ibv_sge pieces[] = PIECES(b);

	connect_ends(a, b);
	post_recv(b, .sges = pieces, .num_sge = 4);
	complete(a, IBV_WR_SEND, .length = LARGE);
	expect_recv(b, 0, LARGE);
	expect_scattered(b, pieces, a->shadow);
}

TEST(read_scatters)
{
	struct ibv_sge pieces[] = PIECES(a);

	connect_ends(a, b);
	complete(a, IBV_WR_RDMA_READ, .sges = pieces, .num_sge = 4, .length = LARGE);
	expect_scattered(a, pieces, b->shadow);
}

TEST(fenced_write_carries_what_the_read_before_it_fetched)
{
	const size_t tail = SLOT - SMALL;

	connect_ends(a, b);
	/* This finds no receive, so the other two queue up behind it. */
	post(a, IBV_WR_SEND, .length = 0);
	post(a, IBV_WR_RDMA_READ, .id = 1, .length = SLOT);
	post(a, IBV_WR_RDMA_WRITE, .id = 2, .local = a->buf + tail, .remote = b->buf + SLOT,
	     .flags = IBV_SEND_SIGNALED | IBV_SEND_FENCE);
	post_recv(b);
	expect_done(a, 0, IBV_WC_SEND);
	expect_done(a, 1, IBV_WC_RDMA_READ);
	expect_done(a, 2, IBV_WC_RDMA_WRITE);
	expect_data(a, 0, SLOT);
	expect_bytes(b, SLOT, b->shadow + tail, SMALL);
}

TEST(unsignalled_work_runs_and_frees_its_slots_in_silence)
{
	connect_ends(a, b, .depth = 4);
	for (int i = 0; i < 32; i++) {
		if (i % 4 < 3)
			post(a, IBV_WR_RDMA_WRITE, .at = i * SMALL, .flags = 0);
		else
			complete(a, IBV_WR_RDMA_WRITE, .at = i * SMALL, .id = i);
	}
	expect_no_completion(a->scq);
	expect_data(b, 0, 32 * SMALL);
}

TEST(signal_all_overrides_the_request)
{
	connect_ends(a, b, .signal_all = true);
	transfer(a, IBV_WR_RDMA_WRITE, .flags = 0);
}

TEST(reads_beyond_the_outstanding_limit_wait_their_turn)
{
	connect_ends(a, b, .rd_atomic = 1);
	for (int i = 0; i < SLOTS; i++)
		post(a, IBV_WR_RDMA_READ, .id = i, .at = i * SLOT, .length = SLOT);
	for (int i = 0; i < SLOTS; i++)
		expect_done(a, i, IBV_WC_RDMA_READ);
	expect_data(a, 0, BUFFER);
}

TEST(psn_wraps_inside_a_message)
{
	const enum ibv_wr_opcode opcodes[] = { IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ };

	for_each(opcode, opcodes) {
		connect_ends(a, b, .psn = 0xfffffe);
		transfer(a, *opcode, .length = LARGE);
		transfer(a, *opcode);
	}
}

TEST(both_ends_send_at_once)
{
	connect_ends(a, b);
	post_recv(a, .at = SLOT);
	post_recv(b);
	post(a, IBV_WR_SEND, .length = LARGE);
	post(b, IBV_WR_SEND, .length = LARGE, .at = SLOT);
	expect_done(a, 0, IBV_WC_SEND);
	expect_done(b, 0, IBV_WC_SEND);
	expect_recv(a, 0, LARGE);
	expect_recv(b, 0, LARGE);
	expect_data(b, 0, LARGE);
	expect_data(a, SLOT, LARGE);
}
