// SPDX-License-Identifier: GPL-2.0

//! The language of fault rules, which `Documentation/faults.md` describes. The module and
//! `roxide-run` share it. There is no I/O, lock or allocation here.
//!
//! # Examples
//!
//! ```
//! use rules::{Line, Subject, Target};
//!
//! let Some(Ok(Line::Rule(mut rule))) = rules::parse(b"DROP skip=1\r\n").next() else {
//!     panic!("it is a rule");
//! };
//! let packet = Target { subject: Subject::Packet(0x04), pid: 1, qpn: Some(17), psn: Some(0) };
//! assert_eq!([0; 3].map(|_| rule.fires_on(&packet)), [false, true, false]);
//! assert_eq!(rule.to_string(), "drop skip=1 # matched=3 fired=1 latest=send_only");
//! ```

// Kbuild supplies `no_std` itself.
#![cfg_attr(not(MODULE), no_std)]
#![forbid(unsafe_code)]
#![deny(
    clippy::arithmetic_side_effects,
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used
)]

mod listing;
mod names;
mod opcode;
mod parser;
mod random;
mod rule;

pub use names::{status_name, Event, Verb};
pub use opcode::{packet_name, request_name};
pub use parser::{number, parse, Line, SyntaxError, MAX_DELAY_US};
pub use random::draw;
pub use rule::{Action, Rule, Selectors, Subject, Target};
