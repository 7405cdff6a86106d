// SPDX-License-Identifier: GPL-2.0
/* Odd things that any user may do, and that random attributes would not hit on. */
#include <netinet/in.h> /* before the kernel's own, which would clash with it */
#include <rdma/rdma_user_rxe.h>
#include <sys/syscall.h>

#include "stress.h"

/* ib_core counts each attachment against the QP, and tells them apart by LID. */
TEST(group_joined_under_two_lids_lets_its_qp_go)
{
	union ibv_gid group = multicast_gid(a, 8);

	create_qp(a, .type = IBV_QPT_UD);
	MUST(ibv_attach_mcast(a->qp, &group, 0xc001));
	if (!ibv_attach_mcast(a->qp, &group, 0xc002))
		MUST(ibv_detach_mcast(a->qp, &group, 0xc002));
	MUST(ibv_detach_mcast(a->qp, &group, 0xc001));
	MUST(ibv_destroy_qp(a->qp));
}

/* The kernel has no mapping of such pages. */
TEST(secret_memory_is_a_protection_error)
{
	int fd = syscall(SYS_memfd_secret, 0);
	struct ibv_mr *mr;
	uint8_t *page;

	if (fd < 0 && errno == ENOSYS)
		skip("this kernel has no secret memory");
	MUST(ftruncate(fd, PAGE));
	page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	CHECK(page != MAP_FAILED);
	*page = 1;
	REFUSED(ibv_reg_mr(a->pd, page, PAGE, FULL_ACCESS), EFAULT);
	mr = MADE(ibv_reg_mr(a->pd, page, PAGE, ON_DEMAND));
	connect_ends(a, b);
	post(a, IBV_WR_RDMA_WRITE, .local = page, .lkey = mr->lkey);
	expect_send_status(a, 0, IBV_WC_LOC_PROT_ERR);
}

/* MADV_FREE leaves a page writable and clean, so reclaim drops it unless the driver dirties it. */
TEST(write_to_a_freed_page_survives_reclaim)
{
	uint8_t *page = memset(map(PAGE, MAP_PRIVATE), 1, PAGE);
	struct ibv_mr *mr = MADE(ibv_reg_mr(b->pd, page, PAGE, ON_DEMAND));

	connect_ends(a, b);
	MUST(madvise(page, PAGE, MADV_FREE));
	complete(a, IBV_WR_RDMA_WRITE, .remote = page, .rkey = mr->rkey);
	MUST(madvise(page, PAGE, MADV_PAGEOUT));
	MUST(memcmp(page, a->buf, SMALL));
}

/* A resize copies the posted entries, and the process says how many there are. */
TEST(srq_that_claims_to_be_full_is_moved_only_where_it_fits)
{
	struct ibv_srq_attr attr = { .max_wr = (1 << 17) - 1 };
	struct mapping rings[5];

	create_srq(a, attr.max_wr);
	CHECK_EQ(mapped_rings(rings, ARRAY_SIZE(rings)), ARRAY_SIZE(rings));
	for_each(ring, rings)
		if (ring->size > attr.max_wr)
			((struct rxe_queue_buf *)ring->start)->producer_index = attr.max_wr;
	CHECK_EQ(ibv_modify_srq(a->srq, &(struct ibv_srq_attr){ .max_wr = 1 }, IBV_SRQ_MAX_WR), EINVAL);
	MUST(ibv_modify_srq(a->srq, &attr, IBV_SRQ_MAX_WR));
}
