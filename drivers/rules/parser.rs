// SPDX-License-Identifier: GPL-2.0

//! Reads rules from text. Letter case, spare blanks, empty lines and comments do not matter.

use crate::names::{Event, Names, ERRNOS, EVENTS, STATUSES, VERBS};
use crate::opcode::{Opcodes, PACKETS, REQUESTS};
use crate::rule::{Action, Rule, Selectors, CERTAIN};
use core::fmt;

/// The longest delay of a packet.
pub const MAX_DELAY_US: u32 = 10_000_000;

const MAX_24_BITS: u64 = (1 << 24) - 1;

/// The most of a wrong word that is quoted.
const MAX_QUOTED: usize = 48;

/// What one line asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Line {
    /// To remove every rule.
    Clear,
    /// To add a rule.
    Rule(Rule),
    /// To raise an event now.
    Event(Event, Selectors),
}

/// A word that is wrong or missing, and why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SyntaxError<'a> {
    word: &'a [u8],
    why: &'static str,
}

impl fmt::Display for SyntaxError<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = self.word.get(..MAX_QUOTED).unwrap_or(self.word);
        write!(f, "'{}' {}", word.escape_ascii(), self.why)
    }
}

type Result<'a, T> = core::result::Result<T, SyntaxError<'a>>;

fn wrong<'a>(word: &'a [u8], why: &'static str) -> SyntaxError<'a> {
    SyntaxError { word, why }
}

/// Reads each line of `text` that is not empty.
pub fn parse(text: &[u8]) -> impl Iterator<Item = Result<'_, Line>> {
    let text = text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text);
    text.split(|byte| matches!(byte, b'\n' | b'\r'))
        .filter_map(|line| line.split(|byte| *byte == b'#').next())
        .map(<[u8]>::trim_ascii)
        .filter(|line| !line.is_empty())
        .map(parse_line)
}

/// Splits `text` before its first byte that `ends` a word, and drops the blanks after that word.
fn split_word(text: &[u8], ends: fn(&u8) -> bool) -> (&[u8], &[u8]) {
    let at = text.iter().position(ends).unwrap_or(text.len());
    let (word, rest) = text.split_at_checked(at).unwrap_or((text, &[]));
    (word, rest.trim_ascii_start())
}

const KEYS: [&str; 13] = [
    "status",
    "verb",
    "errno",
    "us",
    "type",
    "qpn",
    "pid",
    "opcode",
    "psn",
    "skip",
    "times",
    "probability",
    "seed",
];

/// A line's `key=value` pairs that have yet to be used, each with its whole text.
struct Pairs<'a>([Option<(&'a [u8], &'a [u8])>; KEYS.len()]);

impl<'a> Pairs<'a> {
    fn new(mut text: &'a [u8]) -> Result<'a, Self> {
        let mut pairs = Self([None; KEYS.len()]);
        while !text.is_empty() {
            let (key, rest) = split_word(text, |byte| byte.is_ascii_whitespace() || *byte == b'=');
            let rest =
                (rest.strip_prefix(b"=")).ok_or(wrong(key, "is not of the form key=value"))?;
            let (value, rest) = split_word(rest.trim_ascii_start(), u8::is_ascii_whitespace);
            let whole = text.get(..text.len().saturating_sub(rest.len()));
            let whole = whole.unwrap_or(key).trim_ascii_end();
            let place = pairs.place(key).ok_or(wrong(whole, "has an unknown key"))?;
            if place.replace((value, whole)).is_some() {
                return Err(wrong(whole, "repeats a key"));
            }
            text = rest;
        }
        Ok(pairs)
    }

    fn place(&mut self, key: &[u8]) -> Option<&mut Option<(&'a [u8], &'a [u8])>> {
        let is_key = |name: &&str| key.eq_ignore_ascii_case(name.as_bytes());
        self.0.get_mut(KEYS.iter().position(is_key)?)
    }

    /// Takes the value of `key`, which is wrong for the reason `why` unless `read` accepts it.
    fn optional<T>(
        &mut self,
        key: &str,
        why: &'static str,
        read: impl FnOnce(&[u8]) -> Option<T>,
    ) -> Result<'a, Option<T>> {
        (self.place(key.as_bytes()).and_then(Option::take))
            .map(|(value, whole)| read(value).ok_or(wrong(whole, why)))
            .transpose()
    }

    fn required<T>(
        &mut self,
        key: &'static str,
        why: &'static str,
        read: impl FnOnce(&[u8]) -> Option<T>,
    ) -> Result<'a, T> {
        (self.optional(key, why, read)?).ok_or(wrong(key.as_bytes(), "is missing"))
    }

    fn number_24(&mut self, key: &str) -> Result<'a, Option<u32>> {
        self.optional(key, "is not a number of 24 bits", |value| {
            number(value, MAX_24_BITS)
        })
    }

    fn count(&mut self, key: &str) -> Result<'a, Option<u64>> {
        self.optional(key, "is not a number", |value| number(value, u64::MAX))
    }

    fn owners(&mut self) -> Result<'a, Selectors> {
        let pid = |value: &[u8]| number(value, i32::MAX as u64);
        Ok(Selectors {
            qpn: self.number_24("qpn")?,
            pid: self.optional("pid", "is not a process id", pid)?,
            ..Selectors::default()
        })
    }

    fn opcodes(&mut self, names: &Names<u64>) -> Result<'a, Option<Opcodes>> {
        self.optional("opcode", "is not an opcode for this action", |value| {
            (names.find(value).map(Opcodes::Named))
                .or_else(|| number(value, u8::MAX.into()).map(Opcodes::Number))
        })
    }

    fn finish(self) -> Result<'a, ()> {
        match self.0.into_iter().flatten().next() {
            Some((_, whole)) => Err(wrong(whole, "does not go with this action")),
            None => Ok(()),
        }
    }
}

