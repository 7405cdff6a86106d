// SPDX-License-Identifier: GPL-2.0

//! What a run asks for: `[depth=N] [iterations=N] [gid=N] [count=N] [period=N] [keep]`.

use crate::module_parameters;
use crate::run::MAX_DEPTH;
use core::str::FromStr;
use kernel::prelude::*;
use kext::compat::param_value;

const MAX_ITERATIONS: u32 = 10_000_000;

pub(crate) struct Options {
    pub(crate) depth: u16,
    pub(crate) iterations: u32,
    pub(crate) gid: u8,
    /// The count and period in microseconds to give both CQs.
    pub(crate) moderation: Option<(u16, u16)>,
    /// Whether the next run is to use the same QPs and CQs.
    pub(crate) keep: bool,
}

fn number<T: FromStr>(text: &str) -> Result<T> {
    text.parse().map_err(|_| {
        pr_err!("'{text}' is not a number in range\n");
        EINVAL
    })
}

impl Options {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let mut options = Self {
            depth: param_value(&module_parameters::depth),
            iterations: param_value(&module_parameters::iterations),
            gid: 0,
            moderation: None,
            keep: false,
        };
        for word in text.split_ascii_whitespace() {
            match word.split_once('=').unwrap_or((word, "")) {
                ("depth", value) => options.depth = number(value)?,
                ("iterations", value) => options.iterations = number(value)?,
                ("gid", value) => options.gid = number(value)?,
                ("count", value) => options.moderation.get_or_insert_default().0 = number(value)?,
                ("period", value) => options.moderation.get_or_insert_default().1 = number(value)?,
                ("keep", "") => options.keep = true,
                _ => {
                    pr_err!("'{word}' is not one of depth=, iterations=, gid=, count=, period= and keep\n");
                    return Err(EINVAL);
                }
            }
        }
        if !(1..=MAX_DEPTH).contains(&options.depth)
            || !(1..=MAX_ITERATIONS).contains(&options.iterations)
        {
            pr_err!("depth is 1 to {MAX_DEPTH}, and iterations 1 to {MAX_ITERATIONS}\n");
            return Err(EINVAL);
        }
        Ok(options)
    }
}
