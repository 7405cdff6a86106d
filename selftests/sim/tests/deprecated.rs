// SPDX-License-Identifier: GPL-2.0

//! A host that is written against release 0.1.0, with its names and its `Wire`, still works.

#![allow(deprecated)]

use roce::wire::{Atomic, Burst, Packet, Remote, Spaced, Trailer, Train, Transport, GRH_LEN};
use roce::{Access, Data, Event, Fault, Host, Incident, Instant, Key, Memory, Observer, Operation};
use roce::{Qp, Qpn, Queues, Received, Reply, Request, State, Status, Unsent, Wire};

#[derive(Default)]
struct OldHost {
    requests: Vec<Request>,
    statuses: Vec<Status>,
    received: u32,
    bursts: Vec<u32>,
    sent: Vec<Vec<u8>>,
    incidents: Vec<Incident>,
}

impl OldHost {
    fn emit(&mut self, train: &Train, packets: u32) {
        for packet in (0..packets).map(|index| train.packet(index).unwrap()) {
            let payload_and_icrc = vec![0; packet.payload as usize + packet.pad().len() + 4];
            self.sent
                .push([packet.headers(), &payload_and_icrc].concat());
        }
    }
}

impl Wire for OldHost {
    fn room_behind(&self, _: &Train) -> u32 {
        3
    }

    fn transmit(&mut self, train: &Train, sequel: Option<&Train>) -> Result<u32, Unsent> {
        let start = self.sent.len();
        let mut burst: Burst = train.burst(4, usize::MAX);
        self.emit(train, burst.packets);
        if train.followers() != 0 {
            burst = train.convoy();
            let mut follower = *train;
            while let Some(index) = follower.next_follower() {
                follower.pass_to(&self.requests[index as usize]);
                self.emit(&follower, 1);
            }
        } else if let Some(sequel) = sequel.filter(|_| burst.packets == train.count()) {
            let part = sequel.join(&mut burst, 4, usize::MAX);
            self.emit(sequel, part.map_or(0, |part| part.packets));
        }
        assert_eq!(self.sent[start..].concat().len(), burst.bytes);
        self.bursts.push(burst.packets);
        Ok(burst.packets)
    }
}

impl Queues for OldHost {
    fn request(&mut self, index: u32) -> Option<Request> {
        self.requests.get(index as usize).copied()
    }

    fn complete_request(&mut self, status: Status) {
        self.requests.remove(0);
        self.statuses.push(status);
    }

    fn claim_receive(&mut self) -> Option<u32> {
        Some(4096)
    }

    fn complete_receive(&mut self, received: &Received) {
        self.statuses.push(received.status);
    }

    fn holds_receive(&self) -> bool {
        true
    }

    fn shares_receives(&self) -> bool {
        false
    }
}

impl Memory for OldHost {
    fn write_receive(&mut self, _: u32, data: Data<'_>) -> Result<(), Fault> {
        self.received += match data {
            Data::Bytes(bytes) => bytes.len() as u32,
            Data::Spaced(payloads) => Spaced::count(payloads) as u32 * 256,
            Data::Lent(length) => length,
        };
        Ok(())
    }

    fn check_remote(&mut self, _: Remote, _: Access) -> Result<(), Fault> {
        Err(Fault::Denied)
    }

    fn write_remote(&mut self, _: Key, _: u64, _: Data<'_>) -> Result<(), Fault> {
        Err(Fault::Denied)
    }

    fn store_remote(&mut self, _: Key, _: u64, _: [u8; 8]) -> Result<(), Fault> {
        Err(Fault::Denied)
    }

    fn atomic_remote(&mut self, _: Key, _: u64, _: Atomic) -> Result<u64, Fault> {
        Err(Fault::Denied)
    }

    fn invalidate_remote(&mut self, _: Key) -> Result<(), Fault> {
        Err(Fault::Denied)
    }

    fn write_response(&mut self, _: u32, _: Data<'_>) -> Result<(), Fault> {
        Err(Fault::Denied)
    }

    fn execute_local(&mut self, _: u32) -> Result<(), Status> {
        Err(Status::LocalOperation)
    }
}

impl Observer for OldHost {
    fn raise(&mut self, _: Event) {}

    fn note(&mut self, incident: Incident) {
        self.incidents.push(incident);
    }
}

/// Gives the QP `packets`, and runs it. It is generic to show that the old bound is enough.
fn pass<H: Host>(qp: &mut Qp<Vec<Reply>>, host: &mut H, packets: &[Vec<u8>]) {
    for bytes in packets {
        let packet = Packet::parse(bytes).unwrap();
        (qp.receive(host, Instant(0), &packet, || [0; GRH_LEN])).unwrap();
    }
    let _ = qp.run(host, Instant(0), 64);
}

#[test]
fn an_old_host_still_gets_followers_sequels_and_completions() {
    use Incident::*;
    for (lengths, bursts) in [(&[8, 8, 8, 8, 8, 4][..], [4, 2]), (&[768, 768], [4, 2])] {
        let [mut a, mut b] = [1, 2].map(|number| Qp::new(Transport::Rc, Qpn::new(number)));
        a.set_state(State::ReadyToSend);
        b.set_state(State::ReadyToSend);
        let (mut sender, mut receiver) = (OldHost::default(), OldHost::default());
        sender
            .requests
            .extend(lengths.iter().map(|&length| Request {
                operation: Operation::Send(Trailer::None),
                length,
                fence: false,
                solicited: false,
            }));

        pass(&mut a, &mut sender, &[]);
        pass(&mut b, &mut receiver, &sender.sent);
        pass(&mut b, &mut receiver, &sender.sent[..1]);
        pass(&mut a, &mut sender, &receiver.sent);

        assert_eq!(sender.bursts, bursts);
        assert_eq!(sender.statuses, vec![Status::Success; lengths.len()]);
        assert_eq!(receiver.statuses, sender.statuses);
        assert_eq!(receiver.received, lengths.iter().sum());
        assert_eq!(receiver.incidents, [DuplicateRequest]);
    }
}
