// SPDX-License-Identifier: GPL-2.0

//! `roxide-run`: see `Documentation/roxide-run.md`.

#![forbid(unsafe_code)]

mod check;
mod links;
mod options;
mod program;
mod run;
mod sweep;

use clap::Parser;
use options::Options;
use std::process::ExitCode;

/// The status for a failure of this program's own, as `env` and `timeout` have it.
const OWN_FAILURE: u8 = 125;

fn main() -> ExitCode {
    let options = Options::parse();
    let status = match options.check {
        Some(peer) => check::run(peer),
        None if options.sweep => sweep::run(&options),
        None => run::once(&options),
    };
    ExitCode::from(status.unwrap_or_else(|error| {
        eprintln!("roxide-run: {error:#}");
        error
            .downcast_ref()
            .map_or(OWN_FAILURE, program::CannotStart::status)
    }))
}
