// SPDX-License-Identifier: GPL-2.0

//! Hands a QP's doorbell to the CPU that its device's [`Spreader`](super::spread::Spreader) chooses.

use super::pair::{QueuePair, Resources};
use crate::port::counters::Counter;
use roce::Instant;

impl QueuePair {
    /// Returns whether another CPU will answer a doorbell that has come on `cpu`.
    #[inline(never)]
    pub(super) fn hand_over(&self, resources: &mut Resources, cpu: u32, now: Instant) -> bool {
        let tx_cpu = &mut resources.tx.cpu;
        // A QP with requests under way has its CPU already.
        let Some(spreader) = self.table.spreader.as_ref().filter(|_| !tx_cpu.is_bound()) else {
            return false;
        };
        let is_ahead = || resources.finished_unseen || self.has_unpolled();
        let choose = || Some(spreader.choose(cpu, self.number, now, is_ahead)? as u16);
        tx_cpu.helper = tx_cpu.helper.or_else(choose);
        if let Some(helper) = tx_cpu.helper {
            self.port().count(Counter::SpreadDoorbells, 1);
            self.tx_work.queue_on(helper.into());
        }
        tx_cpu.helper.is_some()
    }

    /// Lets that CPU be handed another.
    pub(super) fn release_helper(&self, resources: &mut Resources) {
        if let (Some(cpu), Some(spreader)) = (resources.tx.cpu.helper.take(), &self.table.spreader)
        {
            spreader.release(cpu.into());
        }
    }
}
