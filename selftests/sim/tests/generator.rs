// SPDX-License-Identifier: GPL-2.0

//! Random work and random conditions.

use fastrand::Rng;
use roce::wire::ImmOrInv;
use roce::{Mtu, Psn};
use sim::model::Model;
use sim::work::*;
use sim::{Impairments, Pair, Shared, A, B, MEMORY, US};

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

pub fn one_in(rng: &mut Rng, chances: u32) -> bool {
    rng.u32(..chances) == 0
}

/// First PSNs that wrap early in the connection.
pub fn near_the_wrap(rng: &mut Rng) -> [Psn; 2] {
    [A, B].map(|_| Psn::new(rng.u32(..100).wrapping_neg()))
}

/// Picks the MTU, the impairments and each machine's limits.
pub fn vary(rng: &mut Rng, pair: &mut Pair) -> Mtu {
    use Mtu::*;
    let mtu = pick(rng, &[B256, B256, B256, B512, B1024, B2048, B4096]);
    let is_clean = one_in(rng, 4);
    let mut chance = || {
        pick(
            rng,
            if is_clean {
                &[0.0]
            } else {
                &[0.0, 0.01, 0.05, 0.2]
            },
        )
    };
    pair.network.impairments = Impairments {
        loss: chance(),
        duplication: chance(),
        reordering: chance(),
        corruption: chance(),
    };
    let loopback = pick(rng, &[0.0, 0.0, 0.0, 0.7, 1.0]);
    pair.network.latency = rng.u64(US..50 * US);
    for side in [A, B] {
        let end = &mut pair[side];
        end.qp.attributes_mut().mtu = mtu;
        end.budget = pick(rng, &[1, 2, 7, 64, 1024]);
        end.rx_budget = pick(rng, &[1, 3, 64, usize::MAX]);
        end.max_merged = pick(rng, &[1, 2, 64, 64]);
        end.host.depth = pick(rng, &[1, 3, 256, 256]);
        end.host.nic.limits.packets = pick(rng, &[0, 1, 2, 5, 64, 64]);
        end.host.nic.limits.bytes = pick(rng, &[0, 1000, 9000, 65_000, 65_000]);
        end.host.nic.low_memory = pick(rng, &[0.0, 0.0, 0.2]);
        end.host.nic.deferral = pick(rng, &[0.0, 0.0, 0.1]);
        end.host.nic.loopback = loopback;
        end.host.nic.busy = pick(rng, &[0.0, 0.0, 0.02, 0.2]);
        end.host.kept_limit = pick(rng, &[0, 1, 5, 4096, 4096]);
        end.host.shared = (!one_in(rng, 3)).then(Shared::default);
        end.host.pager.absence = pick(rng, &[0.0, 0.0, 0.02, 0.1]);
    }
    mtu
}

/// Mostly within a few bytes of a packet boundary, and now and then longer than the window.
pub fn length(rng: &mut Rng, mtu: Mtu) -> u32 {
    match rng.u32(..60) {
        0 => rng.u32(64 << 10..MEMORY - 1024),
        1..15 => rng.u32(..8 * mtu.bytes()),
        _ => (mtu.bytes_in(rng.u32(..4)) + rng.u32(..7)).saturating_sub(3),
    }
}

pub fn immediate(rng: &mut Rng) -> ImmOrInv {
    let data = rng.u32(..).to_be_bytes();
    pick(rng, &[ImmOrInv::None, ImmOrInv::Immediate(data)])
}

/// Gives `work` data of its own, and random flags.
pub fn randomise(rng: &mut Rng, mut work: Work) -> Work {
    rng.fill(&mut work.buffer);
    work.request.fence = one_in(rng, 8);
    work.request.solicited = rng.bool();
    work
}

/// Any valid RC request to follow those in `model`. Addresses are close, so that order shows.
pub fn reliable_work(rng: &mut Rng, mtu: Mtu, model: &Model) -> Work {
    let (address, length) = (rng.u64(..1024), length(rng, mtu));
    let word = 8 * rng.u64(..4);
    let work = match rng.u32(..14) {
        0..3 => send(length).with(immediate(rng)),
        3..6 => write(address, length).with(immediate(rng)),
        6..9 => read(address, length),
        9 => fetch_add(word, rng.u64(..)),
        10 => compare_swap(word, model.word(word) ^ rng.u64(..2), rng.u64(..)),
        11 => atomic_write(word),
        12 => flush(address, length),
        _ => local(),
    };
    randomise(rng, work)
}

/// Small SENDs, WRITEs or READs of one size, as in a test of message rate, with an odd one now
/// and then. Some runs are longer than the window.
pub fn run_of_small_messages(rng: &mut Rng, mtu: Mtu) -> Vec<Work> {
    let kind = |rng: &mut Rng| {
        let length = pick(rng, &[0, 1, 2, 8, 61, 64, 64, mtu.bytes()]);
        let work = match rng.u32(..5) {
            0 => return read(rng.u64(..1024), length + pick(rng, &[0, mtu.bytes()])),
            1 | 2 => send(length),
            _ => write(rng.u64(..1024), length),
        };
        work.with(immediate(rng))
    };
    let usual = kind(rng);
    let count = pick(rng, &[2, 3, 5, 17, 70, 300]);
    let message = |_| {
        if one_in(rng, 16) {
            let odd = kind(rng);
            return randomise(rng, odd);
        }
        let mut work = usual.clone();
        rng.fill(&mut work.buffer);
        work.request.solicited = rng.bool();
        work
    };
    (0..count).map(message).collect()
}
