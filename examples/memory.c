// SPDX-License-Identifier: GPL-2.0
/* Registered memory: ordinary pages, or a udmabuf that stands in for a GPU's memory. */
#include <endian.h>
#include <fcntl.h>
#include <linux/dma-buf.h>
#include <linux/udmabuf.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "example.h"

#define ACCESS (IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS)

/* Returns its descriptor, or -1. A GPU's runtime has a call that exports one. */
static int make_dmabuf(size_t size)
{
	size_t page = getpagesize();
	struct udmabuf_create request = { .size = (size + page - 1) / page * page };
	int device, pages, dmabuf = -1;

	device = open("/dev/udmabuf", O_RDWR);
	if (device < 0)
		return fail("/dev/udmabuf: %m");
	request.memfd = pages = memfd_create("example", MFD_ALLOW_SEALING);
	if (pages < 0 || ftruncate(pages, request.size) || fcntl(pages, F_ADD_SEALS, F_SEAL_SHRINK) ||
	    (dmabuf = ioctl(device, UDMABUF_CREATE, &request)) < 0)
		fail("making a dma-buf: %m");
	if (pages >= 0)
		close(pages);
	close(device);
	return dmabuf;
}

/* After a failure, memory_close() releases what was made. */
int memory_open(struct memory *memory, struct ibv_pd *pd, size_t size, bool in_dmabuf)
{
	int flags = in_dmabuf ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS;
	void *bytes;

	*memory = (struct memory){ .size = size, .dmabuf = in_dmabuf ? make_dmabuf(size) : -1 };
	if (in_dmabuf && memory->dmabuf < 0)
		return -1;
	bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, memory->dmabuf, 0);
	if (bytes == MAP_FAILED)
		return fail("mmap: %m");
	memory->bytes = bytes;

	/* A dma-buf's region may have any address. Its mapping's keeps both kinds alike. */
	if (in_dmabuf)
		memory->mr = ibv_reg_dmabuf_mr(pd, 0, size, (uintptr_t)bytes, memory->dmabuf, ACCESS);
	else
		memory->mr = ibv_reg_mr(pd, bytes, size, ACCESS);
	return memory->mr ? 0 : fail("registering memory: %m");
}

void memory_close(struct memory *memory)
{
	if (memory->mr)
		check(ibv_dereg_mr(memory->mr), "ibv_dereg_mr");
	if (memory->bytes)
		munmap(memory->bytes, memory->size);
	if (memory->dmabuf >= 0)
		close(memory->dmabuf);
}

static int synchronise(const struct memory *memory, uint64_t edge)
{
	struct dma_buf_sync sync = { edge | DMA_BUF_SYNC_RW };

	if (memory->dmabuf >= 0 && ioctl(memory->dmabuf, DMA_BUF_IOCTL_SYNC, &sync))
		return fail("DMA_BUF_IOCTL_SYNC: %m");
	return 0;
}

int memory_begin_access(const struct memory *memory)
{
	return synchronise(memory, DMA_BUF_SYNC_START);
}

int memory_end_access(const struct memory *memory)
{
	return synchronise(memory, DMA_BUF_SYNC_END);
}

struct descriptor memory_export(const struct memory *memory)
{
	return (struct descriptor){ htobe64((uintptr_t)memory->bytes), htobe32(memory->mr->rkey) };
}

struct remote memory_import(struct descriptor descriptor)
{
	return (struct remote){ be64toh(descriptor.address), be32toh(descriptor.key) };
}
