// SPDX-License-Identifier: GPL-2.0

//! The command line.

use clap::Parser;
use rules::Line;
use std::ffi::OsString;
use std::net::IpAddr;
use std::time::Duration;

/// Runs a program under roxide's strict mode and fault rules, which hold for it and its children alone.
///
/// The exit status is the program's own, or 1 if the program succeeds but misuse was reported.
#[derive(Parser)]
#[command(version, arg_required_else_help = true)]
pub struct Options {
    /// Use every freedom that a card has, and report misuse
    #[arg(long)]
    pub strict: bool,

    /// The seed of strict mode's delays
    #[arg(long, value_name = "N", default_value = "1", requires = "strict", value_parser = number)]
    pub seed: u64,

    /// Add a fault rule, such as 'fail_wr status=retry_exc_err skip=3'
    #[arg(long = "fault", value_name = "RULE", value_parser = fault)]
    pub faults: Vec<Fault>,

    /// How long after the program starts to raise the events among the rules
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = seconds)]
    pub event_delay: Duration,

    /// Fail each control verb and then each request in turn, and list the runs that went wrong
    #[arg(long)]
    pub sweep: bool,

    /// Stop after failing this many verbs, and this many requests
    #[arg(long, value_name = "N", requires = "sweep", value_parser = number)]
    pub limit: Option<u64>,

    /// Kill a run that takes longer [default in a sweep: 5 s more than three clean runs]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,

    /// Say why this host cannot connect, to this address if one is given
    #[arg(long, value_name = "PEER", exclusive = true, value_parser = address)]
    pub check: Option<Option<IpAddr>>,

    /// The program and its arguments
    #[arg(
        value_name = "COMMAND",
        required_unless_present = "check",
        trailing_var_arg = true
    )]
    pub command: Vec<OsString>,
}

/// The lines of one `--fault`, which have been found right.
#[derive(Clone, Default)]
pub struct Fault {
    pub rules: String,
    pub events: String,
}

fn fault(text: &str) -> Result<Fault, String> {
    let mut fault = Fault::default();
    for line in text.split(['\n', '\r']) {
        let list = match rules::parse(line.as_bytes()).next().transpose() {
            Err(error) => return Err(error.to_string()),
            Ok(Some(Line::Event(event, _))) if event.is_unaffiliated() => {
                return Err(format!(
                    "{} would reach every user of the device: write it to \
                     /sys/kernel/debug/roxide/DEVICE/faults",
                    event.name()
                ))
            }
            Ok(Some(Line::Event(..))) => &mut fault.events,
            Ok(_) => &mut fault.rules,
        };
        *list += line.trim_start_matches('\u{feff}');
        list.push('\n');
    }
    Ok(fault)
}

fn number(text: &str) -> Result<u64, &'static str> {
    rules::number(text.trim().as_bytes(), u64::MAX).ok_or("it is not a number")
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    (text.trim().parse().ok())
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("it is not a number of seconds")
}

fn address(text: &str) -> Result<IpAddr, std::net::AddrParseError> {
    text.trim().parse().map(|ip: IpAddr| ip.to_canonical())
}
