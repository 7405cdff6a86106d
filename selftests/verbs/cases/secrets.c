// SPDX-License-Identifier: GPL-2.0
/* What a process must not be able to guess, or to read in its rings. */
#include <netinet/in.h> /* before the kernel's own, which would clash with it */
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_rxe.h>

#include "stress.h"

#define KEYS 200
#define RINGS 16
#define CQE_SIZE 64

/* A fair bit strays this far from even less than once in 10^11 runs. */
static int count_fair_bits(const uint32_t *numbers, int count)
{
	int fair = 0;

	for (int bit = 0; bit < 32; bit++) {
		int ones = 0;

		for (int i = 0; i < count; i++)
			ones += numbers[i] >> bit & 1;
		fair += ones > count / 4 && ones < 3 * count / 4;
	}
	return fair;
}

/* A counter has fair bits too, however it is multiplied, but its steps have not. */
static void expect_random(const uint32_t keys[KEYS], int bits)
{
	uint32_t steps[KEYS - 1];

	for (int i = 0; i < KEYS - 1; i++)
		steps[i] = keys[i + 1] - keys[i];
	CHECK(count_fair_bits(keys, KEYS) >= bits);
	CHECK(count_fair_bits(steps, KEYS - 1) >= bits);
}

TEST(region_keys_are_random)
{
	uint32_t keys[KEYS];

	for_each(key, keys) {
		struct ibv_mr *mr = MADE(ibv_reg_mr(a->pd, a->buf, PAGE, FULL_ACCESS));

		*key = mr->rkey;
		if (one_in(2))
			MUST(ibv_dereg_mr(mr));
	}
	expect_random(keys, 31);
}

TEST(window_keys_are_random)
{
	uint32_t keys[KEYS];

	for_each(key, keys)
		*key = MADE(ibv_alloc_mw(a->pd, IBV_MW_TYPE_1))->rkey;
	expect_random(keys, 30);
}

static void expect_zeros(const uint8_t *bytes, size_t from, size_t to)
{
	for (size_t at = from; at < to; at++)
		if (bytes[at])
			fail("byte %zu is %#x, and nothing should have set it", at, bytes[at]);
}

/* Outside its first three words and its two indices. */
static void expect_clean_header(const struct mapping *ring)
{
	const size_t producer = offsetof(struct rxe_queue_buf, producer_index);
	const size_t consumer = offsetof(struct rxe_queue_buf, consumer_index);

	CHECK(ring->offset < 1L << 32);
	expect_zeros(ring->start, 12, producer);
	expect_zeros(ring->start, producer + 4, consumer);
	expect_zeros(ring->start, consumer + 4, sizeof(struct rxe_queue_buf));
}

TEST(new_rings_hold_nothing_of_old_ones)
{
	struct mapping rings[RINGS];

	for (int round = 0; round < 4; round++) {
		struct end end = *a;
		int count;

		end.scq = create_cq(&end, 50);
		MUST(ibv_resize_cq(end.scq, 100));
		create_qp(&end);
		create_srq(&end, 100);
		count = mapped_rings(rings, RINGS);
		CHECK_EQ(count, 8);
		for (struct mapping *ring = rings; ring < rings + count; ring++) {
			expect_clean_header(ring);
			expect_zeros(ring->start, sizeof(struct rxe_queue_buf), ring->size);
		}

		/* The fixture's own rings stay, so they are wiped again. */
		for (struct mapping *ring = rings; ring < rings + count; ring++)
			memset(ring->start + sizeof(struct rxe_queue_buf), 0xff,
			       ring->size - sizeof(struct rxe_queue_buf));
		MUST(ibv_destroy_srq(end.srq));
		MUST(ibv_destroy_qp(end.qp));
		MUST(ibv_destroy_cq(end.scq));
		count = mapped_rings(rings, RINGS);
		for (struct mapping *ring = rings; ring < rings + count; ring++)
			memset(ring->start + sizeof(struct rxe_queue_buf), 0,
			       ring->size - sizeof(struct rxe_queue_buf));
	}
}

