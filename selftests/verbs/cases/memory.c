// SPDX-License-Identifier: GPL-2.0
/* Regions over other kinds of memory: paged on demand, huge, or renumbered. */
#include <linux/mman.h>

#include "fixture.h"

#define HUGE_PAGE (2 << 20)
#define RXE_MISPLACES_DATA "rxe ignores the offset into an on-demand page when it copies"

/* Gives both ends buffers of pages that nothing has touched. */
static void connect_on_demand(struct end *a, struct end *b)
{
	CHECK(a->device.odp_caps.general_caps & b->device.odp_caps.general_caps & IBV_ODP_SUPPORT);
	use_buffer(a, map(BUFFER, MAP_PRIVATE), ON_DEMAND);
	use_buffer(b, map(BUFFER, MAP_PRIVATE), ON_DEMAND);
	connect_ends(a, b);
}

static void discard(struct end *end)
{
	expect_untouched(end);
	MUST(madvise(end->buf, BUFFER, MADV_DONTNEED));
	memset(end->shadow, 0, BUFFER);
}

static void transfer_each_way(struct end *a)
{
	transfer(a, IBV_WR_SEND, .at = 1, .length = LARGE);
	transfer(a, IBV_WR_RDMA_WRITE, .at = SLOT + 1, .length = LARGE);
	transfer(a, IBV_WR_RDMA_READ, .at = 2 * SLOT + 1, .length = LARGE);
}

TEST(on_demand_registration_faults_in_no_page)
{
	unsigned char resident[BUFFER / PAGE];

	connect_on_demand(a, b);
	MUST(mincore(b->buf, BUFFER, resident));
	for_each(page, resident)
		CHECK(!(*page & 1));
}

TEST(on_demand_pages_come_back_after_each_discard)
{
	const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_SEND, IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_RDMA_READ,
	};

	skip_on_rxe(b, RXE_MISPLACES_DATA);
	connect_on_demand(a, b);
	for_each(opcode, opcodes) {
		transfer(a, *opcode, .at = 1, .length = LARGE);
		discard(a);
		discard(b);
	}
}

TEST(on_demand_source_that_was_discarded_reads_as_zeros)
{
	skip_on_rxe(b, RXE_MISPLACES_DATA);
	connect_on_demand(a, b);
	transfer(a, IBV_WR_RDMA_READ, .length = LARGE);
	discard(b);
	complete(a, IBV_WR_RDMA_READ, .length = LARGE);
	expect_data(a, 0, LARGE);
	/* The read may have mapped the shared zero page, which this must not write to. */
	transfer(a, IBV_WR_RDMA_WRITE, .length = LARGE);
}

TEST(on_demand_atomic_faults_its_page_in)
{
	connect_on_demand(a, b);
	for (int i = 0; i < 2; i++) {
		set_word(a, 0, 1);
		complete(a, IBV_WR_ATOMIC_FETCH_AND_ADD, .compare_add = 9);
		expect_word(a, 0, 0);
		expect_word(b, 0, 9);
		discard(b);
	}
}

static void map_afresh(struct end *end)
{
	CHECK(mmap(end->buf, BUFFER, PROT_READ | PROT_WRITE,
		   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == end->buf);
	memset(end->shadow, 0, BUFFER);
}

TEST(on_demand_region_follows_a_new_mapping)
{
	skip_on_rxe(b, RXE_MISPLACES_DATA);
	connect_on_demand(a, b);
	transfer_each_way(a);
	map_afresh(a);
	map_afresh(b);
	transfer_each_way(a);
}

TEST(on_demand_target_that_was_unmapped_is_denied)
{
	connect_on_demand(a, b);
	transfer(a, IBV_WR_RDMA_WRITE);
	MUST(munmap(b->buf, BUFFER));
	post(a, IBV_WR_RDMA_WRITE);
	expect_access_error(a);
	map_afresh(b);
}

TEST(on_demand_source_that_was_unmapped_is_a_protection_error)
{
	skip_on_rxe(a, RXE_HIDES_LOCAL_ERRORS);
	connect_on_demand(a, b);
	transfer(a, IBV_WR_RDMA_WRITE);
	MUST(munmap(a->buf, BUFFER));
	post(a, IBV_WR_RDMA_WRITE);
	expect_send_status(a, 0, IBV_WC_LOC_PROT_ERR);
	map_afresh(a);
}

TEST(pinned_region_keeps_its_pages_when_the_mapping_changes)
{
	connect_ends(a, b);
	MUST(madvise(b->buf, BUFFER, MADV_DONTNEED));
	complete(a, IBV_WR_RDMA_READ, .length = LARGE);
	expect_data(a, 0, LARGE);
	memset(b->shadow, 0, BUFFER);
}

TEST(region_may_straddle_huge_pages)
{
	uint8_t *pages = mmap(NULL, 2 * HUGE_PAGE, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB | MAP_HUGE_2MB, -1, 0);

	if (pages == MAP_FAILED)
		skip("two huge pages of 2 MiB must be reserved");
	use_buffer(b, pages + HUGE_PAGE - SLOT - 1000, FULL_ACCESS);
	connect_ends(a, b);
	transfer_each_way(a);
	transfer_each_way(b);
}

TEST(region_may_have_an_address_of_its_own)
{
	uint8_t *iova = (void *)0x7000000064;
	struct ibv_mr *mr = MADE(ibv_reg_mr_iova(b->pd, b->buf + 0x64, 2 * SLOT, (uintptr_t)iova,
						 FULL_ACCESS));

	connect_ends(a, b);
	complete(a, IBV_WR_RDMA_WRITE, .remote = iova + 9, .rkey = mr->rkey, .length = LARGE);
	expect_bytes(b, 0x64 + 9, a->shadow, LARGE);
}
