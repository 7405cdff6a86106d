// SPDX-License-Identifier: GPL-2.0

use crate::abi::{self, ring, DataInfo, SendHead, SEND_DATA_INFO};
use crate::kernel::{sges, Entry, Ring, ERROR, INIT, RESET, RTR, RTS};
use roxidedv::library::Borrowed;
use roxidedv::{Bind, Error, Operation, RemoteAddress, SendQueue, UdAddress};
use std::iter::once;

const MAX_SGE: u32 = 3;
const MAX_INLINE: usize = 48;
const DATA: usize = SEND_DATA_INFO + size_of::<DataInfo>();
const SIGNALED: u32 = 1 << 1;
const INLINE: u32 = 1 << 3;

pub const REMOTE: RemoteAddress = RemoteAddress {
    address: 0x0102_0304_0506_0708,
    key: 0xaabb_ccdd,
};
pub const BIND: Bind = Bind {
    window_key: 1,
    new_key: 2,
    region_key: 3,
    address: 4,
    length: 5,
    access: 6,
};
pub const SWAP: Operation = Operation::CompareSwap {
    remote: REMOTE,
    compare: 11,
    swap: 12,
};
pub const FLUSH: Operation = Operation::Flush {
    remote: REMOTE,
    length: 5000,
    placement: 2,
    level: 1,
};

fn ready_ring() -> Ring {
    Ring::new(4, 256).in_state(RTS)
}

fn queue(ring: &Ring) -> SendQueue<Borrowed<'_>> {
    SendQueue::new(ring.memory(), MAX_SGE, MAX_INLINE as u32).unwrap()
}

fn posted(build: impl FnOnce(&mut SendQueue<Borrowed<'_>>)) -> Entry {
    let ring = ready_ring();
    let mut queue = queue(&ring);
    build(&mut queue);
    assert_eq!(queue.commit(), Ok(1));
    ring.take().unwrap()
}

pub fn entry_of(operation: Operation) -> Entry {
    posted(|queue| _ = queue.push(7, SIGNALED, operation))
}

fn arguments<T: zerocopy::FromBytes>(operation: Operation) -> T {
    entry_of(operation).read(std::mem::offset_of!(SendHead, arguments))
}

#[test]
fn each_operation_has_its_arguments_where_the_kernel_reads_them() {
    let place = (REMOTE.address, REMOTE.key);
    for operation in [
        Operation::Write(REMOTE),
        Operation::WriteWithImmediate(REMOTE, [1; 4]),
        Operation::Read(REMOTE),
        Operation::AtomicWrite(REMOTE, [1; 8]),
    ] {
        let rdma: abi::RdmaArguments = arguments(operation);
        assert_eq!((rdma.address, rdma.key), place);
    }
    for (operation, operands) in [(SWAP, (11, 12)), (Operation::FetchAdd(REMOTE, 9), (9, 0))] {
        let atomic: abi::AtomicArguments = arguments(operation);
        assert_eq!((atomic.address, atomic.key), place);
        assert_eq!((atomic.compare_add, atomic.swap), operands);
    }
    let flush: abi::FlushArguments = arguments(FLUSH);
    assert_eq!((flush.address, flush.key), place);
    assert_eq!((flush.placement, flush.level), (2, 1));
    let bind: abi::BindArguments = arguments(Operation::Bind(BIND));
    assert_eq!((bind.window_key, bind.new_key, bind.region_key), (1, 2, 3));
    assert_eq!((bind.address, bind.length, bind.access), (4, 5, 6));
}

#[test]
fn immediate_data_and_keys_to_invalidate_keep_their_bytes() {
    let bytes = [1, 2, 3, 4];
    for operation in [
        Operation::SendWithImmediate(bytes),
        Operation::WriteWithImmediate(REMOTE, bytes),
        Operation::SendWithInvalidate(u32::from_ne_bytes(bytes)),
        Operation::Invalidate(u32::from_ne_bytes(bytes)),
    ] {
        let head: SendHead = entry_of(operation).read(0);
        assert_eq!((head.id, head.flags), (7, SIGNALED));
        assert_eq!(head.extra.to_ne_bytes(), bytes);
    }
}

#[test]
fn setters_do_not_spoil_a_flush_or_an_atomic_write() {
    let bytes = [1, 2, 3, 4, 5, 6, 7, 8];
    let with_setters = |operation| {
        posted(|queue| {
            queue.push(0, 0, operation).sges(sges(1));
            queue.inline(once(&[9; 3][..]));
        })
    };
    let flush = with_setters(FLUSH);
    assert_eq!(flush.read::<DataInfo>(SEND_DATA_INFO).length, 5000);
    let write = with_setters(Operation::AtomicWrite(REMOTE, bytes));
    assert_eq!(write.read::<DataInfo>(SEND_DATA_INFO).length, 8);
    assert_eq!(write.read::<[u8; 8]>(DATA), bytes);
}

#[test]
fn a_ud_address_is_written_only_for_a_send() {
    let to = UdAddress {
        ah: 1,
        qp: 2,
        qkey: 3,
    };
    let addressed =
        |operation| posted(|queue| _ = queue.push(7, SIGNALED, operation).ud_address(to));
    let datagram: abi::DatagramArguments = addressed(Operation::Send).read(24);
    assert_eq!((datagram.ah, datagram.qp, datagram.qkey), (1, 2, 3));
    let write = Operation::Write(REMOTE);
    assert_eq!(addressed(write).0, entry_of(write).0);
}

#[test]
fn sges_are_listed_in_order_and_are_never_inline() {
    for count in 0..=MAX_SGE {
        let entry = posted(|queue| {
            queue.push(0, SIGNALED | INLINE, Operation::Send);
            queue.inline(once(&[9][..])).sges(sges(count));
        });
        entry.expect_sges(SEND_DATA_INFO, count);
        assert_eq!(entry.read::<SendHead>(0).flags, SIGNALED);
    }
}

#[test]
fn inline_pieces_of_any_sizes_are_joined() {
    let ring = ready_ring();
    let mut queue = queue(&ring);
    for seed in 0..2000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut data = vec![0; random.usize(..=MAX_INLINE)];
        random.fill(&mut data);
        let mut cuts: Vec<_> = (0..random.u32(..8))
            .map(|_| random.usize(..=data.len()))
            .collect();
        cuts.extend([0, data.len()]);
        cuts.sort();

        let pieces = cuts.windows(2).map(|cut| &data[cut[0]..cut[1]]);
        assert_eq!(
            queue.push(0, 0, Operation::Send).inline(pieces).commit(),
            Ok(1)
        );
        let entry = ring.take().unwrap();
        let length = entry.read::<DataInfo>(SEND_DATA_INFO).length as usize;
        assert_eq!(entry.0[DATA..][..length], data, "seed {seed}");
        assert_eq!(entry.read::<SendHead>(0).flags, INLINE);
    }
}

