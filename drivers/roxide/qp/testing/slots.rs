// SPDX-License-Identifier: GPL-2.0

//! On a card, a slot of the send queue is free only once a completion at or after it has been polled.
//!
//! A provider looks for a free slot without asking the kernel, so a slot cannot be kept from it until
//! the poll: the next post could come before the kernel had noticed. So a slot is kept only until there
//! is such a completion, and a request that a card would have refused for want of a poll is reported.

use crate::abi::refusal;
use crate::qp::host::QpHost;
use crate::qp::log::Topic;
use crate::qp::pair::QueuePair;
use crate::qp::test_state::Slots;
use crate::wq::Wqe;
use kernel::prelude::*;
use kext::compat::EOPNOTSUPP;
use kext::sync::Bh;

/// The most completions that are followed. One beyond that counts as polled.
const MAX_FOLLOWED: usize = 1024;

/// The stock provider shows what it has polled only at `ibv_end_poll`, and a program may post before
/// that. So a request that seems one too many waits this long for the CQ's consumer index to move.
const GRACE_NS: u64 = 100_000_000;

impl Slots {
    /// Frees the slots of the CQ's first `polled` completions.
    fn free(&mut self, polled: u64) {
        while let Some(&(_, count)) = self
            .completions
            .get(0)
            .filter(|(before, _)| *before < polled)
        {
            self.unfreed = self.unfreed.saturating_sub(count);
            self.completions.pop();
        }
    }
}

impl QpHost<'_, '_> {
    /// How many completions the send queue's CQ has had, and how many of those have been polled.
    fn send_totals(&self) -> (u64, u64) {
        self.qp.send_cq.as_ref().map_or((0, 0), |cq| cq.totals())
    }

    /// Takes note that the oldest request is finishing, and says whether the process may have its slot.
    pub(super) fn retire_slot(&mut self, slots: &mut Slots, has_completion: bool) -> bool {
        slots.unfreed = slots.unfreed.saturating_add(1);
        slots.unsignalled = slots.unsignalled.saturating_add(1);
        if has_completion {
            let (before, polled) = self.send_totals();
            let count = core::mem::take(&mut slots.unsignalled);
            slots.free(polled);
            slots.completions.make_room(MAX_FOLLOWED);
            if slots.completions.push((before, count)).is_err() {
                slots.unfreed = slots.unfreed.saturating_sub(count);
            }
        }
        has_completion
    }

    /// Says whether the request at `index` may be admitted, or must wait to see if it had a slot. It is
    /// the `last_chance` if the QP is about to be reset.
    pub(super) fn check_slot(
        &mut self,
        slots: &mut Slots,
        index: u32,
        wqe: &Wqe,
        last_chance: bool,
    ) -> bool {
        let size = self.qp.caps.max_send_wr;
        if slots.unfreed.saturating_add(index) >= size {
            slots.free(self.send_totals().1);
        }
        let in_use = slots.unfreed.saturating_add(index);
        if in_use < size {
            slots.overposted = None;
            return true;
        }
        // Through our provider, only the completion that is being looked at can have been polled unseen.
        let looked_at = slots.completions.get(0).map_or(0, |(_, count)| *count);
        let is_certain = self.qp.owner.is_extended && in_use.saturating_sub(looked_at) >= size;
        let (since, is_reported) = slots.overposted.get_or_insert((self.now, false));
        if !*is_reported && (is_certain || last_chance || self.now.since(*since) >= GRACE_NS) {
            *is_reported = true;
            self.report_misuse(Topic::Overposted, fmt!(
                "{wqe} was posted while all {size} slots were in use, where a card gives ENOMEM: a slot is free only once a completion at or after it has been polled, so poll first"
            ));
        }
        *is_reported
    }

    /// Reports a send queue that is full for good, now that a post has found it full.
    fn check_signalled(&mut self) {
        let (sends, size) = (&self.resources.sends, self.qp.caps.max_send_wr);
        let Some(testing) = self.resources.testing.as_ref().filter(|it| it.is_strict()) else {
            return;
        };
        let is_unsignalled = |index| sends.get(index).is_some_and(|wqe| !wqe.signaled);
        if !self.qp.signal_all
            && testing.slots.unsignalled.saturating_add(sends.len()) >= size
            && (0..sends.len()).all(is_unsignalled)
        {
            let id = testing.slots.latest_id;
            self.report_misuse(Topic::NeverSignalled, fmt!(
                "none of the {size} requests up to wr_id {id:#x} is signalled, so no slot will ever be free: set IBV_SEND_SIGNALED on one in every {size} or fewer, and poll it"
            ));
        }
    }

    /// The stock provider rings the doorbell even when the queue was too full to post anything.
    pub(in crate::qp) fn note_doorbell(&mut self) {
        let producer = self.resources.sends.producer();
        let Some(testing) = &mut self.resources.testing else {
            return;
        };
        if core::mem::replace(&mut testing.slots.rung_at, producer) == producer
            && producer.is_some()
        {
            self.check_signalled();
        }
    }
}

impl QueuePair {
    /// Logs why our provider has refused a post, which it does with no help from the kernel.
    pub(crate) fn explain_refused_post(&self, why: u32, bh: &Bh) -> Result {
        let caps = &self.caps;
        let say = |why: kernel::fmt::Arguments<'_>| self.explain(fmt!("post_send: {why}"));
        match why {
            refusal::FULL => {
                let resources = &mut self.inner.lock(bh).resources;
                QpHost::new(self, bh, crate::system::now(), resources).check_signalled();
            }
            refusal::NOT_READY => self.explain_early_post(),
            refusal::TOO_MUCH_DATA => say(fmt!(
                "a request has more than the QP's {} SGEs or {} inline bytes",
                caps.max_send_sge,
                caps.max_inline
            )),
            refusal::MALFORMED => say(fmt!(
                "a request has an unknown opcode or no address handle, or cannot be inline"
            )),
            _ => return Err(EOPNOTSUPP),
        }
        Ok(())
    }
}
