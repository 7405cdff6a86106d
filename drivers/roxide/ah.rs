// SPDX-License-Identifier: GPL-2.0

//! Address handles. A UD request names one by number.

use crate::abi::CreateAhResponse;
use crate::device::{Device, Domain, Pd};
use crate::limits::{KERNEL_AHS, MAX_AHS};
use kernel::prelude::*;
use kernel::sync::Arc;
use rdma::sync::Sleep;
use rdma::verbs::{self, Path, User};

pub(crate) struct Destination {
    pub(crate) number: u32,
    pub(crate) domain: Domain,
    pub(crate) path: Path,
}

pub(crate) struct Ah {
    device: Arc<Device>,
    destination: Arc<Destination>,
}

impl verbs::Ah<Device> for Ah {
    fn new(pd: &Pd, path: Path, sleep: Sleep, user: Option<User<'_, Device>>) -> Result<Self> {
        let device = pd.device().clone();
        // To the provider, zero means a kernel too old to number them.
        let numbers = 1..=if user.is_some() {
            MAX_AHS
        } else {
            MAX_AHS + KERNEL_AHS
        };
        let destination = device.destinations.insert(numbers, sleep, |number| {
            if let Some(user) = user {
                user.data.respond(&CreateAhResponse {
                    number,
                    reserved: 0,
                })?;
            }
            let domain = pd.domain;
            Ok(Arc::new(
                Destination {
                    number,
                    domain,
                    path,
                },
                sleep.flags(),
            )?)
        })?;
        Ok(Self {
            device,
            destination,
        })
    }

    fn path(&self) -> Path {
        self.destination.path
    }

    fn number(&self) -> u32 {
        self.destination.number
    }
}

impl Drop for Ah {
    fn drop(&mut self) {
        self.device.destinations.remove(self.destination.number);
    }
}
