// SPDX-License-Identifier: GPL-2.0

//! Starts the program, waits for it, and ends what it leaves running.

use crate::links::{list, read};
use anyhow::Result;
use rustix::process::{getpid, kill_process, set_child_subreaper, wait, Pid, Signal, WaitOptions};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use std::ffi::OsString;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, io, thread};

const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// What a shell adds to the number of the signal that has ended a program.
pub const SIGNALLED: i32 = 128;

#[derive(Debug)]
pub struct CannotStart(OsString, io::Error);

impl CannotStart {
    /// The status that a shell would give.
    pub fn status(&self) -> u8 {
        match self.1.kind() {
            io::ErrorKind::NotFound => 127,
            _ => 126,
        }
    }
}

impl fmt::Display for CannotStart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot run {:?}: {}", self.0, self.1)
    }
}

impl std::error::Error for CannotStart {}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Exited(i32),
    Signalled(i32),
    TimedOut,
}

pub struct Program<'a> {
    command: &'a [OsString],
    /// The latest signal that has asked this process to end, or zero.
    interruption: Arc<AtomicUsize>,
}

impl<'a> Program<'a> {
    pub fn new(command: &'a [OsString]) -> Result<Self> {
        // The module goes by descent, so an orphan must stay a descendant.
        set_child_subreaper(Some(getpid()))?;
        let interruption = Arc::default();
        for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM] {
            signal_hook::flag::register_usize(signal, Arc::clone(&interruption), signal as usize)?;
        }
        Ok(Self {
            command,
            interruption,
        })
    }

    pub fn interruption(&self) -> Option<i32> {
        Some(self.interruption.load(Relaxed) as i32).filter(|signal| *signal != 0)
    }

    /// Runs it, and calls `meanwhile` now and then with how long it has been running.
    pub fn run(
        &self,
        is_quiet: bool,
        timeout: Option<Duration>,
        mut meanwhile: impl FnMut(Duration) -> Result<()>,
    ) -> Result<Ending> {
        let stream = || {
            if is_quiet {
                Stdio::null()
            } else {
                Stdio::inherit()
            }
        };
        let mut command = Command::new(&self.command[0]);
        command
            .args(&self.command[1..])
            .stdin(stream())
            .stdout(stream())
            .stderr(stream());
        let child =
            (command.spawn()).map_err(|error| CannotStart(self.command[0].clone(), error))?;
        let (pid, start, mut has_forwarded) = (Pid::from_child(&child), Instant::now(), false);
        loop {
            match wait(WaitOptions::NOHANG)? {
                Some((ended, status)) if ended == pid => {
                    let signalled = status.terminating_signal().map(Ending::Signalled);
                    return Ok(
                        signalled.unwrap_or(Ending::Exited(status.exit_status().unwrap_or(0)))
                    );
                }
                Some(_) => continue,
                None => {}
            }
            if timeout.is_some_and(|timeout| start.elapsed() >= timeout) {
                kill_descendants();
                return Ok(Ending::TimedOut);
            }
            if let (Some(signal), false) = (
                self.interruption().and_then(Signal::from_named_raw),
                has_forwarded,
            ) {
                has_forwarded = kill_process(pid, signal).is_ok();
            }
            meanwhile(start.elapsed()).inspect_err(|_| kill_descendants())?;
            thread::sleep(POLL_INTERVAL);
        }
    }
}

fn children() -> Vec<Pid> {
    let own = getpid().to_string();
    let child = |folder: std::path::PathBuf| {
        let pid = Pid::from_raw(folder.file_name()?.to_str()?.parse().ok()?)?;
        // The parent is the second field after the name, which may hold anything.
        let stat = read(folder.join("stat"));
        (stat.rsplit_once(')')?.1.split_whitespace().nth(1)? == own).then_some(pid)
    };
    list("/proc").into_iter().filter_map(child).collect()
}

/// Kills each child and waits for it. Its own children then become this process's, and follow.
pub fn kill_descendants() {
    while wait(WaitOptions::NOHANG).is_ok() {
        let killed =
            (children().into_iter()).filter(|pid| kill_process(*pid, Signal::KILL).is_ok());
        // One that has become another user is beyond reach.
        if killed.count() == 0 {
            return;
        }
        let _ = wait(WaitOptions::empty());
    }
}
