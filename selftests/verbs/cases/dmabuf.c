// SPDX-License-Identifier: GPL-2.0
/* Regions over dma-bufs. The checks reach a udmabuf's pages through its memfd. */
#include <fcntl.h>
#include <linux/dma-heap.h>
#include <linux/udmabuf.h>
#include <sys/ioctl.h>

#include "fixture.h"

/* The region starts this far into its dma-buf, and stops short of the end. */
#define OFFSET (PAGE + 64)
#define SIZE (BUFFER + 2 * PAGE)
#define RIGHTS (IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS)

/* Returns a dma-buf of SIZE bytes, which are also mapped at *@memory. */
static int make_udmabuf(uint8_t **memory)
{
	int memfd = memfd_create("dmabuf", MFD_ALLOW_SEALING), device = open("/dev/udmabuf", O_RDWR), fd;

	CHECK(memfd >= 0 && device >= 0);
	MUST(ftruncate(memfd, SIZE));
	MUST(fcntl(memfd, F_ADD_SEALS, F_SEAL_SHRINK));
	*memory = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, memfd, 0);
	CHECK(*memory != MAP_FAILED);
	fd = ioctl(device, UDMABUF_CREATE, &(struct udmabuf_create){ .memfd = memfd, .size = SIZE });
	CHECK(fd >= 0);
	close(device);
	close(memfd);
	return fd;
}

/* Moves @end's buffer to a dma-buf, which the region alone keeps open. */
static void use_dmabuf(struct end *end)
{
	uint8_t *memory;
	int fd = make_udmabuf(&memory);

	end->buf = memory + OFFSET;
	end->mr = MADE(ibv_reg_dmabuf_mr(end->pd, OFFSET, BUFFER, (uintptr_t)end->buf, fd, RIGHTS));
	MUST(close(fd));
	memset(end->shadow, 0, BUFFER);
	scramble(end);
}

static void use_dmabufs(struct end *a, struct end *b)
{
	use_dmabuf(a);
	use_dmabuf(b);
}

TEST(is_source_and_target_of_each_reliable_transfer)
{
	const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_SEND, IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM,
		IBV_WR_RDMA_READ,
	};

	use_dmabufs(a, b);
	connect_ends(a, b);
	for_each(opcode, opcodes) {
		transfer(a, *opcode, .length = BUFFER);
		transfer(a, *opcode, .at = PAGE - 65);
	}
}

TEST(is_source_and_target_of_unreliable_transfers_and_shared_receives)
{
	use_dmabufs(a, b);
	connect_ends(a, b, .type = IBV_QPT_UC);
	transfer(a, IBV_WR_SEND, .length = LARGE);
	transfer(a, IBV_WR_RDMA_WRITE_WITH_IMM, .length = LARGE);
	create_srq(b, 4);
	connect_ends(a, b, .type = IBV_QPT_UD);
	transfer(a, IBV_WR_SEND);
}

TEST(is_source_and_target_of_atomics)
{
	struct ibv_qp_ex *qp;

	use_dmabufs(a, b);
	connect_ends(a, b, .send_ops = IBV_QP_EX_WITH_ATOMIC_WRITE);
	set_word(b, 8, 5);
	complete(a, IBV_WR_ATOMIC_FETCH_AND_ADD, .at = 8, .compare_add = 2);
	expect_word(a, 8, 5);
	expect_word(b, 8, 7);
	complete(a, IBV_WR_ATOMIC_CMP_AND_SWP, .at = 8, .compare_add = 7, .swap = 9);
	expect_word(a, 8, 7);
	expect_word(b, 8, 9);

	qp = start_work(a);
	ibv_wr_atomic_write(qp, b->mr->rkey, (uintptr_t)b->buf + 8, &(uint64_t){ 11 });
	MUST(ibv_wr_complete(qp));
	expect_done(a, 0, IBV_WC_ATOMIC_WRITE);
	expect_word(b, 8, 11);
}

TEST(mixes_with_ordinary_memory_in_one_request)
{
	struct end ordinary = *a;
	struct ibv_sge pieces[2];

	use_dmabuf(a);
	connect_ends(a, b);
	pieces[0] = sge(a, 0, LARGE);
	pieces[1] = sge(&ordinary, 0, SMALL);
	complete(a, IBV_WR_RDMA_WRITE, .sges = pieces, .num_sge = 2);
	expect_data(b, 0, LARGE);
	expect_bytes(b, LARGE, ordinary.buf, SMALL);
}

