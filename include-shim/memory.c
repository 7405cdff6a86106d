// SPDX-License-Identifier: GPL-2.0
/* Memory that is shared with user space. */

#include <linux/mm.h>
#include <linux/vmalloc.h>

/* A failure is quiet and does not wake the OOM killer, since a process chooses the size. */
void *shim_vzalloc_account(size_t size)
{
	return __vmalloc(size, GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN | __GFP_RETRY_MAYFAIL);
}

unsigned long shim_totalram_pages(void)
{
	return totalram_pages();
}
