// SPDX-License-Identifier: GPL-2.0
/* Memory that is shared with user space, or charged to it. */

#include <linux/memcontrol.h>
#include <linux/mm.h>
#include <linux/sched/mm.h>
#include <linux/vmalloc.h>

/* A failure is quiet and does not wake the OOM killer, since a process chooses the size. */
void *shim_vzalloc_account(size_t size)
{
	return __vmalloc(size, GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN | __GFP_RETRY_MAYFAIL);
}

unsigned long shim_totalram_pages(void) { return totalram_pages(); }
void *shim_get_mem_cgroup_from_mm(void *mm) { return get_mem_cgroup_from_mm(mm); }
void *shim_set_active_memcg(void *memcg) { return set_active_memcg(memcg); }
void shim_mem_cgroup_put(void *memcg) { mem_cgroup_put(memcg); }
