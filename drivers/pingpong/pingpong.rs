// SPDX-License-Identifier: GPL-2.0

//! A ping-pong between two QPs of any RDMA device, driven by completions alone.
//!
//! Each device gets a file in `/sys/kernel/debug/rdma_pingpong`. Writing to it starts a run, and
//! reading it gives the last run's report. See `Documentation/moderation.md`.

#![forbid(unsafe_code)]

mod options;
mod run;

use ibcore::consumer::{Client, Device, Registration};
use kernel::debugfs::{Dir, File};
use kernel::fmt;
use kernel::prelude::*;
use kernel::str::CString;
use kernel::sync::{Arc, Mutex};
use kernel::uaccess::UserSliceReader;
use options::Options;
use run::{Connection, Report};

module! {
    type: PingPong,
    name: "rdma_pingpong",
    description: "A completion-driven RDMA ping-pong",
    license: "GPL v2",
    params: {
        depth: u16 {
            default: 1,
            description: "Pings in flight, unless a run says otherwise",
        },
        iterations: u32 {
            default: 1000,
            description: "Round trips, unless a run says otherwise",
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
    type Attachment = Pin<KBox<File<Mutex<Runner>>>>;

    const NAME: &'static CStr = c"rdma_pingpong";

    fn attach(&self, device: Arc<Device>) -> Result<Self::Attachment> {
        let name = CString::try_from_fmt(fmt!("{}", device.name()))?;
        let runner = Runner {
            device,
            connection: None,
            report: None,
        };
        let runner = kernel::new_mutex!(runner, "Runner");
        KBox::pin_init(
            self.0
                .read_write_callback_file(&name, runner, &show, &store),
            GFP_KERNEL,
        )
    }
}

/// The runs of one device.
struct Runner {
    device: Arc<Device>,
    /// The QPs of the last run, if it asked to keep them.
    connection: Option<Connection>,
    report: Option<Report>,
}

fn show(runner: &Mutex<Runner>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    match &runner.lock().report {
        Some(report) => f.write_fmt(fmt!("{report}\n")),
        None => Ok(()),
    }
}

fn store(runner: &Mutex<Runner>, input: &mut UserSliceReader) -> Result {
    let mut text = [0; 128];
    let text = text.get_mut(..input.len()).ok_or(EINVAL)?;
    input.read_slice(text)?;
    let options = Options::parse(core::str::from_utf8(text)?)?;

    let mut runner = runner.lock();
    runner.report = None;
    let connection = match runner.connection.take() {
        Some(connection) => connection,
        None => Connection::new(&runner.device, options.gid)?,
    };
    if let Some((count, period_us)) = options.moderation {
        connection.moderate(count, period_us)?;
    }
    let report = connection.run(options.depth, options.iterations)?;
    pr_info!("{}: {report}\n", runner.device.name());
    runner.report = Some(report);
    runner.connection = options.keep.then_some(connection);
    Ok(())
}
