// SPDX-License-Identifier: GPL-2.0

//! One run of the program, and what the module has recorded of it.

use crate::links::Link;
use crate::options::Options;
use crate::program::{kill_descendants, Ending, Program, SIGNALLED};
use anyhow::{anyhow, Context, Result};
use roxidedv::control::{Control, Listing, Totals};
use std::io;
use std::time::Duration;

/// It holds 64 rules, and a whole journal.
const LISTING_BYTES: usize = 32768;

const OBJECTS: [&str; 5] = ["PD", "MR", "CQ", "SRQ", "QP"];

/// The status of `timeout` for a program that it has ended.
const TIMED_OUT: i32 = 124;

pub struct Outcome {
    pub ending: Ending,
    pub rules: String,
    pub reports: String,
    pub causes: String,
    pub totals: Totals,
}

/// A context whose scope this process's descendants get. Any link will do, for all of them.
fn supervise() -> Result<Control> {
    let open = |link: &Link| {
        let file = link.device_file()?;
        Control::open(&file).with_context(|| format!("cannot open {}", file.display()))
    };
    let mut opened = Err(anyhow!(
        "there is no roxide link: roxide-run --check says more"
    ));
    for link in Link::all() {
        opened = opened.or_else(|_| open(&link));
    }
    let control = opened?;
    (control.supervise().map_err(io::Error::from))
        .context("the module is older than this program")?;
    Ok(control)
}

fn read(control: &Control, listing: Listing) -> Result<(String, Totals)> {
    let mut text = vec![0; LISTING_BYTES];
    let totals = (control.read(listing, &mut text).map_err(io::Error::from))
        .context("the link that held the results has been removed")?;
    text.truncate(totals.length);
    Ok((String::from_utf8_lossy(&text).into(), totals))
}

fn add_rules(control: &Control, text: &str) -> Result<()> {
    control.add_rules(text.as_bytes()).or_else(|error| {
        let (why, _) = read(control, Listing::Causes)?;
        Err(io::Error::from(error)).context(why.trim().to_owned())
    })
}

/// Runs the program with the options' rules, and then these `more`. A run of a sweep is quiet, and ends
/// all that it has started.
pub fn run(
    program: &Program<'_>,
    options: &Options,
    more: &str,
    timeout: Option<Duration>,
) -> Result<Outcome> {
    let control = supervise()?;
    let rules: String = options.faults.iter().map(|fault| &*fault.rules).collect();
    let mut events: String = options.faults.iter().map(|fault| &*fault.events).collect();
    add_rules(&control, &(rules + more))?;
    (control.set_strict(options.strict.then_some(options.seed))).map_err(io::Error::from)?;

    let ending = program.run(options.sweep, timeout, |elapsed| {
        if elapsed >= options.event_delay && !events.is_empty() {
            add_rules(&control, &events)?;
            for line in std::mem::take(&mut events)
                .lines()
                .filter(|_| !options.sweep)
            {
                eprintln!("roxide-run: raised: {}", line.trim());
            }
        }
        Ok(())
    })?;
    if options.sweep {
        kill_descendants();
    } else if !events.is_empty() {
        eprintln!("roxide-run: the program ended before its events were due: lower --event-delay");
    }
    let (reports, totals) = read(&control, Listing::Reports)?;
    Ok(Outcome {
        ending,
        rules: read(&control, Listing::Rules)?.0,
        causes: read(&control, Listing::Causes)?.0,
        reports,
        totals,
    })
}

/// Such as "2 MRs, 1 QP".
pub fn describe_objects(counts: [u32; 5]) -> String {
    let counted = counts
        .into_iter()
        .zip(OBJECTS)
        .filter(|(count, _)| *count != 0);
    let phrases: Vec<_> = counted
        .map(|(count, name)| plural(count.into(), name))
        .collect();
    phrases.join(", ")
}

pub fn plural(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Runs it once, says what happened, and returns the status to exit with.
pub fn once(options: &Options) -> Result<u8> {
    let outcome = run(
        &Program::new(&options.command)?,
        options,
        "",
        options.timeout,
    )?;
    let reports = outcome.totals.reports;
    for (label, text) in [
        ("rule", &outcome.rules),
        ("cause", &outcome.causes),
        ("report", &outcome.reports),
    ] {
        for line in text.lines() {
            eprintln!("roxide-run: {label}: {line}");
        }
    }
    if outcome.totals.abandoned != [0; 5] {
        eprintln!(
            "roxide-run: not destroyed: {}",
            describe_objects(outcome.totals.abandoned)
        );
    }
    if options.strict || reports != 0 {
        eprintln!("roxide-run: {} of misuse", plural(reports, "report"));
    }
    let status = match outcome.ending {
        Ending::Exited(0) => i32::from(reports != 0),
        Ending::Exited(status) => status,
        Ending::Signalled(signal) => SIGNALLED + signal,
        Ending::TimedOut => {
            eprintln!("roxide-run: the program was killed at its timeout");
            TIMED_OUT
        }
    };
    Ok(status as u8)
}
