// SPDX-License-Identifier: GPL-2.0

//! The UDP source port, which is what spreads flows over paths and receive queues.

use crate::units::Qpn;

const FIRST_DYNAMIC_PORT: u16 = 0xc000;

/// The source port for a flow label, as `rdma_get_udp_sport` in the kernel's `ib_verbs.h` has it. A
/// label of zero stands for one that is made from the two QP numbers, the same at both ends.
///
/// # Examples
///
/// ```
/// use roce::{wire::source_port, Qpn};
///
/// let (a, b) = (Qpn::new(17), Qpn::new(18));
/// assert_eq!([0x11111, 0x22222].map(|label| source_port(label, a, b)), [53525, 57898]);
/// assert_eq!(source_port(0, a, b), source_port(0, b, a));
/// ```
#[inline]
pub fn source_port(flow_label: u32, local: Qpn, remote: Qpn) -> u16 {
    let label = match flow_label {
        0 => {
            let product = u64::from(local.get()).wrapping_mul(remote.get().into());
            let folded = product ^ (product >> 20);
            (folded ^ (folded >> 40)) as u32
        }
        label => label,
    } & 0xf_ffff;
    FIRST_DYNAMIC_PORT | (label ^ (label >> 14)) as u16
}
