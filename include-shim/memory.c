// SPDX-License-Identifier: GPL-2.0
/* Memory that is shared with, or lent by, user space. */

#include <linux/dma-resv.h>

#include "shim.h"

MODULE_IMPORT_NS("DMA_BUF");

void *shim_vzalloc_account(size_t size)
{
	return __vmalloc(size, GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN |
			       __GFP_RETRY_MAYFAIL);
}

unsigned long shim_vma_offset(struct vm_area_struct *vma)
{
	return vma->vm_pgoff << PAGE_SHIFT;
}

/* The mapping takes a reference to each page, so it may outlive vfree(). */
int shim_map_vmalloc(struct vm_area_struct *vma, void *start, size_t size)
{
	int err = 0;

	if (!(vma->vm_flags & VM_SHARED) || vma->vm_end - vma->vm_start != size)
		return -EINVAL;
	vm_flags_set(vma, VM_DONTEXPAND | VM_DONTDUMP);
	for (size_t at = 0; at < size && !err; at += PAGE_SIZE)
		err = vm_insert_page(vma, vma->vm_start + at,
				     vmalloc_to_page(start + at));
	return err;
}

/* Lists the kernel address of each page, and returns how many it listed. */
size_t shim_umem_page_addresses(struct ib_umem *umem, void **out, size_t room)
{
	struct sg_page_iter iter;
	size_t count = 0;

	for_each_sgtable_page(&umem->sgt_append.sgt, &iter, 0)
		if (count < room)
			out[count++] = page_address(sg_page_iter_page(&iter));
	return count;
}

/*
 * The opening moves of an interval notifier. If it returns true the umem is
 * locked, and @start and @end are the addresses that are going away.
 */
bool shim_odp_begin_invalidate(struct ib_umem_odp *odp,
			       const struct mmu_notifier_range *range,
			       unsigned long seq, unsigned long *start,
			       unsigned long *end)
{
	if (!mmu_notifier_range_blockable(range))
		return false;
	mutex_lock(&odp->umem_mutex);
	mmu_interval_set_seq(&odp->notifier, seq);
	*start = range->start;
	*end = range->end;
	return true;
}

void shim_odp_lock(struct ib_umem_odp *odp)
{
	mutex_lock(&odp->umem_mutex);
}

void shim_odp_unlock(struct ib_umem_odp *odp)
{
	mutex_unlock(&odp->umem_mutex);
}

/*
 * The kernel address of a page that has just been faulted in. NULL if it is not
 * present, or is secret memory, which the kernel has no mapping of.
 */
void *shim_odp_page_address(struct ib_umem_odp *odp, size_t index,
			    bool *writable)
{
	unsigned long pfn = odp->map.pfn_list[index];
	void *address;
	u8 probe;

	*writable = pfn & HMM_PFN_WRITE;
	if (!(pfn & HMM_PFN_VALID))
		return NULL;
	address = page_address(hmm_pfn_to_page(pfn));
	return copy_from_kernel_nofault(&probe, address, 1) ? NULL : address;
}

/* Pages go by their kernel address here. This one does not sleep. */
void *shim_alloc_compound_page(unsigned int size)
{
	gfp_t gfp = GFP_ATOMIC | __GFP_COMP | __GFP_NOWARN | __GFP_NOMEMALLOC;

	return (void *)__get_free_pages(gfp, get_order(size));
}

void shim_get_page(const void *address)
{
	get_page(virt_to_page(address));
}

void shim_put_page(const void *address)
{
	put_page(virt_to_page(address));
}

/* Whether the caller's reference is the only one. Later writes come after the last put. */
bool shim_page_is_unshared(const void *address)
{
	return atomic_read_acquire(&virt_to_page(address)->_refcount) == 1;
}

unsigned long shim_totalram_pages(void)
{
	return totalram_pages();
}

void shim_set_page_dirty(const void *address)
{
	set_page_dirty(virt_to_page(address));
}

size_t shim_dma_buf_size(struct dma_buf *buf)
{
	return buf->size;
}

bool shim_dma_buf_is_writable(struct dma_buf *buf)
{
	return buf->file->f_mode & FMODE_WRITE;
}

bool shim_dma_buf_has_vmap(struct dma_buf *buf)
{
	return buf->ops->vmap;
}

void shim_dma_buf_lock(struct dma_buf *buf)
{
	dma_resv_lock(buf->resv, NULL);
}

void shim_dma_buf_unlock(struct dma_buf *buf)
{
	dma_resv_unlock(buf->resv);
}

/* Attaches as an importer that pins, and that needs system memory. */
struct dma_buf_attachment *shim_dma_buf_attach(struct dma_buf *buf,
					       struct ib_device *device)
{
	static const struct dma_buf_attach_ops ops = { .allow_peer2peer = false };

	return dma_buf_dynamic_attach(buf, &device->dev, &ops, NULL);
}