#[test]
fn a_reused_slot_keeps_none_of_its_old_sges() {
    let ring = Ring::new(2, 256).in_state(RTS);
    let mut queue = queue(&ring);
    for _ in 0..2 {
        queue
            .push(0, 0, Operation::Send)
            .sges(sges(2))
            .commit()
            .unwrap();
        ring.take().unwrap();
    }
    queue.push(0, 0, Operation::Send).commit().unwrap();
    ring.take().unwrap().expect_sges(SEND_DATA_INFO, 0);
}

#[test]
fn a_batch_shows_only_when_it_is_committed() {
    let ring = ready_ring();
    let mut queue = queue(&ring);
    for first in 0..5 {
        queue.push(99, 0, Operation::Send).abort();
        for id in first..first + 3 {
            queue.push(id, 0, Operation::Send);
        }
        assert!(ring.take().is_none());
        assert_eq!(queue.commit(), Ok(3));
        assert_eq!(ring.take_ids(), [first, first + 1, first + 2]);
        assert_eq!(queue.commit(), Ok(0));
    }
}

#[test]
fn a_batch_fails_whole_with_its_first_error() {
    type Step = fn(&mut SendQueue<Borrowed<'_>>);
    let steps: [(Step, Error); 5] = [
        (
            |queue| _ = queue.sges(sges(MAX_SGE + 1)),
            Error::TooMuchData,
        ),
        (
            |queue| _ = queue.inline([&[0; MAX_INLINE][..], &[0]].into_iter()),
            Error::TooMuchData,
        ),
        (
            |queue| _ = queue.push(0, 0, SWAP).inline(once(&[0; 8][..])),
            Error::Malformed,
        ),
        (
            |queue| (0..3).for_each(|_| _ = queue.push(0, 0, SWAP)),
            Error::Full,
        ),
        (|queue| queue.fail(Error::Malformed), Error::Malformed),
    ];
    let ring = ready_ring();
    let mut queue = queue(&ring);
    for (step, error) in steps {
        step(queue.push(1, 0, Operation::Send));
        queue.push(2, 0, Operation::Send).fail(Error::NotARing);
        assert_eq!(queue.commit(), Err(error));
        assert_eq!(queue.push(3, 0, Operation::Send).commit(), Ok(1));
        assert_eq!(ring.take_ids(), [3]);
    }
    assert_eq!(queue.sges(sges(1)).commit(), Err(Error::Malformed));
}

#[test]
fn a_full_ring_keeps_its_entries() {
    let ring = ready_ring();
    let mut queue = queue(&ring);
    let mut post = |id| queue.push(id, 0, Operation::Send).commit();
    assert_eq!(
        [0, 1, 2, 3].map(&mut post),
        [Ok(1), Ok(1), Ok(1), Err(Error::Full)]
    );
    ring.take().unwrap();
    assert_eq!([4, 5].map(&mut post), [Ok(1), Err(Error::Full)]);
    assert_eq!(ring.take_ids(), [1, 2, 4]);
}

#[test]
fn sends_are_refused_until_the_qp_is_ready() {
    for (state, is_allowed) in [
        (RESET, false),
        (INIT, false),
        (RTR, false),
        (RTS, true),
        (ERROR, true),
    ] {
        let ring = ready_ring().in_state(state);
        let result = queue(&ring).push(0, 0, Operation::Send).commit();
        assert_eq!(
            result,
            if is_allowed {
                Ok(1)
            } else {
                Err(Error::NotReady)
            }
        );
        assert_eq!(ring.take().is_some(), is_allowed);
    }
}

#[test]
fn memory_that_cannot_hold_the_ring_is_refused() {
    let is_refused = |ring: &Ring, max_inline| {
        SendQueue::new(ring.memory(), 1, max_inline).err() == Some(Error::NotARing)
    };
    assert!(!is_refused(&ready_ring(), 48));
    assert!(is_refused(&ready_ring(), 49));
    for (field, value) in [
        (ring::INDEX_MASK, 2),
        (ring::INDEX_MASK, 7),
        (ring::INDEX_MASK, u32::MAX),
        (ring::LOG2_ENTRY_SIZE, 9),
        (ring::LOG2_ENTRY_SIZE, 63),
        (ring::LOG2_ENTRY_SIZE, 64),
    ] {
        let ring = ready_ring();
        ring.set(field, value);
        assert!(is_refused(&ring, 0), "{value} at {field}");
    }
}
