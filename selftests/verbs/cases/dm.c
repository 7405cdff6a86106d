// SPDX-License-Identifier: GPL-2.0
/* Device memory. */

#include "inject.h"
#include "stress.h"

/* A region starts this far into its memory, so that an offset which is lost shows. */
#define START 1000
#define MIB (1L << 20)

/* Device memory, a region on it, and what that ought to hold. */
struct piece {
	struct ibv_dm *dm;
	struct ibv_mr *mr;
	uint8_t all[START + SLOT + START];
	uint8_t *shadow;
};

static void open_piece(struct piece *piece, struct end *end)
{
	piece->dm = MADE(try_alloc_dm(end, sizeof(piece->all)));
	piece->mr = register_dm(end, piece->dm, START, SLOT);
	piece->shadow = piece->all + START;
	randomise(piece->all, sizeof(piece->all));
	MUST(ibv_memcpy_to_dm(piece->dm, 0, piece->all, sizeof(piece->all)));
}

/* It has @bytes at @at in its region, and nothing else has changed. */
static void expect_piece(struct piece *piece, size_t at, const void *bytes, size_t length)
{
	uint8_t found[sizeof(piece->all)];

	CHECK(!length || memcmp(piece->shadow + at, bytes, length));
	memcpy(piece->shadow + at, bytes, length);
	MUST(ibv_memcpy_from_dm(found, piece->dm, 0, sizeof(found)));
	MUST(memcmp(found, piece->all, sizeof(found)));
}

#define expect_piece(...) TRACED(expect_piece(__VA_ARGS__))
#define LOCAL(piece) .local = NULL, .lkey = (piece).mr->lkey
#define REMOTE(piece) .remote = NULL, .rkey = (piece).mr->rkey

TEST(starts_as_zeros_and_copies_are_checked)
{
	struct ibv_dm *dm = MADE(try_alloc_dm(a, 4 * PAGE + 6));

	MUST(ibv_memcpy_from_dm(a->buf + 1, dm, 4, 4 * PAGE));
	expect_bytes(a, 1, map(BUFFER, MAP_PRIVATE), 4 * PAGE);
	MUST(ibv_memcpy_to_dm(dm, 8, b->buf + 3, 64));
	MUST(ibv_memcpy_from_dm(a->buf + 3, dm, 8, 60));
	expect_data(a, 3, 60);

	CHECK_EQ(ibv_memcpy_to_dm(dm, 2, a->buf, 4), EINVAL);
	CHECK_EQ(ibv_memcpy_to_dm(dm, 0, a->buf, 3), EINVAL);
	CHECK_EQ(ibv_memcpy_from_dm(a->buf, dm, 1, 4), EINVAL);
	CHECK_EQ(ibv_memcpy_from_dm(a->buf, dm, 0, 5), EINVAL);
	CHECK_EQ(ibv_memcpy_to_dm(dm, 4 * PAGE + 4, a->buf, 4), EFAULT);
	CHECK_EQ(ibv_memcpy_from_dm(a->buf, dm, 4 * PAGE, 8), EFAULT);
	CHECK_EQ(ibv_memcpy_from_dm(a->buf, dm, -4, 8), EFAULT);
}

TEST(has_the_size_that_is_reported)
{
	const size_t size = a->device.max_dm_size;
	struct ibv_dm *most;

	CHECK_EQ(size, 16 * MIB);
	watch_log();
	REFUSED(try_alloc_dm(a, size + 1), EINVAL);
	expect_logged("*alloc_dm of %zu bytes: *from 1 to %zu bytes*", size + 1, size);
	REFUSED(try_alloc_dm(a, 0), EINVAL);
	REFUSED(try_alloc_dm(a, (1UL << 32) + 8), EINVAL);
	REFUSED(ibv_alloc_dm(a->context, &(struct ibv_alloc_dm_attr){ 8, 25, 0 }), EINVAL);

	most = MADE(try_alloc_dm(a, size - PAGE));
	REFUSED(try_alloc_dm(a, PAGE + 1), ENOMEM);
	MADE(try_alloc_dm(a, 1));
	REFUSED(try_alloc_dm(a, 1), ENOMEM);
	MUST(ibv_free_dm(most));
	MADE(try_alloc_dm(a, size - PAGE));
}

TEST(region_is_zero_based_inside_it_and_holds_it)
{
	struct ibv_dm *dm = MADE(try_alloc_dm(a, SMALL));
	struct ibv_mr *mr = register_dm(a, dm, 1, SMALL - 1);

	REFUSED(ibv_reg_dm_mr(a->pd, dm, 1, SMALL, DM_ACCESS), EINVAL);
	REFUSED(ibv_reg_dm_mr(a->pd, dm, -1, 2, DM_ACCESS), EINVAL);
	REFUSED(ibv_reg_dm_mr(a->pd, dm, 0, SMALL, FULL_ACCESS), EINVAL);
	REFUSED(ibv_reg_dm_mr(a->pd, dm, 0, SMALL, ON_DEMAND | IBV_ACCESS_ZERO_BASED), EINVAL);
	REFUSED(ibv_reg_dm_mr(b->pd, dm, 0, SMALL, DM_ACCESS), EINVAL);
	CHECK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, IBV_ACCESS_REMOTE_READ));
	CHECK_EQ(ibv_free_dm(dm), EBUSY);
	MUST(ibv_dereg_mr(mr));
	MUST(ibv_free_dm(dm));
}

