// SPDX-License-Identifier: GPL-2.0

//! The simulator's [`Memory`], which checks each access that the engine makes.

use crate::machine::Machine;
use crate::memory::{Effect, Region, MEMORY};
use roce::wire::{Atomic, Reth};
use roce::{Access, Data, Fault, Key, Memory, Operation, Status};
use std::borrow::Cow;
use std::ops::Range;

impl Machine {
    pub(crate) fn touch(&mut self, denied: bool) -> Result<(), Fault> {
        let pager = &mut self.pager;
        if denied {
            return Err(Fault::Denied);
        }
        if pager.fetching.is_some() || (pager.grace == 0 && self.rng.f32() < pager.absence) {
            pager.wanted = true;
            return Err(Fault::Absent);
        }
        pager.grace = pager.grace.saturating_sub(1);
        Ok(())
    }

    fn bytes<'a>(&mut self, data: Data<'a>) -> Cow<'a, [u8]> {
        let bytes: Cow<[u8]> = match data {
            Data::Bytes(bytes) => bytes.into(),
            Data::Spaced(payloads) => Vec::from_iter(payloads).concat().into(),
            Data::Lent(_) => self
                .loopback_payload
                .take()
                .expect("there is no loopback run")
                .into(),
        };
        assert_eq!(bytes.len(), data.length() as usize);
        bytes
    }

    pub(crate) fn access(&mut self, range: Reth, wanted: Access) -> Result<Range<usize>, Fault> {
        let end = range.address.saturating_add(range.length.into());
        let srq = self.srq();
        let is_in_pd = |r: &&Region| {
            r.srq.is_none_or(|own| Some(own) == srq) && srq.is_some() == self.xrc.is_some()
        };
        let open = (self.regions.iter().filter(is_in_pd))
            .any(|r| r.key == range.key && r.rights.allows(wanted));
        self.touch(!open || (range.length != 0 && end > MEMORY.into()))?;
        Ok(range.address as usize..end as usize)
    }
}

fn remote(key: Key, address: u64, length: usize) -> Reth {
    Reth {
        address,
        key,
        length: length as u32,
    }
}

impl Memory for Machine {
    fn check_remote(&mut self, range: Reth, wanted: Access) -> Result<(), Fault> {
        self.access(range, wanted).map(drop)
    }

    fn write_remote(&mut self, key: Key, address: u64, data: Data<'_>) -> Result<(), Fault> {
        let data = &*self.bytes(data);
        let range = self.access(remote(key, address, data.len()), Access::REMOTE_WRITE)?;
        self.memory[range].copy_from_slice(data);
        if self.records_effects {
            self.effects.extend(Effect::stores(address, data));
        }
        Ok(())
    }

    fn store_remote(&mut self, key: Key, address: u64, data: [u8; 8]) -> Result<(), Fault> {
        assert_eq!(address % 8, 0, "a misaligned ATOMIC WRITE got through");
        self.write_remote(key, address, Data::Bytes(&data))
    }

    fn atomic_remote(&mut self, key: Key, address: u64, atomic: Atomic) -> Result<u64, Fault> {
        assert_eq!(address % 8, 0, "a misaligned atomic got through");
        let range = self.access(remote(key, address, 8), Access::REMOTE_ATOMIC)?;
        let word = &mut self.memory[range];
        let original = u64::from_ne_bytes(word.try_into().unwrap());
        let new = match atomic {
            Atomic::FetchAdd(add) => original.wrapping_add(add),
            Atomic::CompareSwap { compare, swap } if compare == original => swap,
            Atomic::CompareSwap { .. } => original,
        };
        word.copy_from_slice(&new.to_ne_bytes());
        let address = address as u32;
        self.effects.push(Effect::Atomic { address });
        Ok(original)
    }

    fn invalidate_remote(&mut self, key: Key) -> Result<(), Fault> {
        let index = self.regions.iter().position(|region| region.key == key);
        self.regions.remove(index.ok_or(Fault::Denied)?);
        self.effects.push(Effect::Invalidated(key));
        Ok(())
    }

    fn write_receive(&mut self, offset: u32, data: Data<'_>) -> Result<(), Fault> {
        let data = &*self.bytes(data);
        let held = self.held.as_ref().expect("no receive is held");
        assert_eq!(held.srq, self.srq(), "a receive is filled for another SRQ");
        self.touch(held.denied)?;
        let (held, offset) = (self.held.as_mut().unwrap(), offset as usize);
        assert!(offset <= held.filled, "a receive has a hole");
        held.buffer[offset..][..data.len()].copy_from_slice(data);
        held.filled = offset + data.len();
        Ok(())
    }

    fn write_response(&mut self, offset: u32, data: Data<'_>) -> Result<(), Fault> {
        let data = &*self.bytes(data);
        self.touch(self.requests[0].denied)?;
        let work = &mut self.requests[0];
        assert!(matches!(
            work.request.operation,
            Operation::Read { .. } | Operation::Atomic { .. }
        ));
        assert_eq!(offset as usize, self.answered, "a response is out of place");
        work.buffer[self.answered..][..data.len()].copy_from_slice(data);
        self.answered += data.len();
        Ok(())
    }

    fn execute_local(&mut self, index: u32) -> Result<(), Status> {
        let work = &self.requests[index as usize];
        assert_eq!(work.request.operation, Operation::Local);
        assert!(!work.request.fence || index == 0, "a fence was jumped");
        self.executed.push(self.done.len() + index as usize);
        if work.denied {
            return Err(Status::WindowBind);
        }
        Ok(())
    }
}
