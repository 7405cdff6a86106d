// SPDX-License-Identifier: GPL-2.0
/* Locks, deferred work, XArrays and per-CPU data. */

#include "shim.h"

void shim_local_bh_disable(void)
{
	local_bh_disable();
}

void shim_local_bh_enable(void)
{
	local_bh_enable();
}

bool shim_in_irq_or_irqs_off(void)
{
	return in_hardirq() || irqs_disabled();
}

void shim_rwlock_init(rwlock_t *lock, const char *name, void *key)
{
#ifdef CONFIG_DEBUG_SPINLOCK
	__rwlock_init(lock, name, key);
#else
	rwlock_init(lock);
#endif
}

void shim_read_lock(rwlock_t *lock)
{
	read_lock(lock);
}

void shim_read_unlock(rwlock_t *lock)
{
	read_unlock(lock);
}

unsigned long shim_write_lock_irqsave(rwlock_t *lock)
{
	unsigned long flags;

	write_lock_irqsave(lock, flags);
	return flags;
}

void shim_write_unlock_irqrestore(rwlock_t *lock, unsigned long flags)
{
	write_unlock_irqrestore(lock, flags);
}

void shim_init_work(struct work_struct *work, work_func_t func,
		    const char *name, void *key)
{
	__INIT_WORK_KEY(work, func, 0, key);
#ifdef CONFIG_LOCKDEP
	lockdep_init_map(&work->lockdep_map, name, key, 0);
#endif
}

struct workqueue_struct *shim_alloc_workqueue(const char *name)
{
	return alloc_workqueue("%s", WQ_UNBOUND, 0, name);
}

/* Falls back to this CPU if @cpu is offline. */
void shim_queue_bh_work_on(unsigned int cpu, struct work_struct *work)
{
	guard(preempt)();
	if (cpu >= nr_cpu_ids || !cpu_online(cpu))
		cpu = smp_processor_id();
	queue_work_on(cpu, system_bh_wq, work);
}

bool shim_runs_on(unsigned int cpu)
{
	return raw_smp_processor_id() == cpu;
}

void shim_cond_resched(void)
{
	cond_resched();
}

bool shim_fatal_signal_pending(void)
{
	return fatal_signal_pending(current);
}

void shim_xa_init(struct xarray *xa)
{
	xa_init_flags(xa, XA_FLAGS_ALLOC | XA_FLAGS_LOCK_IRQ | XA_FLAGS_ACCOUNT);
}

/* Reserves a free index. Callable from any context unless @may_sleep. */
int shim_xa_reserve_cyclic(struct xarray *xa, u32 *id, u32 min, u32 max,
			   u32 *next, bool may_sleep)
{
	unsigned long flags;
	int err;

	xa_lock_irqsave(xa, flags);
	err = __xa_alloc_cyclic(xa, id, NULL, XA_LIMIT(min, max), next,
				may_sleep ? GFP_KERNEL : GFP_ATOMIC);
	xa_unlock_irqrestore(xa, flags);
	return min(err, 0);
}

/* Fills a reserved index, or with NULL frees one. Never allocates. */
void *shim_xa_replace(struct xarray *xa, u32 id, void *entry)
{
	unsigned long flags;
	void *old;

	xa_lock_irqsave(xa, flags);
	old = entry ? __xa_store(xa, id, entry, GFP_ATOMIC) : __xa_erase(xa, id);
	xa_unlock_irqrestore(xa, flags);
	return xa_is_err(old) ? NULL : old;
}

u64 __percpu *shim_alloc_percpu_u64(size_t count)
{
	return __alloc_percpu(array_size(count, sizeof(u64)), __alignof__(u64));
}

void shim_this_cpu_add(u64 __percpu *counter, u64 amount)
{
	this_cpu_add(*counter, amount);
}

u64 shim_sum_percpu(u64 __percpu *counter)
{
	u64 sum = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		sum += READ_ONCE(*per_cpu_ptr(counter, cpu));
	return sum;
}
