// SPDX-License-Identifier: GPL-2.0

//! loopback DEVICE GID_INDEX
//!
//! The direct verbs from Rust: a UD QP sends to itself, with no system call after setting up. What it
//! makes lasts until it exits.
//!
//! Setting up is `unsafe` because it calls libibverbs, which is C. Posting and polling are safe.

#![deny(unsafe_op_in_unsafe_fn, clippy::undocumented_unsafe_blocks)]

#[allow(unused_imports)]
#[path = "../sys.rs"]
mod sys;

use roxidedv::library::*;
use roxidedv::{Buffer, Destination, Operation};
use std::ffi::CStr;
use std::io::Error;
use std::iter::{once, repeat_with};
use sys::*;

const PORT: u8 = 1;
const QKEY: u32 = 0x1234;
const GRH: usize = size_of::<ibv_grh>();
const MESSAGE: &[u8] = b"posted by writing memory";

#[track_caller]
fn made<T>(object: *mut T) -> *mut T {
    assert!(!object.is_null(), "{}", Error::last_os_error());
    object
}

#[track_caller]
fn done(status: i32) {
    assert!(status == 0, "{}", Error::from_raw_os_error(status));
}

fn open(name: &str) -> *mut ibv_context {
    let mut count = 0;
    // SAFETY: The list has `count` devices, and is never freed.
    unsafe {
        let list = made(ibv_get_device_list(&mut count));
        let device = (0..count as usize)
            .map(|nth| *list.add(nth))
            .find(|&it| CStr::from_ptr(ibv_get_device_name(it)).to_bytes() == name.as_bytes())
            .expect("there is no such device");
        assert!(roxidedv_is_supported(device.cast()), "it is not roxide's");
        made(ibv_open_device(device))
    }
}

/// A QP that is ready to send, and its CQ.
///
/// # Safety
///
/// `pd` must be live.
unsafe fn make_queues(pd: *mut ibv_pd) -> (*mut ibv_qp, *mut ibv_cq) {
    // SAFETY: `pd` is live, and the attributes are whole.
    unsafe {
        let context = (*pd).context.cast();
        let mut init = ibv_cq_init_attr_ex {
            cqe: 2,
            wc_flags: IBV_WC_EX_WITH_COMPLETION_TIMESTAMP.into(),
            ..Default::default()
        };
        let cq = made(roxidedv_create_cq(
            context,
            (&raw mut init).cast(),
            CQ_WITHOUT_DIM,
        ))
        .cast();

        let mut init = ibv_qp_init_attr_ex {
            qp_type: IBV_QPT_UD,
            send_cq: cq,
            recv_cq: cq,
            cap: ibv_qp_cap {
                max_send_wr: 1,
                max_recv_wr: 1,
                max_send_sge: 1,
                max_recv_sge: 1,
                max_inline_data: MESSAGE.len() as u32,
            },
            comp_mask: IBV_QP_INIT_ATTR_PD,
            pd,
            ..Default::default()
        };
        let qp = roxidedv_create_qp(context, (&raw mut init).cast(), QP_MEMORY_DOORBELL);
        let qp = made(qp).cast();
        for (qp_state, mask) in [
            (IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY),
            (IBV_QPS_RTR, 0),
            (IBV_QPS_RTS, IBV_QP_SQ_PSN),
        ] {
            let mut attr = ibv_qp_attr {
                qp_state,
                port_num: PORT,
                qkey: QKEY,
                ..Default::default()
            };
            done(ibv_modify_qp(qp, &mut attr, (IBV_QP_STATE | mask) as i32));
        }
        (qp, cq)
    }
}

/// # Safety
///
/// `qp` must be live.
unsafe fn own_address(qp: *mut ibv_qp, gid_index: u8) -> Destination {
    let mut attr = ibv_ah_attr {
        is_global: 1,
        port_num: PORT,
        ..Default::default()
    };
    (attr.grh.sgid_index, attr.grh.hop_limit) = (gid_index, 1);
    let mut ah = 0;
    // SAFETY: `qp` is live.
    unsafe {
        done(ibv_query_gid(
            (*qp).context,
            PORT,
            gid_index.into(),
            &mut attr.grh.dgid,
        ));
        let handle = made(ibv_create_ah((*qp).pd, &mut attr));
        done(roxidedv_get_ah_number(handle.cast(), &mut ah));
        let qp = (*qp).qp_num;
        Destination { ah, qp, qkey: QKEY }
    }
}

fn main() -> roxidedv::Result {
    let [_, name, gid_index] = &std::env::args().collect::<Vec<_>>()[..] else {
        panic!("usage: loopback DEVICE GID_INDEX");
    };
    let mut inbox = [0u8; GRH + MESSAGE.len()];
    let (start, length) = (&raw mut inbox, inbox.len());

    // SAFETY: Nothing is destroyed, and only these queues post and poll. The device writes only to
    // `inbox`, which is not read until its receive has completed.
    let (mut sends, mut receives, mut completions, buffer, destination) = unsafe {
        let pd = made(ibv_alloc_pd(open(name)));
        let mr = made(ibv_reg_mr(
            pd,
            start.cast(),
            length,
            IBV_ACCESS_LOCAL_WRITE as i32,
        ));
        let (qp, cq) = make_queues(pd);
        let buffer = Buffer {
            address: start as u64,
            length: length as u32,
            key: (*mr).lkey,
        };
        (
            send_queue(qp.cast())?,
            receive_queue(qp.cast())?,
            completion_queue(cq.cast())?,
            buffer,
            own_address(qp, gid_index.parse().expect("a GID index")),
        )
    };

    receives.post(1, once(buffer))?;
    (sends.push(2, IBV_SEND_SIGNALED, Operation::Send))
        .inline(once(MESSAGE))
        .destination(destination)
        .commit()?;
    let both: Vec<_> = repeat_with(|| completions.poll())
        .flatten()
        .take(2)
        .collect();

    for completion in both {
        assert_eq!(completion.status, IBV_WC_SUCCESS);
        println!(
            "request {} completed at tick {}",
            completion.id, completion.ticks
        );
    }
    println!("received: {}", inbox[GRH..].escape_ascii());
    Ok(())
}
