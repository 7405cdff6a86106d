// SPDX-License-Identifier: GPL-2.0

//! Fails each control verb of a program and then each request, one in each run.

use crate::options::Options;
use crate::program::{Ending, Program, SIGNALLED};
use crate::run::{self, describe_objects, plural, Outcome};
use anyhow::{bail, Result};
use signal_hook::consts::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV};
use signal_hook::low_level::signal_name;
use std::time::{Duration, Instant};

/// What is failed, and the rule that does it.
const STAGES: [(&str, &str); 2] = [
    ("verb", "fail_verb verb=any errno=ENOMEM"),
    ("request", "fail_wr status=retry_exc_err"),
];

/// A shell that has started the program gives these as statuses.
const CRASHES: [i32; 5] = [SIGILL, SIGABRT, SIGBUS, SIGFPE, SIGSEGV];

/// The value of `key` in the comment of a listed rule.
fn value<'a>(rule: &'a str, key: &str) -> Option<&'a str> {
    let (_, counts) = rule.split_once('#')?;
    (counts.split_whitespace()).find_map(|word| word.strip_prefix(key)?.strip_prefix('='))
}

/// What went wrong in a run that did not in the `clean` one.
fn finding(outcome: &Outcome, clean: &Outcome) -> Option<String> {
    let crashed = |signal| format!("crashed ({})", signal_name(signal).unwrap_or("a signal"));
    let mut left = outcome.totals.abandoned;
    for (count, anyway) in left.iter_mut().zip(clean.totals.abandoned) {
        *count = count.saturating_sub(anyway);
    }
    match outcome.ending {
        Ending::TimedOut => Some("hung".into()),
        Ending::Signalled(signal) => Some(crashed(signal)),
        Ending::Exited(status) if CRASHES.contains(&(status - SIGNALLED)) => {
            Some(crashed(status - SIGNALLED))
        }
        _ if outcome.totals.reports > clean.totals.reports => {
            Some("was reported for misuse".into())
        }
        _ => (left != [0; 5]).then(|| format!("left {} behind", describe_objects(left))),
    }
}

pub fn run(options: &Options) -> Result<u8> {
    let program = Program::new(&options.command)?;
    let counters = STAGES.map(|(_, rule)| format!("{rule} times=0\n")).concat();
    let start = Instant::now();
    let clean = run::run(&program, options, &counters, options.timeout)?;
    let timeout = (options.timeout).unwrap_or(3 * start.elapsed() + Duration::from_secs(5));
    if clean.ending != Ending::Exited(0) {
        bail!("the program fails with no fault: run it without --sweep to see why");
    }
    let rules: Vec<_> = clean.rules.lines().collect();
    let counts: Vec<u64> = (rules[rules.len().saturating_sub(STAGES.len())..].iter())
        .filter_map(|rule| value(rule, "matched")?.parse().ok())
        .collect();
    if counts.iter().all(|count| *count == 0) {
        bail!("the program used no roxide device");
    }

    let (mut runs, mut findings) = (0, 0);
    for ((noun, rule), count) in STAGES.into_iter().zip(counts) {
        let chosen = options.limit.map_or(count, |limit| limit.min(count));
        eprintln!("roxide-run: failing {chosen} of {}", plural(count, noun));
        for skip in 0..chosen {
            let rule = format!("{rule} skip={skip}");
            let outcome = run::run(&program, options, &rule, Some(timeout))?;
            if let Some(signal) = program.interruption() {
                return Ok((SIGNALLED + signal) as u8);
            }
            runs += 1;
            if let Some(what) = finding(&outcome, &clean) {
                let failed = outcome
                    .rules
                    .lines()
                    .last()
                    .and_then(|rule| value(rule, "latest"));
                println!("{}: {what}: --fault '{rule}'", failed.unwrap_or("nothing"));
                findings += 1;
            }
        }
    }
    eprintln!(
        "roxide-run: {findings} of {} went wrong",
        plural(runs, "run")
    );
    Ok(u8::from(findings != 0))
}
