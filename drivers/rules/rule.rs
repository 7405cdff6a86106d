// SPDX-License-Identifier: GPL-2.0

//! A rule, what it matches, and when it fires.

use crate::names::Verb;
use crate::opcode::{starts_send, Opcodes};
use crate::random::draw;

/// A probability of one.
pub(crate) const CERTAIN: u32 = 1_000_000_000;

/// The QP of the connection manager.
const GSI: u32 = 1;

/// What a rule does when it fires.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Fails a send request with this `IBV_WC_*` status.
    FailWr(u8),
    /// Fails this verb, or any, with this error number.
    FailVerb(Option<Verb>, u8),
    /// Loses a packet.
    Drop,
    /// Spoils a packet's ICRC.
    Corrupt,
    /// Delivers a packet twice.
    Duplicate,
    /// Sets congestion experienced.
    Mark,
    /// Delays a packet by this many microseconds.
    Delay(u32),
    /// Has a SEND find no receive.
    Rnr,
}

/// Something that a rule can act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// A send request with this `IBV_WR_*` opcode.
    Request(u32),
    /// A call of a control verb.
    Verb(Verb),
    /// A packet that has arrived, with this BTH opcode.
    Packet(u8),
    /// A packet that its QP will drop for its PSN, and that therefore looks for no receive.
    StrayPacket(u8),
}

/// A subject, and all that selectors ask of it.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    /// What it is.
    pub subject: Subject,
    /// The process that owns it, or zero for the kernel.
    pub pid: u32,
    /// The QP that it is for.
    pub qpn: Option<u32>,
    /// Its PSN, or the first of them.
    pub psn: Option<u32>,
}

/// Which targets a rule or an event is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Selectors {
    pub(crate) qpn: Option<u32>,
    pub(crate) pid: Option<u32>,
    pub(crate) psn: Option<u32>,
    pub(crate) opcodes: Option<Opcodes>,
}

impl Selectors {
    /// Whether they take in an object of this process, and of this QP if it has one. QP 1 must be
    /// asked for by number, or each connection would use up a rule before its first request.
    pub fn select(&self, pid: u32, qpn: Option<u32>) -> bool {
        self.pid.is_none_or(|wanted| wanted == pid)
            && (self.qpn == qpn || (self.qpn.is_none() && qpn != Some(GSI)))
    }
}

/// A rule, with its counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule {
    /// What it does.
    pub action: Action,
    pub(crate) selectors: Selectors,
    pub(crate) skip: u64,
    /// None is no limit.
    pub(crate) times: Option<u64>,
    pub(crate) probability: u32,
    pub(crate) seed: u64,
    pub(crate) matched: u64,
    pub(crate) fired: u64,
    pub(crate) latest: Option<Subject>,
}

impl Rule {
    pub(crate) fn new(action: Action) -> Self {
        Self {
            action,
            selectors: Selectors::default(),
            skip: 0,
            times: Some(1),
            probability: CERTAIN,
            seed: 0,
            matched: 0,
            fired: 0,
            latest: None,
        }
    }

    fn matches(&self, target: &Target) -> bool {
        let Selectors { psn, opcodes, .. } = self.selectors;
        let has_packet = |opcode| opcodes.is_none_or(|opcodes| opcodes.has_packet(opcode));
        let is_its_kind = match (self.action, target.subject) {
            (Action::FailWr(_), Subject::Request(opcode)) => {
                opcodes.is_none_or(|opcodes| opcodes.has_request(opcode))
            }
            (Action::FailVerb(wanted, _), Subject::Verb(verb)) => {
                wanted.is_none_or(|it| it == verb)
            }
            (Action::Rnr, Subject::Packet(opcode)) => starts_send(opcode) && has_packet(opcode),
            (Action::FailWr(_) | Action::FailVerb(..) | Action::Rnr, _) => false,
            (_, Subject::Packet(opcode) | Subject::StrayPacket(opcode)) => has_packet(opcode),
            (_, Subject::Request(_) | Subject::Verb(_)) => false,
        };
        is_its_kind
            && self.selectors.select(target.pid, target.qpn)
            && (psn.is_none() || psn == target.psn)
    }

    /// Counts `target` if it matches, and says whether to act on it.
    pub fn fires_on(&mut self, target: &Target) -> bool {
        if !self.matches(target) {
            return false;
        }
        let nth = self.matched;
        self.matched = nth.saturating_add(1);
        let fires = nth >= self.skip
            && self.times.is_none_or(|times| self.fired < times)
            && draw(self.seed, nth).checked_rem(CERTAIN.into()) < Some(self.probability.into());
        if fires {
            self.fired = self.fired.saturating_add(1);
            self.latest = Some(target.subject);
        }
        fires
    }
}
