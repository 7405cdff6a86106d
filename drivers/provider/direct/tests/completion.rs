// SPDX-License-Identifier: GPL-2.0

use crate::abi::ring::CONSUMER;
use crate::abi::{Cqe, Stamps, CQE_LAST_WORD, CQE_OWNER, CQE_STAMP_CONVERTED};
use crate::kernel::Ring;
use roxidedv::{Completion, CompletionQueue};
use std::collections::VecDeque;
use zerocopy::IntoBytes;

/// The completion that is numbered `nth`. Its fields all differ.
fn numbered(nth: u32) -> Completion {
    let field = |salt: u32| nth.wrapping_mul(0x9e37_79b9).wrapping_add(salt);
    Completion {
        id: nth.into(),
        status: field(1),
        opcode: field(2),
        vendor_error: field(3),
        length: field(4),
        extra: field(5),
        qp: field(6) >> 30,
        source_qp: field(7),
        flags: field(8),
        pkey_index: field(9) as u16,
        source_lid: field(10) as u16,
        service_level: field(11) as u8,
        path_bits: field(12) as u8,
        stamp_is_converted: nth % 3 == 0,
        ticks: u64::from(field(13)) << 20,
        wallclock_ns: u64::from(field(14)) << 30,
    }
}

/// Writes it as the kernel would, if the doorbell record leaves room.
fn complete(ring: &Ring, nth: u32) -> bool {
    if nth.wrapping_sub(ring.get(CONSUMER)) % ring.slots == ring.slots - 1 {
        return false;
    }
    let it = numbered(nth);
    let owner = CQE_OWNER * u8::from(nth / ring.slots % 2 == 0);
    let cqe = Cqe {
        id: it.id,
        status: it.status,
        opcode: it.opcode,
        vendor_error: it.vendor_error,
        length: it.length,
        extra: it.extra,
        qp: it.qp,
        source_qp: it.source_qp,
        flags: it.flags,
        pkey_index: it.pkey_index,
        source_lid: it.source_lid,
        service_level: it.service_level,
        path_bits: it.path_bits,
        port: 1,
        marks: owner | (CQE_STAMP_CONVERTED * u8::from(it.stamp_is_converted)),
    };
    let stamps = Stamps {
        ticks: it.ticks,
        wallclock_ns: it.wallclock_ns,
    };
    let bytes = [cqe.as_bytes(), stamps.as_bytes()].concat();
    let others = (0..bytes.len())
        .step_by(4)
        .filter(|&at| at != CQE_LAST_WORD);
    for at in others.chain([CQE_LAST_WORD]) {
        let word = u32::from_ne_bytes(bytes[at..at + 4].try_into().unwrap());
        ring.set(ring.slot(nth) + at, word);
    }
    true
}

#[test]
fn each_completion_is_seen_once_over_many_laps() {
    for seed in 0..50 {
        let mut random = fastrand::Rng::with_seed(seed);
        let ring = Ring::new(2 << random.u32(..4), 64);
        let mut queue = CompletionQueue::new(ring.memory()).unwrap();
        let (mut made, mut taken) = (0, 0);
        while taken < 200 {
            if random.bool() {
                made += u32::from(complete(&ring, made));
            } else {
                let expected = (taken < made).then(|| numbered(taken));
                assert_eq!(queue.poll(), expected, "seed {seed}");
                taken += u32::from(expected.is_some());
                assert_eq!(ring.get(CONSUMER), taken);
            }
        }
    }
}

#[test]
fn discarding_a_qps_completions_keeps_the_others_in_order() {
    for seed in 0..50 {
        let mut random = fastrand::Rng::with_seed(seed);
        let ring = Ring::new(2 << random.u32(..4), 64);
        let mut queue = CompletionQueue::new(ring.memory()).unwrap();
        let (mut made, mut waiting) = (0, VecDeque::new());
        while made < 200 {
            match random.u32(..8) {
                0 => {
                    let qp = numbered(random.u32(..)).qp;
                    queue.discard(qp);
                    waiting.retain(|it: &Completion| it.qp != qp);
                }
                1 | 2 => assert_eq!(queue.poll(), waiting.pop_front(), "seed {seed}"),
                _ if complete(&ring, made) => {
                    waiting.push_back(numbered(made));
                    made += 1;
                }
                _ => assert_eq!(waiting.len() as u32, ring.slots - 1, "seed {seed}"),
            }
        }
    }
}

#[test]
fn the_count_may_wrap() {
    let ring = Ring::new(4, 64);
    let start = 0u32.wrapping_sub(8);
    ring.set(CONSUMER, start);
    let mut queue = CompletionQueue::new(ring.memory()).unwrap();
    for nth in (0..20).map(|step| start.wrapping_add(step)) {
        assert_eq!(queue.poll(), None);
        assert!(complete(&ring, nth));
        assert_eq!(queue.poll(), Some(numbered(nth)));
    }
}

#[test]
fn two_pollers_can_take_turns() {
    let ring = Ring::new(4, 64);
    let mut queues = [(); 2].map(|()| CompletionQueue::new(ring.memory()).unwrap());
    for nth in 0..20 {
        assert!(complete(&ring, nth));
        let queue = &mut queues[nth as usize % 2];
        queue.resume();
        assert_eq!([queue.poll(), queue.poll()], [Some(numbered(nth)), None]);
    }
}

#[test]
fn a_completion_is_whole_when_another_thread_makes_it() {
    const COUNT: u32 = 20_000;
    let ring = Ring::new(512, 64);
    let mut queue = CompletionQueue::new(ring.memory()).unwrap();
    std::thread::scope(|scope| {
        let poller = scope.spawn(move || {
            let mut taken = 0;
            while taken < COUNT {
                match queue.poll() {
                    Some(completion) => {
                        assert_eq!(completion, numbered(taken));
                        taken += 1;
                    }
                    None => std::thread::yield_now(),
                }
            }
        });
        for nth in 0..COUNT {
            while !complete(&ring, nth) && !poller.is_finished() {
                std::thread::yield_now();
            }
        }
    });
}