TEST(rest_of_the_dmabuf_is_out_of_reach)
{
	use_dmabuf(b);
	connect_ends(a, b);
	post(a, IBV_WR_RDMA_WRITE, .remote = b->buf + BUFFER - SMALL + 1);
	expect_access_error(a);
	connect_ends(a, b);
	post(a, IBV_WR_RDMA_READ, .remote = b->buf - 1);
	expect_access_error(a);
}

/* How many references there are to the dma-buf. */
static long references(int fd)
{
	char path[64], text[512] = "";
	FILE *file;

	snprintf(path, sizeof(path), "/proc/self/fdinfo/%d", fd);
	file = MADE(fopen(path, "r"));
	CHECK(fread(text, 1, sizeof(text) - 1, file));
	fclose(file);
	return atol(MADE(strstr(text, "count:")) + strlen("count:"));
}

TEST(is_held_from_registration_to_deregistration)
{
	uint8_t *memory;
	int fd = make_udmabuf(&memory);
	long unused = references(fd);
	struct ibv_mr *mr = MADE(ibv_reg_dmabuf_mr(b->pd, 0, SIZE, 0, fd, RIGHTS));
	uint32_t rkey = mr->rkey;

	CHECK(references(fd) > unused);
	connect_ends(a, b);
	complete(a, IBV_WR_RDMA_WRITE, .remote = NULL, .rkey = rkey);
	MUST(memcmp(memory, a->buf, SMALL));
	MUST(ibv_dereg_mr(mr));
	CHECK_EQ(references(fd), unused);
	post(a, IBV_WR_RDMA_WRITE, .remote = NULL, .rkey = rkey);
	expect_access_error(a);
}

TEST(bad_range_or_descriptor_is_refused_and_nothing_is_held)
{
	uint8_t *memory;
	int fd = make_udmabuf(&memory);
	long unused = references(fd);

	REFUSED(ibv_reg_dmabuf_mr(a->pd, 0, SIZE + 1, 0, fd, RIGHTS), EINVAL);
	REFUSED(ibv_reg_dmabuf_mr(a->pd, SIZE, PAGE, 0, fd, RIGHTS), EINVAL);
	REFUSED(ibv_reg_dmabuf_mr(a->pd, -(uint64_t)PAGE, 2 * PAGE, 0, fd, RIGHTS), EINVAL);
	REFUSED(ibv_reg_dmabuf_mr(a->pd, 0, PAGE, 0, a->channel->fd, RIGHTS), EINVAL);
	REFUSED(ibv_reg_dmabuf_mr(a->pd, 0, PAGE, 0, -1, RIGHTS), EBADF);
	CHECK_EQ(references(fd), unused);
}

TEST(cannot_be_reregistered)
{
	use_dmabuf(b);
	connect_ends(a, b);
	CHECK(ibv_rereg_mr(b->mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, IBV_ACCESS_LOCAL_WRITE));
	transfer(a, IBV_WR_RDMA_WRITE);
}

TEST(opened_read_only_is_refused_the_right_to_write)
{
	struct dma_heap_allocation_data request = { .len = PAGE, .fd_flags = O_RDONLY };
	int heap = open("/dev/dma_heap/system", O_RDONLY);
	struct ibv_mr *mr;

	if (heap < 0)
		skip("the kernel has no system DMA heap, and a udmabuf is always writable");
	MUST(ioctl(heap, DMA_HEAP_IOCTL_ALLOC, &request));
	REFUSED(ibv_reg_dmabuf_mr(b->pd, 0, PAGE, 0, request.fd, IBV_ACCESS_LOCAL_WRITE), EACCES);
	mr = MADE(ibv_reg_dmabuf_mr(b->pd, 0, PAGE, 0, request.fd, IBV_ACCESS_REMOTE_READ));
	connect_ends(a, b);
	complete(a, IBV_WR_RDMA_READ, .remote = NULL, .rkey = mr->rkey, .length = PAGE);
	expect_bytes(a, 0, (uint8_t[BUFFER]){}, PAGE);
}

/* Needs the module stamping_nic. */
TEST(unmappable_exporter_is_refused)
{
	int fd = ioctl(open("/dev/unmappable_dmabuf", O_RDWR), 0, 0);
	long unused, refusals = counter(a, "dmabuf_err");

	CHECK(fd >= 0);
	unused = references(fd);
	REFUSED(ibv_reg_dmabuf_mr(a->pd, 0, PAGE, 0, fd, 0), EOPNOTSUPP);
	WAIT_UNTIL(counter(a, "dmabuf_err") == refusals + 1);
	CHECK_EQ(references(fd), unused);
}
