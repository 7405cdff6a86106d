// SPDX-License-Identifier: GPL-2.0

//! The names and traits of release 0.1.0, over those that replaced them. Nothing else in the crate
//! uses this module.

#![allow(deprecated)]

use crate::host::{self, GsoBatch, GsoLimits, Memory, Observer, Pushed, Queues, TxError};
use crate::transport::{Qp, Reply};
use crate::units::Instant;
use crate::wire::{Header, Kind, Middles, Outgoing, PacketRun, Reth, Source, StridedPayload};
use crate::wqe::Request;
use core::ops::{Deref, DerefMut};

// The enums are re-exported and not aliased, because `use Alias::*` cannot import variants. The
// compiler does not yet warn of a deprecated re-export.

/// The former name of [`Stat`](crate::Stat).
#[deprecated(note = "use `Stat`")]
pub use crate::host::Stat as Incident;

/// The former name of [`TxError`].
#[deprecated(note = "use `TxError`")]
pub use crate::host::TxError as Unsent;

/// The former name of [`ImmOrInv`](crate::wire::ImmOrInv).
#[deprecated(note = "use `ImmOrInv`")]
pub use crate::wire::ImmOrInv as Trailer;

/// The former name of [`Reth`].
#[deprecated(note = "use `Reth`")]
pub type Remote = Reth;

/// The former name of [`StridedPayload`].
#[deprecated(note = "use `StridedPayload`")]
pub type Spaced<'a> = StridedPayload<'a>;

/// All that a QP needs, with the former [`Wire`]. Such a type is also a [`host::Host`].
#[deprecated(note = "use `host::Host`")]
pub trait Host: Queues + Memory + Wire + Observer {}

impl<T: Queues + Memory + Wire + Observer> Host for T {}

/// The network, for a host that applies the size rules itself. Such a type that also has
/// [`Queues`] is a [`host::Wire`].
#[deprecated(note = "use `host::Wire`")]
pub trait Wire {
    /// Sends one or more packets from the front of `train`, and returns how many. A packet that
    /// waiting would not help, such as one with no route, counts as sent and lost.
    ///
    /// The train's [followers](Train::followers) may go with it, or else what [`Train::join`]
    /// allows of the `sequel`, which is the next message. Those count too.
    fn transmit(&mut self, train: &Train, sequel: Option<&Train>) -> Result<u32, TxError>;

    /// How many followers could go with `train`, which is one packet.
    fn room_behind(&self, _train: &Train) -> u32 {
        0
    }
}

/// Whether the runs after `first` are given to [`Wire::transmit`] as followers, and not as a sequel.
fn has_followers(first: &PacketRun) -> bool {
    let is_one_packet = first.skipped == 0 && first.packets_before_last() == 0;
    // `Train::pass_to` cannot find the SRQ of a follower.
    is_one_packet && !first.header.kind.is_response() && first.xrc.is_none()
}

/// Collects in a batch what one call of [`Wire::transmit`] can be offered.
impl<T: Wire + Queues> host::Wire for T {
    fn push(&mut self, batch: &mut GsoBatch, run: &PacketRun) -> Result<Pushed, TxError> {
        let is_read = |run: &PacketRun| run.header.kind == Kind::Read;
        let packets = match batch.first() {
            None => run.count,
            Some(first) if has_followers(first) => {
                let follows = !batch.is_closed()
                    && has_followers(run)
                    && is_read(run) == is_read(first)
                    && run.wire_bytes() <= batch.segment()
                    && batch.runs() <= self.room_behind(&Train::alone(first));
                follows.into()
            }
            Some(_) if batch.runs() == 1 => run.packets_before_last(),
            Some(_) => 0,
        };
        let count = packets.max(1);
        batch.append(run, packets, PacketRun { count, ..*run }.wire_bytes());
        Ok(Pushed::Batched)
    }

    fn flush(&mut self, batch: &GsoBatch) -> Result<u32, TxError> {
        let Some(first) = batch.first() else {
            return Ok(0);
        };
        let (mut train, mut sequel) = (Train::alone(first), None);
        if has_followers(first) {
            train.followers = batch.runs().saturating_sub(1);
            train.bytes = batch.bytes();
        } else if batch.runs() > 1 {
            batch.try_for_each_run(self, |_, run| {
                sequel = Some(Train::alone(run));
                Ok::<(), TxError>(())
            })?;
        }
        self.transmit(&train, sequel.as_ref())
    }
}

/// The front of a train, cut as UDP segmentation offload needs: every packet is `segment` bytes
/// long but the last, which may be shorter.
#[deprecated(note = "use `host::GsoBatch`")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Burst {
    /// The number of packets.
    pub packets: u32,
    /// The length of the first, from BTH to ICRC.
    pub segment: usize,
    /// The length of them all.
    pub bytes: usize,
    /// How much of that is payload.
    pub payload: u32,
}

