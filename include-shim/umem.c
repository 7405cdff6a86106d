// SPDX-License-Identifier: GPL-2.0
/* The memory that consumers register. */

#include <linux/dma-buf.h>
#include <linux/hmm.h>
#include <linux/module.h>
#include <rdma/ib_umem_odp.h>

MODULE_IMPORT_NS("DMA_BUF");

void *shim_sg_page_iter_address(struct sg_page_iter *iter)
{
	return page_address(sg_page_iter_page(iter));
}

void *shim_hmm_pfn_address(unsigned long pfn)
{
	return page_address(hmm_pfn_to_page(pfn));
}

bool shim_page_is_anon(const void *address)
{
	return folio_test_anon(virt_to_folio(address));
}

void shim_set_page_dirty(const void *address)
{
	set_page_dirty(virt_to_page(address));
}

bool shim_mmu_notifier_range_blockable(const struct mmu_notifier_range *range)
{
	return mmu_notifier_range_blockable(range);
}

void shim_mmu_interval_set_seq(struct mmu_interval_notifier *notifier, unsigned long seq)
{
	mmu_interval_set_seq(notifier, seq);
}

bool shim_dma_buf_is_writable(struct dma_buf *buf)
{
	return buf->file->f_mode & FMODE_WRITE;
}
