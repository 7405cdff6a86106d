// SPDX-License-Identifier: GPL-2.0
/* A checked mix of RC operations. Each has a slot to itself, and atomics share one word. */
#include "stress.h"

#define TALLY (MIX_DEPTH * SLOT)
#define slot_of(mix, number) (&(mix)->slots[(number) % MIX_DEPTH])
#define place_of(number) ((number) % MIX_DEPTH * SLOT)

static bool adds_to_tally(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
}

static bool takes_receive(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM ||
	       opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

void open_mix(struct mix *mix, const struct end *from, const struct end *to)
{
	*mix = (struct mix){};
	open_ends(&mix->from, from->port, &mix->to, to->port);
}

void connect_mix(struct mix *mix, uint8_t timeout, uint8_t retry_cnt)
{
	connect_ends(&mix->from, &mix->to, .timeout = timeout, .retry_cnt = retry_cnt,
		     .psn = 0xffffff - below(100));
	set_word(&mix->to, TALLY, 0);
	mix->atomics_posted = mix->atomics_completed = 0;
	mix->broken = false;
}

/* Whatever lands in a slot after its operation has completed is caught here. */
static void refresh(struct end *end, size_t at, uint32_t length)
{
	if (memcmp(end->buf + at, end->shadow + at, SLOT))
		fail("a slot changed after its operation had completed");
	randomise(end->buf + at, length + sizeof(uint64_t));
	ignore_data(end, at, length + sizeof(uint64_t));
}

static void post_next(struct mix *mix)
{
	struct end *from = &mix->from, *to = &mix->to;
	const unsigned int number = mix->posted++, at = place_of(number), mtu = path_mtu(from);
	typeof(&mix->slots[0]) slot = slot_of(mix, number);
	uint64_t tally = mix->atomics_posted;

	slot->opcode = any_of(IBV_WR_SEND, IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE,
			      IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_RDMA_READ,
			      IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WR_ATOMIC_CMP_AND_SWP);
	slot->length = any_of(below(4), below(mtu), mtu - 1 + below(3), below(LARGE));
	/* rxe can end a retried READ early when responses are reordered. */
	if (from->port->is_rxe && slot->opcode == IBV_WR_RDMA_READ)
		slot->opcode = IBV_WR_RDMA_WRITE;
	/* Nor can it replay a READ once it has had an empty READ or WRITE. */
	if (to->port->is_rxe && !slot->length)
		slot->length = 1;
	refresh(from, at, slot->length);
	refresh(to, at, slot->length);

	if (takes_receive(slot->opcode))
		post_recv(to, .id = number, .at = at);
	if (adds_to_tally(slot->opcode)) {
		mix->atomics_posted++;
		post(from, slot->opcode, .id = number, .local = from->buf + at,
		     .remote = to->buf + TALLY, .swap = tally + 1,
		     .compare_add = slot->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ? tally : 1);
	} else {
		post(from, slot->opcode, .id = number, .at = at, .length = slot->length,
		     .immediate = number);
	}
}

static void check_arrival(struct mix *mix, unsigned int number, struct ibv_wc wc)
{
	CHECK_EQ(wc.status, IBV_WC_SUCCESS);
	CHECK_EQ(wc.wr_id, number);
	CHECK_EQ(wc.byte_len, slot_of(mix, number)->length);
	if (slot_of(mix, number)->opcode != IBV_WR_SEND)
		CHECK_EQ(ntohl(wc.imm_data), number);
	expect_data(&mix->to, place_of(number), wc.byte_len);
}

static void check_success(struct mix *mix)
{
	const unsigned int number = mix->completed++, at = place_of(number);
	typeof(&mix->slots[0]) slot = slot_of(mix, number);

	if (takes_receive(slot->opcode))
		check_arrival(mix, number, expect_recv_status(&mix->to, number, IBV_WC_SUCCESS));
	else if (adds_to_tally(slot->opcode))
		expect_word(&mix->from, at, mix->atomics_completed++);
	else
		expect_data(slot->opcode == IBV_WR_RDMA_READ ? &mix->from : &mix->to, at, slot->length);
	mix->verified++;
}

static void check_quiet(struct mix *mix)
{
	uint64_t tally = *(uint64_t *)(mix->to.buf + TALLY);
	struct ibv_wc wc;

	CHECK(tally >= mix->atomics_completed && tally <= mix->atomics_posted);
	ignore_data(&mix->to, TALLY, sizeof(tally));
	CHECK_EQ(ibv_poll_cq(mix->from.scq, 1, &wc), 0);
	CHECK_EQ(ibv_poll_cq(mix->to.rcq, 1, &wc), 0);
	expect_untouched(&mix->from);
	expect_untouched(&mix->to);
}

/* Work that failed may still have been carried out, but only in order and once. */
static void check_break(struct mix *mix)
{
	struct ibv_wc wc;

	for (unsigned int number = mix->completed + 1; number < mix->posted; number++)
		expect_send_status(&mix->from, number, IBV_WC_WR_FLUSH_ERR);
	expect_state(&mix->from, IBV_QPS_ERR);
	expect_state(&mix->to, IBV_QPS_RTS);
	move_to(&mix->to, IBV_QPS_RESET);

	for (; mix->completed < mix->posted; mix->completed++) {
		const unsigned int number = mix->completed;

		if (takes_receive(slot_of(mix, number)->opcode) && ibv_poll_cq(mix->to.rcq, 1, &wc))
			check_arrival(mix, number, wc);
		ignore_data(&mix->from, place_of(number), slot_of(mix, number)->length + 8);
		ignore_data(&mix->to, place_of(number), slot_of(mix, number)->length);
	}
	check_quiet(mix);
	MUST(ibv_destroy_qp(mix->from.qp));
	MUST(ibv_destroy_qp(mix->to.qp));
	mix->broken = true;
	mix->breaks++;
}

/* Says whether all that was posted has now completed. */
static bool reap(struct mix *mix)
{
	struct ibv_wc wc;

	while (ibv_poll_cq(mix->from.scq, 1, &wc)) {
		note("operation %u, opcode %d of %u bytes: %s", mix->completed,
		     slot_of(mix, mix->completed)->opcode, slot_of(mix, mix->completed)->length,
		     ibv_wc_status_str(wc.status));
		CHECK_EQ(wc.wr_id, mix->completed);
		if (wc.status == IBV_WC_SUCCESS) {
			check_success(mix);
		} else {
			CHECK_EQ(wc.status, IBV_WC_RETRY_EXC_ERR);
			check_break(mix);
		}
	}
	return mix->completed == mix->posted;
}

void advance_mix(struct mix *mix)
{
	reap(mix);
	while (!mix->broken && mix->posted - mix->completed < MIX_DEPTH)
		post_next(mix);
}

void drain_mix(struct mix *mix)
{
	WAIT_UP_TO(6 * PATIENCE, reap(mix));
	check_quiet(mix);
}
