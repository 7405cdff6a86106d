// SPDX-License-Identifier: GPL-2.0

//! Address handles. A UD request names one by number.

use crate::abi::CreateAhResponse;
use crate::context::{no_request, respond, User};
use crate::limits::{KERNEL_AHS, MAX_AHS};
use crate::pd::{Domain, Pd};
use kernel::prelude::*;
use kernel::sync::Arc;
use kext::sync::{Sleep, Table};
use softrdma::Path;

/// The part of an address handle that a QP reads.
pub(crate) struct Destination {
    pub(crate) number: u32,
    pub(crate) domain: Domain,
    pub(crate) path: Path,
}

pub(crate) struct Ah {
    pub(crate) destination: Arc<Destination>,
    table: Arc<Table<Destination>>,
}

impl Ah {
    pub(crate) fn new(
        table: &Arc<Table<Destination>>,
        pd: &Pd,
        path: Path,
        sleep: Sleep,
        user: Option<&User<'_>>,
    ) -> Result<Self> {
        no_request(user)?;
        let last = if user.is_some() {
            MAX_AHS
        } else {
            MAX_AHS + KERNEL_AHS
        };
        // To the provider, zero means a kernel too old to number them.
        let destination = table.insert(1..=last, sleep, |number| {
            if let Some(user) = user {
                respond::<u32>(
                    user,
                    &CreateAhResponse {
                        number,
                        reserved: 0,
                    },
                )?;
            }
            let destination = Destination {
                number,
                domain: pd.domain,
                path,
            };
            Ok(Arc::new(destination, sleep.flags())?)
        })?;
        Ok(Self {
            destination,
            table: table.clone(),
        })
    }
}

impl Drop for Ah {
    fn drop(&mut self) {
        self.table.remove(self.destination.number);
    }
}
