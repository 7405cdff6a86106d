// SPDX-License-Identifier: GPL-2.0

//! Making and changing queue pairs, and their doorbell.

use crate::abi::{CreateQpRequest, CreateQpResponse, QP_MEMORY_DOORBELL};
use crate::command::{plain, Message};
use crate::domain::{self, Resource};
use crate::error::{self, check, pointer, require, status, Errno, Result};
use crate::lock::Lock;
use crate::mapping::Mapping;
use crate::object::{self, Object};
use crate::sys::*;
use crate::{cq, work};
use core::ffi::c_int;
use core::ptr::null_mut;
use roxidedv::{ReceiveQueue, SendQueue};

pub(crate) struct Qp {
    pub(crate) sends: Lock<SendQueue<Mapping>>,
    /// None if it has an SRQ.
    pub(crate) receives: Option<Lock<ReceiveQueue<Mapping>>>,
    pub(crate) is_datagram: bool,
    /// Whether the kernel watches the send ring.
    is_watched: bool,
}

impl Object for Qp {
    type Core = verbs_qp;
}

/// `qp` is an `ibv_qp` or an `ibv_qp_ex`.
pub(crate) unsafe fn state<'a>(qp: *mut impl Sized) -> &'a Qp {
    // SAFETY: By the contract.
    unsafe { object::state(qp) }
}

/// Starts the sends that have been posted.
pub(crate) unsafe fn start_sends(qp: *mut ibv_qp) -> Result {
    // SAFETY: By the contract.
    unsafe {
        match state(qp).is_watched {
            true => Ok(()),
            false => doorbell(qp),
        }
    }
}

/// Has the kernel look at the QP's rings, by a `POST_SEND` with no requests.
pub(crate) unsafe fn doorbell(qp: *mut ibv_qp) -> Result {
    #[repr(C)]
    struct Command(ib_uverbs_cmd_hdr, ib_uverbs_post_send);

    let mut response = ib_uverbs_post_send_resp::default();
    let command = Command(
        ib_uverbs_cmd_hdr {
            command: IB_USER_VERBS_CMD_POST_SEND,
            in_words: (size_of::<Command>() / 4) as u16,
            out_words: (size_of_val(&response) / 4) as u16,
        },
        ib_uverbs_post_send {
            response: (&raw mut response).expose_provenance() as u64,
            // SAFETY: By the contract.
            qp_handle: unsafe { (*qp).handle },
            wqe_size: size_of::<ib_uverbs_send_wr>() as u32,
            ..Default::default()
        },
    );
    // SAFETY: By the contract, the command has that size, and `response` outlives it.
    unsafe {
        let file = (*(*qp).context).cmd_fd;
        if write(file, (&raw const command).cast(), size_of::<Command>()) >= 0 {
            return Ok(());
        }
        // The slower way, by `ioctl`, is open to a process that has changed its credentials.
        match Errno::last() {
            error::EACCES => check(ibv_cmd_post_send(qp, null_mut(), &mut null_mut())),
            error => Err(error),
        }
    }
}

/// Makes a QP, and raises the caps in `attr` to what it has. `flags` are the extension's, and
/// `operations` those that the program will post by `ibv_wr_*`.
unsafe fn new(
    pd: *mut ibv_pd,
    attr: &mut ibv_qp_init_attr,
    operations: Option<u64>,
    flags: u32,
) -> Result<*mut ibv_qp> {
    let offered = work::operations(attr.qp_type).ok_or(error::EOPNOTSUPP)?;
    require(operations.unwrap_or(0) & !offered == 0, error::EOPNOTSUPP)?;
    // SAFETY: By the contract.
    let context = unsafe { (*pd).context };
    for cq in [attr.send_cq, attr.recv_cq] {
        // SAFETY: Unless it is null, it is some provider's live CQ.
        let is_its = !cq.is_null() && unsafe { (*cq).context } == context;
        require(is_its, error::EINVAL)?;
    }
    let mut full = ibv_qp_init_attr_ex {
        qp_context: attr.qp_context,
        send_cq: attr.send_cq,
        recv_cq: attr.recv_cq,
        srq: attr.srq,
        cap: attr.cap,
        qp_type: attr.qp_type,
        sq_sig_all: attr.sq_sig_all,
        comp_mask: IBV_QP_INIT_ATTR_PD,
        pd,
        ..Default::default()
    };
    // SAFETY: By the contract.
    let home = unsafe { domain::home(pd, Resource::Qp) };
    let is_single_threaded = home.is_single_threaded;
    let mut command = Message::new(CreateQpRequest { flags, reserved: 0 });
    let mut response = Message::<_, CreateQpResponse>::blank();

    // SAFETY: By the contract, and the user answers for the threads.
    let map = |rings: CreateQpResponse, caps: ibv_qp_cap| unsafe {
        let memory = Mapping::new(context, rings.send)?;
        let sends = SendQueue::new(memory, caps.max_send_sge, caps.max_inline_data)?;
        let mut receives = None;
        if attr.srq.is_null() {
            let queue =
                ReceiveQueue::new(Mapping::new(context, rings.receive)?, caps.max_recv_sge)?;
            receives = Some(Lock::new(queue, is_single_threaded));
        }
        Ok(Qp {
            sends: Lock::new(sends, is_single_threaded),
            receives,
            is_datagram: attr.qp_type == IBV_QPT_UD,
            is_watched: flags & QP_MEMORY_DOORBELL != 0,
        })
    };
    // SAFETY: By the contract, and the buffers have these sizes.
    let qp = object::create(home, |qp: *mut verbs_qp| unsafe {
        check(ibv_cmd_create_qp_ex(
            context,
            qp,
            &mut full,
            command.start(),
            command.size(),
            response.start(),
            response.size(),
        ))?;
        if operations.is_some() {
            (*qp).comp_mask |= VERBS_QP_EX;
            work::install(qp.cast());
        }
        map(response.driver, full.cap).inspect_err(|_| {
            ibv_cmd_destroy_qp(qp.cast());
        })
    })?;
    attr.cap = full.cap;
    Ok(qp.cast())
}

