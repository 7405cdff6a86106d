// SPDX-License-Identifier: GPL-2.0
/* Contexts, locks, deferred work, XArrays and per-CPU data. */

#include <linux/crc32.h>
#include <linux/hrtimer.h>
#include <linux/percpu.h>
#include <linux/sched/isolation.h>
#include <linux/sched/signal.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>

enum {
	SHIM_XA_FLAGS = XA_FLAGS_ALLOC | XA_FLAGS_LOCK_IRQ | XA_FLAGS_ACCOUNT,
	SHIM_HAZARD_SLOTS = 4,
};

/* Rust cannot define a per-CPU variable. */
static DEFINE_PER_CPU(void *[SHIM_HAZARD_SLOTS], hazard_slots);
static DEFINE_PER_CPU(unsigned long[2], irq_state);

void **shim_this_cpu_hazard_slots(void) { return *this_cpu_ptr(&hazard_slots); }
void **shim_per_cpu_hazard_slots(unsigned int cpu) { return per_cpu(hazard_slots, cpu); }
unsigned long *shim_this_cpu_irq_state(void) { return *this_cpu_ptr(&irq_state); }

void shim_local_irq_save(unsigned long *flags) { local_irq_save(*flags); }
void shim_local_irq_restore(unsigned long flags) { local_irq_restore(flags); }
void shim_local_bh_disable(void) { local_bh_disable(); }
void shim_local_bh_enable(void) { local_bh_enable(); }
void shim_preempt_disable(void) { preempt_disable(); }
void shim_preempt_enable(void) { preempt_enable(); }
bool shim_in_irq_or_irqs_off(void) { return in_hardirq() || irqs_disabled(); }
bool shim_in_softirq(void) { return in_softirq(); }
bool shim_preemptible(void) { return preemptible(); }
int shim_rcu_preempt_depth(void) { return rcu_preempt_depth(); }
bool shim_cpu_online(unsigned int cpu) { return cpu_online(cpu); }
bool shim_cpu_possible(unsigned int cpu) { return cpu_possible(cpu); }
unsigned int shim_nearby_cpu(unsigned int nth) { return cpumask_local_spread(nth, numa_node_id()); }
bool shim_housekeeping_cpu(unsigned int cpu) { return housekeeping_cpu(cpu, HK_TYPE_DOMAIN); }
void shim_cond_resched(void) { cond_resched(); }
bool shim_fatal_signal_pending(void) { return fatal_signal_pending(current); }

void shim_rwlock_init(rwlock_t *lock, const char *name, void *key)
{
	rwlock_init(lock);
	lockdep_set_class_and_name(lock, key, name);
}

void shim_read_lock(rwlock_t *lock) { read_lock(lock); }
void shim_read_unlock(rwlock_t *lock) { read_unlock(lock); }
void shim_write_lock(rwlock_t *lock) { write_lock(lock); }
void shim_write_unlock(rwlock_t *lock) { write_unlock(lock); }

/* INIT_WORK(), with the caller's name and key for lockdep. */
void shim_init_work(struct work_struct *work, work_func_t func, const char *name, void *key)
{
	__INIT_WORK_KEY(work, func, 0, key);
	lockdep_init_map(&work->lockdep_map, name, key, 0);
}

struct workqueue_struct *shim_alloc_workqueue(const char *name, unsigned int flags)
{
	return alloc_workqueue("%s", flags, 0, name);
}

void shim_xa_init_flags(struct xarray *xa, gfp_t flags) { xa_init_flags(xa, flags); }
void shim_xa_lock_irqsave(struct xarray *xa, unsigned long *flags) { xa_lock_irqsave(xa, *flags); }

void shim_xa_unlock_irqrestore(struct xarray *xa, unsigned long flags)
{
	xa_unlock_irqrestore(xa, flags);
}

void __percpu *shim_alloc_percpu(size_t size, size_t align) { return __alloc_percpu(size, align); }
u64 *shim_per_cpu_ptr(u64 __percpu *counter, unsigned int cpu) { return per_cpu_ptr(counter, cpu); }
void shim_this_cpu_add(u64 __percpu *counter, u64 amount) { this_cpu_add(*counter, amount); }
