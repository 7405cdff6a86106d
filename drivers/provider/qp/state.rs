// SPDX-License-Identifier: GPL-2.0

//! The private state of a QP, and its doorbell.

use crate::context;
use crate::error::{check, require, Errno, Result, EACCES};
use crate::lock::Lock;
use crate::mapping::Mapping;
use crate::object::{Object, Ref};
use crate::sys::*;
use core::ptr::null_mut;
use roxidedv::{Error, ReceiveQueue, SendQueue};

#[derive(Default)]
pub(crate) struct Qp {
    /// An XRC receive QP has no send queue.
    pub(crate) sq: Option<Lock<SendQueue<Mapping>>>,
    /// An XRC QP, or one that uses an SRQ, has no receive queue.
    pub(crate) rq: Option<Lock<ReceiveQueue<Mapping>>>,
    pub(super) is_ud: bool,
    pub(super) is_xrc: bool,
    /// Whether the kernel polls the send ring, so that a send needs no system call.
    pub(super) has_memory_doorbell: bool,
}

// SAFETY: A `verbs_qp` is plain data that starts with an `ibv_qp`, and only `qp` and its
// modules make one.
unsafe impl Object for Qp {
    type Public = ibv_qp;
    type Core = verbs_qp;
}

impl Ref<'_, Qp> {
    /// Starts the sends that have been posted.
    pub(super) fn start_sends(self) -> Result {
        match self.has_memory_doorbell {
            true => Ok(()),
            false => self.ring_doorbell(),
        }
    }

    /// Has the kernel log why a post has failed. A full queue is routine, except to strict mode.
    #[cold]
    pub(super) fn refuse_post(self, error: Error) -> Errno {
        if error != Error::Full || self.sq.as_ref().is_some_and(|sq| sq.lock().keeps_slots()) {
            let number = self.public().qp_num();
            let _ = context::control(self.context(), |control| {
                control.explain_post(number, error)
            });
        }
        error.into()
    }

    /// Has the kernel look at the QP's rings, by a `POST_SEND` command with no requests.
    pub(super) fn ring_doorbell(self) -> Result {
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
                qp_handle: self.public().handle(),
                wqe_size: size_of::<ib_uverbs_send_wr>() as u32,
                ..Default::default()
            },
        );
        let fd = self.context().cmd_fd();
        // SAFETY: The command has that size, and the kernel writes only to `response`, which is
        // live.
        if unsafe { write(fd, (&raw const command).cast(), size_of::<Command>()) } >= 0 {
            return Ok(());
        }
        // A process that has changed its credentials may use only `ioctl`, which is slower.
        let error = Errno::last();
        require(error == EACCES, error)?;
        // SAFETY: The QP is live, the list is empty, and `bad_wr` is a writable temporary.
        check(unsafe { ibv_cmd_post_send(self.as_ptr(), null_mut(), &mut null_mut()) })
    }
}