/// A [`PacketRun`], and the requests of one packet each that may be sent with it.
#[deprecated(note = "use `PacketRun` and `host::GsoBatch`")]
#[derive(Clone, Copy, Debug)]
pub struct Train {
    run: PacketRun,
    followers: u32,
    /// The length of its first packet and all its followers.
    bytes: usize,
}

impl Deref for Train {
    type Target = PacketRun;

    fn deref(&self) -> &PacketRun {
        &self.run
    }
}

impl Train {
    #[inline]
    fn alone(run: &PacketRun) -> Self {
        Self {
            run: *run,
            followers: 0,
            bytes: run.wire_len(0),
        }
    }

    /// See [`PacketRun::header`].
    #[inline]
    pub fn header(&self) -> &Header {
        self.run.header()
    }

    /// See [`PacketRun::source`].
    #[inline]
    pub fn source(&self) -> Source {
        self.run.source()
    }

    /// See [`PacketRun::payload`].
    #[inline]
    pub fn payload(&self) -> u32 {
        self.run.payload()
    }

    /// See [`PacketRun::count`].
    #[inline]
    pub fn count(&self) -> u32 {
        self.run.count()
    }

    /// See [`PacketRun::wire_bytes`].
    #[inline]
    pub fn wire_bytes(&self) -> usize {
        self.run.wire_bytes()
    }

    /// See [`PacketRun::middles`].
    #[inline]
    pub fn middles(&self) -> Option<Middles> {
        self.run.middles()
    }

    /// See [`PacketRun::packet`].
    #[inline]
    pub fn packet(&self, index: u32) -> Option<Outgoing> {
        self.run.packet(index)
    }

    /// If it is a request of one packet, this is how many of the requests after it are ready to go,
    /// and are each one packet of the same length. The last may be shorter.
    #[inline]
    pub fn followers(&self) -> u32 {
        self.followers
    }

    /// The index of the request that is its next follower, if it has one.
    #[inline]
    pub fn next_follower(&self) -> Option<u32> {
        (self.followers != 0).then(|| self.run.index.wrapping_add(1))
    }

    /// Makes it the train of its next follower, which is `request`.
    #[inline]
    pub fn pass_to(&mut self, request: &Request) {
        self.bytes = self.bytes.saturating_sub(self.run.wire_len(0));
        self.followers = self.followers.saturating_sub(1);
        self.run.load_next(request, 1);
    }

    /// Returns the longest burst within the limits. It has one packet however low they are.
    #[inline]
    pub fn burst(&self, max_packets: u32, max_bytes: usize) -> Burst {
        let limits = GsoLimits {
            packets: max_packets,
            bytes: max_bytes,
        };
        let mut batch = GsoBatch::default();
        batch.add(&self.run, limits);
        Burst {
            packets: batch.packets(),
            segment: batch.segment(),
            bytes: batch.bytes(),
            payload: batch.first().map_or(0, PacketRun::payload),
        }
    }

    /// Adds to `burst`, which must be the whole of the train before it, as much as the limits allow,
    /// and returns that part. The `payload` of `burst` stays that of the first train.
    #[inline]
    pub fn join(&self, burst: &mut Burst, max_packets: u32, max_bytes: usize) -> Option<Burst> {
        let packets = (max_packets.checked_sub(burst.packets)?).min(self.packets_before_last());
        let bytes = max_bytes.checked_sub(burst.bytes)?;
        let fits = packets != 0 && bytes >= burst.segment;
        let is_even = burst.bytes == burst.segment.wrapping_mul(burst.packets as usize);
        (fits && is_even && self.wire_len(0) == burst.segment).then_some(())?;
        let part = self.burst(packets, bytes);
        burst.packets = burst.packets.wrapping_add(part.packets);
        burst.bytes = burst.bytes.wrapping_add(part.bytes);
        Some(part)
    }

    /// Returns the burst of it and all its followers. The `payload` is that of the first.
    #[inline]
    pub fn convoy(&self) -> Burst {
        Burst {
            packets: self.followers.saturating_add(1),
            segment: self.wire_len(0),
            bytes: self.bytes,
            payload: self.run.remaining,
        }
    }
}

impl<R: DerefMut<Target = [Reply]> + Default> Qp<R> {
    /// The former name of [`Qp::receive_loopback`].
    #[deprecated(note = "use `receive_loopback`")]
    pub fn receive_whole<H: host::Host>(
        &mut self,
        host: &mut H,
        now: Instant,
        train: &Train,
    ) -> bool {
        self.receive_loopback(host, now, train)
    }
}
