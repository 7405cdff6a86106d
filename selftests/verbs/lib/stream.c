// SPDX-License-Identifier: GPL-2.0
/* A stream of SENDs. The receiver keeps at most RECEIVES buffers posted. */
#include "fixture.h"

#define RECEIVES 16
#define RECEIVE_SIZE (BUFFER / RECEIVES)

/* Each message has its own length and its own window on the sender's buffer. */
static uint32_t length_of(unsigned int message)
{
	return message * 997 % RECEIVE_SIZE;
}

static size_t source_of(unsigned int message)
{
	return message * 61 % (BUFFER - RECEIVE_SIZE);
}

static size_t sink_of(unsigned int message)
{
	return message % RECEIVES * RECEIVE_SIZE;
}

static bool poll_in_order(struct ibv_cq *cq, unsigned int message, struct ibv_wc *wc)
{
	if (!ibv_poll_cq(cq, 1, wc))
		return false;
	CHECK_EQ(wc->status, IBV_WC_SUCCESS);
	CHECK_EQ(wc->wr_id, message);
	return true;
}

bool advance(struct stream *s)
{
	struct end *from = s->from, *to = from->peer;
	struct ibv_wc wc;

	for (; s->offered < s->count && s->offered - s->received < RECEIVES; s->offered++)
		post_recv(to, .id = s->offered, .at = sink_of(s->offered), .length = RECEIVE_SIZE);

	for (; s->posted < s->count && s->posted - s->completed < from->options.depth; s->posted++)
		post(from, IBV_WR_SEND_WITH_IMM, .id = s->posted, .immediate = s->posted,
		     .at = source_of(s->posted), .length = length_of(s->posted));

	while (poll_in_order(from->scq, s->completed, &wc))
		s->completed++;

	for (; poll_in_order(to->rcq, s->received, &wc); s->received++) {
		CHECK_EQ(ntohl(wc.imm_data), s->received);
		CHECK_EQ(wc.byte_len, length_of(s->received));
		expect_bytes(to, sink_of(s->received), from->shadow + source_of(s->received),
			     wc.byte_len);
	}

	note("%u sent and %u received of %u", s->completed, s->received, s->count);
	return s->completed == s->count && s->received == s->count;
}
