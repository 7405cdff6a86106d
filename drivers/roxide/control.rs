// SPDX-License-Identifier: GPL-2.0

//! The ioctl method by which a process tests itself or asks about its context: see "Control" in
//! `Documentation/abi.md`.

use crate::abi::{command, ContextInfo, ControlRequest, ControlResponse, EXTENSION_VERSIONS};
use crate::context::User;
use crate::injector::Injector;
use crate::limits::{MAX_DM_SIZE, ODP_XRC};
use crate::qp::QpTable;
use crate::scope::{Journal, Mode};
use crate::supervisor::Supervisors;
use ibcore::types::DeviceFlags;
use kernel::prelude::*;
use kernel::sync::atomic::Relaxed;
use kernel::sync::Arc;
use kernel::uaccess::UserSlice;
use kext::compat::EOPNOTSUPP;
use kext::sync::Bh;
use roce::Qpn;

pub(crate) fn serve(
    user: &User<'_>,
    injector: &Injector,
    qps: &QpTable,
    supervisors: &Arc<Supervisors>,
) -> Result {
    let request: ControlRequest = user.data.request()?;
    let (context, value) = (user.context, request.value);
    let (owner, scope) = (&context.owner, &context.scope);
    let buffer = UserSlice::new(
        UserPtr::from_addr(request.address as usize),
        request.length as usize,
    );

    let mut text = KVec::new();
    match request.command {
        command::ADD_RULES => {
            let explain =
                |why: kernel::fmt::Arguments<'_>| owner.explain(fmt!("fault rules: {why}"));
            // The process may have no right to read the log, but can read its own journal.
            scope.reserve()?;
            return injector.write(scope, buffer.reader(), explain);
        }
        command::LIST_RULES => text = scope.list_rules()?,
        command::STRICT_ON | command::STRICT_OFF => {
            scope.reserve()?;
            scope.seed.store(value, Relaxed);
            scope.set(Mode::Strict, request.command == command::STRICT_ON);
        }
        command::READ_REPORTS => text = scope.read(Journal::Reports)?,
        command::READ_CAUSES => text = scope.read(Journal::Causes)?,
        command::SUPERVISE => context.supervise(supervisors)?,
        command::POST_REFUSED => {
            let bh = Bh::disable();
            let qp = qps.get(Qpn::new(value as u32), &bh);
            let qp = qp
                .filter(|qp| Arc::ptr_eq(&qp.owner, owner))
                .ok_or(EINVAL)?;
            qp.explain_refused_post((value >> 32) as u32, &bh)?;
        }
        command::QUERY_CONTEXT => {
            let info = owner.is_extended.then_some(ContextInfo {
                version: *EXTENSION_VERSIONS.end(),
                device_flags: DeviceFlags::XRC.0 as u32,
                xrc_odp_caps: ODP_XRC.0,
                max_dm_size: MAX_DM_SIZE,
            });
            text.extend_from_slice(info.unwrap_or_default().as_bytes(), GFP_KERNEL)?;
        }
        command::QUERY_DM => {
            let Some((info, _)) = context.dm(value) else {
                owner.explain(fmt!(
                    "import_dm: the context has no device memory with the handle {value}"
                ));
                return Err(ENOENT);
            };
            text.extend_from_slice(info.as_bytes(), GFP_KERNEL)?;
        }
        _ => return Err(EOPNOTSUPP),
    }

    let mut writer = buffer.writer();
    writer.write_slice(text.get(..writer.len()).unwrap_or(&text))?;
    user.data.respond(&ControlResponse {
        reports: scope.reports.load(Relaxed),
        length: text.len() as u32,
        abandoned: scope.abandoned.each_ref().map(|count| count.load(Relaxed)),
    })
}