fn in_radix(digits: &[u8], radix: u32) -> Option<u64> {
    digits.first()?;
    digits.iter().try_fold(0u64, |sum, byte| {
        let digit = match byte.to_ascii_lowercase() {
            decimal @ b'0'..=b'9' => decimal & 0xf,
            letter @ b'a'..=b'f' if radix == 16 => (letter & 0xf).wrapping_add(9),
            _ => return None,
        };
        sum.checked_mul(radix.into())?.checked_add(digit.into())
    })
}

/// Reads a number up to `limit`. Tools print QP numbers and PSNs in hexadecimal.
pub fn number<T: TryFrom<u64>>(word: &[u8], limit: u64) -> Option<T> {
    let value = match word {
        [b'0', b'x' | b'X', digits @ ..] => in_radix(digits, 16),
        digits => in_radix(digits, 10),
    };
    value.filter(|value| *value <= limit)?.try_into().ok()
}

fn probability(word: &[u8]) -> Option<u32> {
    let (whole, fraction) = split_word(word, |byte| *byte == b'.');
    let fraction = fraction.get(1..).unwrap_or_default();
    let part = |digits: &[u8]| in_radix(digits, 10).or(digits.is_empty().then_some(0));
    let places = CERTAIN
        .ilog10()
        .checked_sub(fraction.len().try_into().ok()?)?;
    let value = (part(whole)?.checked_mul(CERTAIN.into())?)
        .checked_add(part(fraction)?.checked_mul(10u64.checked_pow(places)?)?)?;
    let has_digit = !(whole.is_empty() && fraction.is_empty());
    (has_digit && value <= CERTAIN.into()).then_some(value as u32)
}

fn parse_action<'a>(word: &'a [u8], pairs: &mut Pairs<'a>) -> Result<'a, Action> {
    let is = |action: Action| word.eq_ignore_ascii_case(action.name().as_bytes());
    if is(Action::FailWr(0)) {
        let status = |value: &[u8]| STATUSES.find(value).filter(|status| *status != 0);
        (pairs.required("status", "is not an IBV_WC_ error", status)).map(Action::FailWr)
    } else if is(Action::FailVerb(None, 0)) {
        let verb = |value: &[u8]| match value.eq_ignore_ascii_case(b"any") {
            true => Some(None),
            false => VERBS.find(value).map(Some),
        };
        Ok(Action::FailVerb(
            pairs.required("verb", "is not a verb that can be failed", verb)?,
            pairs.required("errno", "is not a known error", |value| ERRNOS.find(value))?,
        ))
    } else if is(Action::Delay(0)) {
        let us = |value: &[u8]| number(value, MAX_DELAY_US.into());
        (pairs.required("us", "is not a number up to 10000000", us)).map(Action::Delay)
    } else {
        use Action::*;
        let plain = [Drop, Corrupt, Duplicate, Mark, Rnr];
        (plain.into_iter().find(|action| is(*action))).ok_or(wrong(word, "is not an action"))
    }
}

fn parse_rule<'a>(word: &'a [u8], pairs: &mut Pairs<'a>) -> Result<'a, Rule> {
    let mut rule = Rule::new(parse_action(word, pairs)?);
    rule.selectors = pairs.owners()?;
    let names = match rule.action {
        Action::FailVerb(..) => None,
        Action::FailWr(_) => Some(&REQUESTS),
        _ => Some(&PACKETS),
    };
    if let Some(names) = names {
        rule.selectors.opcodes = pairs.opcodes(names)?;
        rule.selectors.psn = pairs.number_24("psn")?;
    }
    let times = |value: &[u8]| match value.eq_ignore_ascii_case(b"all") {
        true => Some(None),
        false => number(value, u64::MAX).map(Some),
    };
    let why = "is not from 0 to 1, with up to nine places";
    rule.times = (pairs.optional("times", "is not a number or 'all'", times)?).unwrap_or(Some(1));
    rule.probability = (pairs.optional("probability", why, probability)?).unwrap_or(CERTAIN);
    rule.skip = pairs.count("skip")?.unwrap_or(0);
    rule.seed = pairs.count("seed")?.unwrap_or(0);
    Ok(rule)
}

fn parse_line(text: &[u8]) -> Result<'_, Line> {
    let (word, rest) = split_word(text, u8::is_ascii_whitespace);
    let mut pairs = Pairs::new(rest)?;
    let line = if word.eq_ignore_ascii_case(b"clear") {
        Line::Clear
    } else if word.eq_ignore_ascii_case(b"event") {
        let event = pairs.required("type", "is not an event", |value| EVENTS.find(value))?;
        match event.is_unaffiliated() {
            true => Line::Event(event, Selectors::default()),
            false => Line::Event(event, pairs.owners()?),
        }
    } else {
        Line::Rule(parse_rule(word, &mut pairs)?)
    };
    pairs.finish().map(|()| line)
}
