// SPDX-License-Identifier: GPL-2.0

//! Applies the rules, and the checks of strict mode, to each packet that arrives.

use crate::port::counters::Counter;
use crate::qp::arrival::{Arrival, Origin, Verdict};
use crate::qp::host::QpHost;
use crate::qp::log::Topic;
use crate::qp::pair::Engine;
use crate::qp::test_state::Testing;
use crate::scope::Mode;
use kernel::prelude::*;
use roce::wire::{Header, Kind, Packet, Reth, Transport};
use roce::Queues;
use rules::{Action, Subject};

/// The most packets that one QP keeps delayed. The device's [`super::super::backlog::BacklogQuota`]
/// limits them too.
const MAX_DELAYED: usize = 512;

/// The most that one pass takes from those.
const RELEASE_BUDGET: usize = 32;

/// What the rules that have fired on a packet ask for.
#[derive(Default)]
struct Effects {
    is_dropped: bool,
    is_corrupt: bool,
    copies: u32,
    delay_us: Option<u32>,
    verdict: Verdict,
}

impl Effects {
    fn add(&mut self, action: Action) {
        match action {
            Action::Drop => self.is_dropped = true,
            Action::Corrupt => self.is_corrupt = true,
            Action::Duplicate => self.copies = self.copies.wrapping_add(1),
            Action::Delay(us) => self.delay_us = self.delay_us.max(Some(us)),
            Action::Mark => self.verdict.is_marked = true,
            Action::Rnr => self.verdict.has_no_receive = true,
            Action::FailWr(_) | Action::FailVerb(..) => {}
        }
    }
}

impl QpHost<'_, '_> {
    /// Offers packet `index` of an arrival to the rules. Returns how to deliver it, unless it is not to
    /// be delivered now.
    #[cold]
    pub(in crate::qp) fn filter(
        &mut self,
        engine: &Engine,
        arrival: &Arrival,
        index: u32,
        (opcode, header): (u8, &Header),
    ) -> Option<Verdict> {
        let (qp, port) = (self.qp, self.qp.port());
        if port.scope.is(Mode::PortDown) {
            self.trace_drop("port_down");
            return None;
        }
        let subject = match header.transport != Transport::Rc || header.psn == engine.receive_psn()
        {
            true => Subject::Packet(opcode),
            false => Subject::StrayPacket(opcode),
        };
        let mut effects = Effects::default();
        (qp.owner).apply_rules(subject, Some(qp.number), Some(header.psn.get()), |it| {
            effects.add(it)
        });

        if effects.is_dropped {
            self.trace_drop("fault_rule");
            return None;
        }
        if effects.is_corrupt {
            self.drop_packet(
                Counter::BadIcrc,
                Topic::BadIcrc,
                fmt!("dropped a packet whose ICRC a fault rule has spoilt"),
            );
            return None;
        }
        if effects.verdict.is_marked && !arrival.buffer.is_congested() {
            port.count(Counter::EcnMarked, 1);
        }
        for _ in 0..effects.copies {
            if let Some(copy) = arrival.one_packet(index, Origin::Loopback, Verdict::default()) {
                self.defer(copy, 0);
            }
        }
        let delayed = (effects.delay_us).and_then(|us| {
            Some(self.defer(
                arrival.one_packet(index, Origin::Delayed, effects.verdict)?,
                us,
            ))
        });
        (delayed != Some(true)).then_some(effects.verdict)
    }

    /// Keeps a packet for later, and says whether there was room.
    fn defer(&mut self, packet: Arrival, delay_us: u32) -> bool {
        let (quota, due) = (
            &self.qp.table.delay_quota,
            self.now.plus(u64::from(delay_us).wrapping_mul(1000)),
        );
        let keep = |_: &mut Self, Testing { delayed, .. }: &mut Testing| {
            let charge = quota.charge(delayed.is_empty())?;
            delayed.make_room(MAX_DELAYED).then_some(())?;
            (delayed.insert_by_key((due, packet, charge), |(due, ..)| *due)).ok()
        };
        let is_kept = self.with_testing(keep).flatten().is_some();
        if !is_kept {
            self.qp.port().count(Counter::DelayOverflows, 1);
            self.log(Topic::NoRoom, fmt!("a packet was not delayed or doubled, since too many are waiting: a QP may have {MAX_DELAYED}"));
        }
        is_kept
    }

    /// Moves the packets that have waited long enough to the QP's backlog.
    #[cold]
    pub(in crate::qp) fn release_delayed(&mut self) {
        self.with_testing(|host, Testing { delayed, .. }| {
            for _ in 0..RELEASE_BUDGET {
                let is_due = delayed.get(0).is_some_and(|(due, ..)| *due <= host.now);
                let Some((_, packet, _)) = is_due.then(|| delayed.pop()).flatten() else {
                    return;
                };
                if !(host.qp.backlog).post(packet, &host.qp.table.backlog_quota, host.bh) {
                    host.drop_for_room();
                }
            }
        });
    }

    /// Looks at the range that a request names, just before the transport first gets it.
    #[cold]
    pub(in crate::qp) fn inspect(&mut self, engine: &Engine, packet: &Packet<'_>) {
        let header = &packet.header;
        let is_reliable = header.transport == Transport::Rc;
        if !header.position.starts() || (is_reliable && header.psn != engine.receive_psn()) {
            return;
        }
        let range = match header.kind {
            Kind::Write | Kind::Read => header.remote,
            Kind::CompareSwap | Kind::FetchAdd | Kind::AtomicWrite => Reth {
                length: 8,
                ..header.remote
            },
            _ => return,
        };
        if let Some(number) = packet.srq_number() {
            self.select_srq(number);
        }
        self.with_testing(|host, testing| {
            if testing.is_strict() && host.access().is_unmapped(range) {
                host.report_unmapped(fmt!("a request of the peer's"), range);
            }
            if is_reliable && header.kind == Kind::Write {
                host.begin_write(testing, range);
            }
        });
    }
}
