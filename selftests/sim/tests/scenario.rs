// SPDX-License-Identifier: GPL-2.0

//! What the scenarios share. In each of them A sends the requests.

use roce::wire::{Kind, Syndrome, Transport};
use sim::work::Work;
use sim::{Pair, A, B};

pub fn rc() -> Pair {
    Pair::new(Transport::Rc)
}

/// Posts `work` and waits for all that comes of it.
pub fn perform(pair: &mut Pair, work: impl IntoIterator<Item = Work>) {
    pair[A].post(work);
    pair.settle();
}

pub fn post_receives(pair: &mut Pair, count: usize, size: u32) {
    (0..count).for_each(|_| pair[B].host.post_receive(size));
}

/// The PSN of each packet that A has sent.
pub fn request_psns(pair: &Pair) -> Vec<u32> {
    let requests = pair.network.sent_by(A);
    requests.map(|seen| seen.header.psn.get()).collect()
}

/// Each ACK and NAK that B has sent.
pub fn acks(pair: &Pair) -> Vec<(u32, Syndrome)> {
    (pair.network.sent_by(B).map(|seen| seen.header))
        .filter(|header| header.kind == Kind::Ack)
        .map(|header| (header.psn.get(), header.aeth.syndrome))
        .collect()
}

/// The first packet that `side` sends when `work` is done on some other connection.
pub fn first_packet(side: usize, work: Work) -> Vec<u8> {
    let mut pair = rc();
    perform(&mut pair, [work]);
    let first = pair.network.sent_by(side).next();
    first.unwrap().bytes.clone()
}