TEST(is_source_and_target_of_sends)
{
	const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_XRC_SEND, IBV_QPT_UC, IBV_QPT_UD };
	struct piece from, to;

	for_each(type, types) {
		const uint32_t header = *type == IBV_QPT_UD ? GRH : 0, length = header ? SMALL : LARGE;

		note("type %d", *type);
		open_piece(&from, a);
		open_piece(&to, b);
		connect_ends(a, b, .type = *type);
		post_recv(b, LOCAL(to), .at = 4, .length = SLOT - 4);
		complete(a, IBV_WR_SEND, LOCAL(from), .at = 7, .length = length);
		expect_recv(b, 0, header + length);
		MUST(ibv_memcpy_from_dm(to.shadow + 4, to.dm, START + 4, header));
		expect_piece(&to, 4 + header, from.shadow + 7, length);
	}
}

TEST(is_source_and_target_of_writes_and_reads)
{
	struct piece near, far;

	open_piece(&near, a);
	open_piece(&far, b);
	connect_ends(a, b);
	complete(a, IBV_WR_RDMA_WRITE, LOCAL(near), REMOTE(far), .at = 1, .length = SMALL);
	expect_piece(&far, 1, near.shadow + 1, SMALL);
	complete(a, IBV_WR_RDMA_READ, LOCAL(near), REMOTE(far), .at = SLOT - LARGE, .length = LARGE);
	expect_piece(&near, SLOT - LARGE, far.shadow + SLOT - LARGE, LARGE);

	post_recv(b);
	complete(a, IBV_WR_RDMA_WRITE_WITH_IMM, REMOTE(far), .length = LARGE);
	expect_recv_status(b, 0, IBV_WC_SUCCESS);
	expect_piece(&far, 0, a->shadow, LARGE);
	complete(a, IBV_WR_RDMA_WRITE, LOCAL(near), .length = SLOT);
	expect_bytes(b, 0, near.shadow, SLOT);
}

TEST(is_operand_and_result_of_atomics)
{
	struct piece near, far;
	struct ibv_qp_ex *qp;
	uint64_t word;

	open_piece(&near, a);
	open_piece(&far, b);
	far.mr = MADE(ibv_reg_dm_mr(b->pd, far.dm, START, SLOT, DM_ACCESS | IBV_ACCESS_FLUSH_GLOBAL));
	connect_ends(a, b, .type = IBV_QPT_RC, .access = REMOTE_ACCESS | IBV_ACCESS_FLUSH_GLOBAL,
		     .send_ops = IBV_QP_EX_WITH_ATOMIC_WRITE | IBV_QP_EX_WITH_FLUSH);
	memcpy(&word, far.shadow + 8, 8);
	complete(a, IBV_WR_ATOMIC_FETCH_AND_ADD, LOCAL(near), REMOTE(far), .at = 8, .compare_add = 5);
	expect_piece(&near, 8, &word, 8);
	word += 5;
	expect_piece(&far, 8, &word, 8);
	complete(a, IBV_WR_ATOMIC_CMP_AND_SWP, LOCAL(near), REMOTE(far), .at = 8, .compare_add = word,
		 .swap = 77);
	expect_piece(&near, 8, &word, 8);
	expect_piece(&far, 8, &(uint64_t){ 77 }, 8);

	qp = start_work(a);
	ibv_wr_atomic_write(qp, far.mr->rkey, 16, &word);
	ibv_wr_flush(qp, far.mr->rkey, 0, SLOT, IBV_FLUSH_GLOBAL, IBV_FLUSH_RANGE);
	MUST(ibv_wr_complete(qp));
	expect_done(a, 0, IBV_WC_ATOMIC_WRITE);
	expect_done(a, 0, IBV_WC_FLUSH);
	expect_piece(&far, 16, &word, 8);
}

TEST(window_opens_part_of_it)
{
	struct ibv_mw *mw = MADE(ibv_alloc_mw(b->pd, IBV_MW_TYPE_1));
	struct piece far;

	open_piece(&far, b);
	connect_ends(a, b);
	bind_window(b, mw, (struct ibv_mw_bind_info){ far.mr, 100, SMALL, REMOTE_ACCESS });
	complete(a, IBV_WR_RDMA_WRITE, .remote = NULL, .rkey = mw->rkey, .at = 100);
	expect_piece(&far, 100, a->shadow + 100, SMALL);
}

TEST(access_ends_where_the_region_does)
{
	struct piece near, far;

	open_piece(&near, a);
	open_piece(&far, b);
	connect_ends(a, b);
	post(a, IBV_WR_RDMA_WRITE, REMOTE(far), .at = SLOT - SMALL + 1);
	expect_access_error(a);
	connect_ends(a, b);
	post(a, IBV_WR_RDMA_READ, LOCAL(near), .at = SLOT - SMALL + 1);
	expect_send_status(a, 0, IBV_WC_LOC_PROT_ERR);
	expect_piece(&near, 0, "", 0);
	expect_piece(&far, 0, "", 0);
}

TEST(rules_fail_its_verbs)
{
	struct ibv_dm *dm;

	clear_rules(a, b);
	inject(a, "fail_verb verb=alloc_dm errno=ENOSPC\nfail_verb verb=reg_dm_mr errno=EBUSY");
	REFUSED(try_alloc_dm(a, SMALL), ENOSPC);
	dm = MADE(try_alloc_dm(a, SMALL));
	REFUSED(ibv_reg_dm_mr(a->pd, dm, 0, SMALL, DM_ACCESS), EBUSY);
	register_dm(a, dm, 0, SMALL);
}
