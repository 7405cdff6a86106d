// SPDX-License-Identifier: GPL-2.0

//! Programs that use the crate's former names.

#![allow(deprecated)]

use crate::abi::{DatagramArguments, RdmaArguments, SendHead, SEND_DATA_INFO};
use crate::kernel::{sges, Ring, RTS};
use roxidedv::{Buffer, Destination, Operation, Remote, SendQueue};
use std::mem::offset_of;

#[test]
fn the_former_names_post_the_same_entries() {
    let ring = Ring::new(4, 256).in_state(RTS);
    let mut queue = SendQueue::new(ring.memory(), 2, 0).unwrap();
    let buffers = sges(2).map(|sge| Buffer { ..sge });
    let (address, key, ah, qp, qkey) = (1, 2, 3, 4, 5);

    queue.push(0, 0, Operation::Write(Remote { address, key }));
    queue.buffers(buffers);
    queue.push(0, 0, Operation::Send);
    queue.destination(Destination { ah, qp, qkey });
    assert_eq!(queue.commit(), Ok(2));

    let (write, send) = (ring.take().unwrap(), ring.take().unwrap());
    write.expect_sges(SEND_DATA_INFO, 2);
    let rdma: RdmaArguments = write.read(offset_of!(SendHead, arguments));
    assert_eq!((rdma.address, rdma.key), (address, key));
    let datagram: DatagramArguments = send.read(offset_of!(SendHead, arguments));
    assert_eq!((datagram.ah, datagram.qp, datagram.qkey), (ah, qp, qkey));
}