/* A process may keep a ring mapped, so the kernel must not use its memory while freeing it. */
TEST(rings_that_outlive_their_queues_stay_as_they_were)
{
	struct mapping rings[RINGS];
	uint8_t *kept[RINGS], *copies[RINGS];
	const int fixtures = mapped_rings(NULL, 0);
	struct end end = *a;
	struct ibv_qp *first;
	int count;

	end.scq = create_cq(&end, 1);
	first = create_qp(&end);
	create_srq(&end, 1);
	create_qp(&end);
	count = mapped_rings(rings, RINGS);
	CHECK_EQ(count, fixtures + 5);
	/* Out of the provider's sight, which would unmap them. */
	for (int i = 0; i < count; i++)
		kept[i] = map(rings[i].size, MAP_PRIVATE);
	for (int i = 0; i < count; i++) {
		copies[i] = memcpy(MADE(malloc(rings[i].size)), rings[i].start, rings[i].size);
		CHECK(mremap(rings[i].start, rings[i].size, rings[i].size,
			     MREMAP_MAYMOVE | MREMAP_FIXED, kept[i]) == kept[i]);
	}
	MUST(ibv_destroy_qp(first));
	MUST(ibv_destroy_qp(end.qp));
	MUST(ibv_destroy_srq(end.srq));
	MUST(ibv_destroy_cq(end.scq));

	/* They are freed after a grace period. */
	usleep(SECOND / 2);
	for (int i = 0; i < count; i++) {
		note("ring %d starts with %#lx", i, *(uint64_t *)kept[i]);
		MUST(memcmp(kept[i], copies[i], rings[i].size));
	}
}

/* Each field is one that the case chose, a small number, or zero. */
static int check_completions(const struct mapping *ring)
{
	const struct rxe_queue_buf *header = (void *)ring->start;

	for (uint32_t i = 0; i < header->producer_index; i++) {
		const uint8_t *slot = header->data + i * CQE_SIZE;
		const struct ib_uverbs_wc *wc = (void *)slot;

		note("completion %u, of status %u and opcode %u", i, wc->status, wc->opcode);
		CHECK(!wc->wr_id && wc->status <= IBV_WC_GENERAL_ERR && wc->opcode < 256);
		CHECK(!wc->vendor_err && wc->byte_len <= SLOT && wc->wc_flags < 16);
		CHECK(!wc->ex.imm_data || wc->ex.imm_data == htonl(IMMEDIATE));
		CHECK(wc->qp_num < 1 << 24 && wc->src_qp < 1 << 24 && wc->sl < 16);
		CHECK(!wc->pkey_index && !wc->slid && !wc->dlid_path_bits);
		CHECK(wc->port_num <= PORT && wc->reserved <= 1);
		expect_zeros(slot, sizeof(*wc), CQE_SIZE);
	}
	expect_zeros(header->data, header->producer_index * CQE_SIZE, ring->size - sizeof(*header));
	return header->producer_index;
}

TEST(used_rings_hold_nothing_of_the_kernels)
{
	const enum ibv_qp_type types[] = { IBV_QPT_UD, IBV_QPT_UC, IBV_QPT_RC };
	struct mapping cqs[RINGS], rings[RINGS];
	int completions = 0;

	CHECK_EQ(mapped_rings(cqs, RINGS), 4);
	for_each(type, types) {
		connect_ends(a, b, .type = *type);
		transfer(a, IBV_WR_SEND);
		transfer(a, IBV_WR_SEND_WITH_IMM);
	}
	transfer(a, IBV_WR_RDMA_READ, .length = LARGE);
	transfer(a, IBV_WR_RDMA_WRITE_WITH_IMM);
	set_word(a, 0, 0);
	complete(a, IBV_WR_ATOMIC_FETCH_AND_ADD);
	expect_data(a, 0, 8);
	post_recv(b);
	post(a, IBV_WR_RDMA_WRITE, .rkey = b->mr->rkey ^ 1);
	expect_access_error(a);
	expect_recv_status(b, 0, IBV_WC_WR_FLUSH_ERR);

	for (int i = 0; i < 4; i++)
		completions += check_completions(&cqs[i]);
	CHECK_EQ(completions, 18);

	CHECK_EQ(mapped_rings(rings, RINGS), RINGS);
	for_each(ring, rings) {
		const uint64_t *words = (void *)ring->start;

		expect_clean_header(ring);
		/* Keys are random, so one in the upper half of a word could look like an address. */
		for (size_t i = 0; i < ring->size / sizeof(*words); i++)
			CHECK(words[i] >> 48 != 0xffff || words[i] >> 32 == a->mr->lkey ||
			      words[i] >> 32 == b->mr->lkey);
	}
}
