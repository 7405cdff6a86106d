// SPDX-License-Identifier: GPL-2.0

//! Prints a rule as a line that adds it again. Its counts are in a comment.

use crate::names::{Verb, ERRNOS, STATUSES};
use crate::opcode::{packet_name, request_name, Opcodes, PACKETS, REQUESTS};
use crate::rule::{Action, Rule, Subject, CERTAIN};
use core::fmt::{Display, Formatter, Result};

impl Action {
    /// The first word of its rule.
    pub fn name(self) -> &'static str {
        match self {
            Self::FailWr(_) => "fail_wr",
            Self::FailVerb(..) => "fail_verb",
            Self::Drop => "drop",
            Self::Corrupt => "corrupt",
            Self::Duplicate => "duplicate",
            Self::Mark => "mark",
            Self::Delay(_) => "delay",
            Self::Rnr => "rnr",
        }
    }
}

impl Subject {
    /// The name of its opcode or verb.
    pub fn name(self) -> &'static str {
        match self {
            Self::Request(opcode) => request_name(opcode),
            Self::Verb(verb) => verb.name(),
            Self::Packet(opcode) | Self::StrayPacket(opcode) => packet_name(opcode),
        }
    }
}

impl Display for Action {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        f.write_str(self.name())?;
        match *self {
            Self::FailWr(status) => write!(f, " status={}", STATUSES.name(status)),
            Self::FailVerb(verb, errno) => {
                let verb = verb.map_or("any", Verb::name);
                write!(f, " verb={verb} errno={}", ERRNOS.name(errno))
            }
            Self::Delay(us) => write!(f, " us={us}"),
            _ => Ok(()),
        }
    }
}

fn write_probability(f: &mut Formatter<'_>, mut digits: u32) -> Result {
    let mut width = CERTAIN.ilog10() as usize;
    while width > 1 && digits % 10 == 0 {
        (digits, width) = (digits / 10, width.wrapping_sub(1));
    }
    write!(f, " probability=0.{digits:0width$}")
}

impl Display for Rule {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let selectors = &self.selectors;
        self.action.fmt(f)?;
        let numbers = [
            ("qpn", selectors.qpn.map(u64::from)),
            ("pid", selectors.pid.map(u64::from)),
            ("psn", selectors.psn.map(u64::from)),
            ("skip", Some(self.skip).filter(|skip| *skip != 0)),
            ("times", self.times.filter(|times| *times != 1)),
        ];
        for (key, number) in numbers {
            number.map_or(Ok(()), |number| write!(f, " {key}={number}"))?;
        }
        if self.times.is_none() {
            f.write_str(" times=all")?;
        }
        match (selectors.opcodes, self.action) {
            (None, _) => {}
            (Some(Opcodes::Number(number)), _) => write!(f, " opcode={number}")?,
            (Some(Opcodes::Named(set)), Action::FailWr(_)) => {
                write!(f, " opcode={}", REQUESTS.name(set))?
            }
            (Some(Opcodes::Named(set)), _) => write!(f, " opcode={}", PACKETS.name(set))?,
        }
        if self.probability != CERTAIN {
            write_probability(f, self.probability)?;
        }
        if self.probability != CERTAIN || self.seed != 0 {
            write!(f, " seed={}", self.seed)?;
        }
        write!(f, " # matched={} fired={}", self.matched, self.fired)?;
        (self.latest).map_or(Ok(()), |latest| write!(f, " latest={}", latest.name()))
    }
}
