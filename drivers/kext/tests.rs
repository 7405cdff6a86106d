// SPDX-License-Identifier: GPL-2.0

//! KUnit tests of what makes this crate's safe functions sound. They are built into
//! `selftests/modules/roxide_kunit.rs`.

use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Full, Relaxed};
use kernel::sync::{Arc, Completion};
use kext::net::{Address, Flow, Outgoing, Pools};
use kext::sync::{Bh, HazardBox, OnWork, Sleep, Table, Work};
use kext::system::{in_irq_or_irqs_off, monotonic_ns};
use kext::ModuleGuard;

/// Sets its flag when it is dropped.
struct SetOnDrop(Arc<Atomic<bool>>);

impl Drop for SetOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// Reads a value for 50 ms on another thread, and marks the value as it finishes.
#[pin_data]
struct SlowReader {
    value: HazardBox<Atomic<bool>>,
    #[pin]
    has_started: Completion,
    #[pin]
    work: Work<Self>,
}

impl OnWork for SlowReader {
    fn work(&self) -> &Work<Self> {
        &self.work
    }

    fn run(&self) {
        let bh = Bh::disable();
        let (value, end) = (self.value.read(&bh), monotonic_ns() + 50_000_000);
        self.has_started.complete_all();
        while monotonic_ns() < end {
            kernel::processor::cpu_relax();
        }
        value.map(|value| value.xchg(true, Full));
    }
}

#[kunit_tests(roxide_kext)]
mod suite {
    use super::*;

    #[test]
    fn table_refuses_entries_with_no_module_guard() -> Result {
        let table = KBox::pin_init(Table::<u32>::new(), GFP_KERNEL)?;
        let inserted = table.insert(1..=1, Sleep::Allowed, |id| Ok(Arc::new(id, GFP_KERNEL)?));
        assert_eq!(inserted.err(), Some(ENODEV));
        Ok(())
    }

    #[test]
    fn module_guard_waits_for_removed_entries() -> Result {
        let guard = ModuleGuard::new(c"kunit")?;
        let is_dropped = Arc::new(Atomic::new(false), GFP_KERNEL)?;
        let table = KBox::pin_init(Table::new(), GFP_KERNEL)?;
        let value = Arc::new(SetOnDrop(is_dropped.clone()), GFP_KERNEL)?;
        table.insert(1..=1, Sleep::Allowed, |_| Ok(value))?;
        let bh = Bh::disable();
        table.remove(1);
        let was_kept_for_readers = !is_dropped.load(Relaxed);
        drop(bh);
        drop(guard);
        assert!(was_kept_for_readers && is_dropped.load(Relaxed));
        Ok(())
    }

    #[test]
    fn nested_writers_leave_interrupts_as_they_found_them() -> Result {
        let outer = KBox::pin_init(kext::new_rwlock!((), c"outer"), GFP_KERNEL)?;
        let inner = KBox::pin_init(kext::new_rwlock!((), c"inner"), GFP_KERNEL)?;
        let are_off =
            outer.write(|()| inner.write(|()| in_irq_or_irqs_off()) && in_irq_or_irqs_off());
        assert!(are_off != cfg!(CONFIG_PREEMPT_RT) && !in_irq_or_irqs_off());
        Ok(())
    }

    #[test]
    fn interrupts_stay_off_until_the_last_guard_in_either_order() -> Result {
        let first = KBox::pin_init(kext::new_spinlock_irq!((), "first"), GFP_KERNEL)?;
        let second = KBox::pin_init(kext::new_spinlock_irq!((), "second"), GFP_KERNEL)?;
        let (outer, inner) = (first.lock(), second.lock());
        drop(outer);
        let are_off = in_irq_or_irqs_off();
        drop(inner);
        assert!(are_off != cfg!(CONFIG_PREEMPT_RT) && !in_irq_or_irqs_off());
        Ok(())
    }

    #[test]
    fn softirqs_cannot_be_run_under_a_lock_that_keeps_them_out() -> Result {
        let lock = KBox::pin_init(kext::new_spinlock_irq!((), "lock"), GFP_KERNEL)?;
        let guard = lock.lock();
        let is_refused = Bh::try_disable().is_none();
        drop(guard);
        assert!(is_refused && Bh::try_disable().is_some());
        Ok(())
    }

    #[test]
    fn hazard_box_waits_for_its_reader() -> Result {
        let value = HazardBox::new(KBox::new(Atomic::new(false), GFP_KERNEL)?);
        let reader = pin_init!(SlowReader {
            value,
            has_started <- Completion::new(),
            work <- kext::new_work!(c"SlowReader::work"),
        });
        let reader = Arc::pin_init(reader, GFP_KERNEL)?;
        let _running = Work::start(&reader)?;
        reader.work.queue();
        reader.has_started.wait_for_completion();
        assert!(reader.value.replace(None).ok_or(ENOENT)?.load(Relaxed));
        Ok(())
    }

    #[test]
    fn hazard_box_has_more_readers_than_slots() -> Result {
        let value = HazardBox::new(KBox::new(7, GFP_KERNEL)?);
        let sum: i32 = {
            let bh = Bh::disable();
            let guards = [(); 6].map(|()| value.read(&bh));
            guards.iter().flatten().map(|guard| **guard).sum()
        };
        assert_eq!((sum, value.replace(None).as_deref()), (42, Some(&7)));
        Ok(())
    }

    #[test]
    fn pool_reuses_a_page_only_once_its_buffer_has_gone() -> Result {
        let (pools, address) = (Pools::new()?, Address::from_ipv4([192, 0, 2, 1]));
        let flow = Flow {
            source: address,
            destination: address,
            ..Default::default()
        };
        let [first, second, third] = {
            let bh = Bh::disable();
            let alloc =
                || Outgoing::new(Some(&pools), &flow, 0, Outgoing::MAX_PAYLOAD, &bh).ok_or(ENOMEM);
            let (first, second) = (alloc()?, alloc()?);
            let held = [&first, &second].map(|buffer| buffer.headers().as_ptr());
            drop(first.loop_back(1));
            [held[0], held[1], alloc()?.headers().as_ptr()]
        };
        assert!(first != second && third == first);
        Ok(())
    }
}
