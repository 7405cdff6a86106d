// SPDX-License-Identifier: GPL-2.0

//! loopback DEVICE GID_INDEX
//!
//! This shows the direct verbs from Rust: a UD QP sends to itself, with no system call after
//! setting up. Setting up is `unsafe` because it calls libibverbs, which is C. Posting and polling
//! are safe.
//!
//! The program destroys nothing, so each object stays live until it exits.

#![deny(unsafe_op_in_unsafe_fn, clippy::undocumented_unsafe_blocks)]
#![deny(clippy::multiple_unsafe_ops_per_block)]

#[allow(unused_imports)]
#[path = "../sys.rs"]
mod sys;

use roxidedv::library::*;
use roxidedv::{Operation, Sge, UdAddress};
use std::ffi::CStr;
use std::io::Error;
use std::iter::{once, repeat_with};
use sys::*;

const PORT: u8 = 1;
const QKEY: u32 = 0x1234;
const GRH: usize = size_of::<ibv_grh>();
const MESSAGE: &[u8] = b"posted by writing memory";

#[track_caller]
fn non_null<T>(object: *mut T) -> *mut T {
    assert!(!object.is_null(), "{}", Error::last_os_error());
    object
}

#[track_caller]
fn check(status: i32) {
    assert!(status == 0, "{}", Error::from_raw_os_error(status));
}

fn open(name: &str) -> *mut ibv_context {
    let mut count = 0;
    // SAFETY: `count` is writable.
    let list = non_null(unsafe { ibv_get_device_list(&mut count) });
    // SAFETY: The list has `count` devices, and is never freed.
    let devices = unsafe { std::slice::from_raw_parts(list, count as usize) };
    let has_name = |device: &&*mut ibv_device| {
        // SAFETY: The list keeps its devices live.
        let text = unsafe { ibv_get_device_name(**device) };
        // SAFETY: A device's name is a C string that lives as long as the device.
        unsafe { CStr::from_ptr(text) }.to_bytes() == name.as_bytes()
    };
    let device = *(devices.iter().find(has_name)).expect("there is no such device");
    // SAFETY: The device is in the list, and may be any provider's.
    let is_supported = unsafe { roxidedv_is_supported(device.cast()) };
    assert!(is_supported, "it is not roxide's");
    // SAFETY: The device is in the list, which has not been freed.
    non_null(unsafe { ibv_open_device(device) })
}

/// # Invariants
///
/// The context is open, and the PD, CQ and QP are live objects of it. The QP is ready to send.
struct Endpoint {
    context: *mut ibv_context,
    pd: *mut ibv_pd,
    cq: *mut ibv_cq,
    qp: *mut ibv_qp,
}

impl Endpoint {
    fn new(device: &str) -> Self {
        let context = open(device);
        // SAFETY: The context has just been opened.
        let pd = non_null(unsafe { ibv_alloc_pd(context) });

        let mut init = ibv_cq_init_attr_ex {
            cqe: 2,
            wc_flags: IBV_WC_EX_WITH_COMPLETION_TIMESTAMP.into(),
            ..Default::default()
        };
        // SAFETY: The context is open, and `init` names no other object.
        let cq =
            unsafe { roxidedv_create_cq(context.cast(), (&raw mut init).cast(), CQ_WITHOUT_DIM) };
        let cq = non_null(cq).cast();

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
        let init = (&raw mut init).cast();
        // SAFETY: The context is open, and the PD and CQ in `init` are live.
        let qp = unsafe { roxidedv_create_qp(context.cast(), init, QP_MEMORY_DOORBELL) };
        let qp = non_null(qp).cast();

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
            // SAFETY: The QP is live, and all of `attr` is initialised.
            check(unsafe { ibv_modify_qp(qp, &mut attr, (IBV_QP_STATE | mask) as i32) });
        }
        Self {
            context,
            pd,
            cq,
            qp,
        }
    }

    /// The address of the endpoint's own QP.
    fn address(&self, gid_index: u8) -> UdAddress {
        let mut attr = ibv_ah_attr {
            is_global: 1,
            port_num: PORT,
            ..Default::default()
        };
        (attr.grh.sgid_index, attr.grh.hop_limit) = (gid_index, 1);
        // SAFETY: The context is open, and `dgid` is writable.
        check(unsafe { ibv_query_gid(self.context, PORT, gid_index.into(), &mut attr.grh.dgid) });
        // SAFETY: The PD is live, and all of `attr` is initialised.
        let handle = non_null(unsafe { ibv_create_ah(self.pd, &mut attr) });
        let mut ah = 0;
        // SAFETY: The AH has just been made, and `ah` is writable.
        check(unsafe { roxidedv_get_ah_number(handle.cast(), &mut ah) });
        // SAFETY: The QP is live, and its number never changes.
        let qp = unsafe { (*self.qp).qp_num };
        UdAddress { ah, qp, qkey: QKEY }
    }
}

fn main() -> roxidedv::Result {
    let [_, name, gid_index] = &std::env::args().collect::<Vec<_>>()[..] else {
        panic!("usage: loopback DEVICE GID_INDEX");
    };
    let endpoint = Endpoint::new(name);
    let address = endpoint.address(gid_index.parse().expect("a GID index"));

    let mut received = [0u8; GRH + MESSAGE.len()];
    let (length, start) = (received.len(), &raw mut received);
    let access = IBV_ACCESS_LOCAL_WRITE as i32;
    // SAFETY: The PD is live, and `received` is not read until its receive has completed.
    let mr = non_null(unsafe { ibv_reg_mr(endpoint.pd, start.cast(), length, access) });
    let sge = Sge {
        address: start as u64,
        length: length as u32,
        // SAFETY: The MR has just been made.
        key: unsafe { (*mr).lkey },
    };

    // SAFETY: The QP is never destroyed, and only `sq` posts sends to it, which are inline.
    let mut sq = unsafe { send_queue(endpoint.qp.cast()) }?;
    // SAFETY: The QP is never destroyed, and only `rq` posts receives to it, into `received`.
    let mut rq = unsafe { receive_queue(endpoint.qp.cast()) }?;
    // SAFETY: The CQ is never destroyed, and only `cq` polls it.
    let mut cq = unsafe { completion_queue(endpoint.cq.cast()) }?;

    rq.post(1, once(sge))?;
    sq.push(2, IBV_SEND_SIGNALED, Operation::Send);
    sq.inline(once(MESSAGE)).ud_address(address).commit()?;

    for completion in repeat_with(|| cq.poll()).flatten().take(2) {
        assert_eq!(completion.status, IBV_WC_SUCCESS);
        let (id, ticks) = (completion.id, completion.ticks);
        println!("request {id} completed at tick {ticks}");
    }
    println!("received: {}", received[GRH..].escape_ascii());
    Ok(())
}
