// SPDX-License-Identifier: GPL-2.0

//! A ping-pong between two QPs of any RDMA device, driven by completions alone.
//!
//! Each device gets a file in `/sys/kernel/debug/rdma_pingpong`. Writing to it plays a game, and
//! reading it gives the last game's report. See `Documentation/moderation.md`.

#![forbid(unsafe_code)]

mod options;
mod rally;

use kernel::debugfs::{Dir, File};
use kernel::fmt;
use kernel::prelude::*;
use kernel::str::CString;
use kernel::sync::{Arc, Mutex};
use kernel::uaccess::UserSliceReader;
use options::Options;
use rally::{Court, Report};
use rdma::consumer::{Client, Device, Registration};

module! {
    type: PingPong,
    name: "rdma_pingpong",
    description: "A completion-driven RDMA ping-pong",
    license: "GPL v2",
    params: {
        depth: u16 {
            default: 1,
            description: "Pings in flight, unless a game says otherwise",
        },
        iterations: u32 {
            default: 1000,
            description: "Round trips, unless a game says otherwise",
        },
    },
}

struct PingPong {
    _client: Registration<Files>,
}

impl kernel::Module for PingPong {
    fn init(_: &'static ThisModule) -> Result<Self> {
        Ok(Self {
            _client: Registration::new(Files(Dir::new(Files::NAME)))?,
        })
    }
}

struct Files(Dir);

impl Client for Files {
    type Attachment = Pin<KBox<File<Mutex<Table>>>>;

    const NAME: &'static CStr = c"rdma_pingpong";

    fn attach(&self, device: Arc<Device>) -> Result<Self::Attachment> {
        let name = CString::try_from_fmt(fmt!("{}", device.name()))?;
        let table = Table {
            device,
            court: None,
            report: None,
        };
        let table = kernel::new_mutex!(table, "Table");
        KBox::pin_init(
            self.0.read_write_callback_file(&name, table, &show, &play),
            GFP_KERNEL,
        )
    }
}

/// The games of one device.
struct Table {
    device: Arc<Device>,
    /// The QPs of the last game, if it asked to keep them.
    court: Option<Court>,
    report: Option<Report>,
}

fn show(table: &Mutex<Table>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    match &table.lock().report {
        Some(report) => f.write_fmt(fmt!("{report}\n")),
        None => Ok(()),
    }
}

fn play(table: &Mutex<Table>, input: &mut UserSliceReader) -> Result {
    let mut text = [0; 128];
    let text = text.get_mut(..input.len()).ok_or(EINVAL)?;
    input.read_slice(text)?;
    let options = Options::parse(core::str::from_utf8(text)?)?;

    let mut table = table.lock();
    table.report = None;
    let court = match table.court.take() {
        Some(court) => court,
        None => Court::new(&table.device, options.gid)?,
    };
    if let Some((count, period_us)) = options.moderation {
        court.moderate(count, period_us)?;
    }
    let report = court.play(options.depth, options.iterations)?;
    pr_info!("{}: {report}\n", table.device.name());
    table.report = Some(report);
    table.court = options.keep.then_some(court);
    Ok(())
}