/// The same from extended attributes.
pub(crate) unsafe fn new_extended(
    context: *mut ibv_context,
    attr: *mut ibv_qp_init_attr_ex,
    flags: u32,
) -> Result<*mut ibv_qp> {
    const PD: u32 = IBV_QP_INIT_ATTR_PD;
    const CREATE_FLAGS: u32 = IBV_QP_INIT_ATTR_CREATE_FLAGS;
    const OPERATIONS: u32 = IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;

    // SAFETY: By the contract. Only the fields that the mask names are read, and the extended
    // attributes start with the plain ones.
    unsafe {
        let mask = (*attr).comp_mask;
        require(
            mask & !(PD | CREATE_FLAGS | OPERATIONS) == 0,
            error::EOPNOTSUPP,
        )?;
        require(
            mask & CREATE_FLAGS == 0 || (*attr).create_flags == 0,
            error::EOPNOTSUPP,
        )?;
        require(mask & PD != 0, error::EINVAL)?;
        let pd = (*attr).pd;
        domain::check_owner(context, pd)?;
        let operations = (mask & OPERATIONS != 0).then(|| (*attr).send_ops_flags);
        new(pd, &mut *attr.cast(), operations, flags)
    }
}

pub(crate) unsafe extern "C" fn create(
    pd: *mut ibv_pd,
    attr: *mut ibv_qp_init_attr,
) -> *mut ibv_qp {
    // SAFETY: By the contract.
    pointer(|| unsafe { new(pd, &mut *attr, None, 0) })
}

pub(crate) unsafe extern "C" fn create_extended(
    context: *mut ibv_context,
    attr: *mut ibv_qp_init_attr_ex,
) -> *mut ibv_qp {
    // SAFETY: By the contract.
    pointer(|| unsafe { new_extended(context, attr, 0) })
}

pub(crate) unsafe extern "C" fn modify(
    qp: *mut ibv_qp,
    attr: *mut ibv_qp_attr,
    mask: c_int,
) -> c_int {
    let mut command = plain();
    // SAFETY: By the contract, and the command has that size.
    status(|| unsafe {
        check(ibv_cmd_modify_qp(
            qp,
            attr,
            mask,
            command.start(),
            command.size(),
        ))?;
        // As on cards, a QP that is used again does not find the completions of its last use.
        if mask as u32 & IBV_QP_STATE != 0 && (*attr).qp_state == IBV_QPS_RESET {
            for cq in [(*qp).send_cq, (*qp).recv_cq] {
                cq::poller(cq).with(|poller| poller.discard((*qp).qp_num));
            }
        }
        Ok(())
    })
}

pub(crate) unsafe extern "C" fn query(
    qp: *mut ibv_qp,
    attr: *mut ibv_qp_attr,
    mask: c_int,
    init: *mut ibv_qp_init_attr,
) -> c_int {
    let mut command = plain();
    // SAFETY: By the contract, and the command has that size.
    unsafe { ibv_cmd_query_qp(qp, attr, mask, init, command.start(), command.size()) }
}

pub(crate) unsafe extern "C" fn destroy(qp: *mut ibv_qp) -> c_int {
    // SAFETY: By the contract.
    unsafe { object::destroy::<Qp>(qp, ibv_cmd_destroy_qp(qp)) }
}
