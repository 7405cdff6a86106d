// SPDX-License-Identifier: GPL-2.0

//! Says what is wrong with a change of a QP's state. `ib_modify_qp_is_ok` only says that something is.

use crate::types::{QpState, QpType};
use kernel::fmt;
use kext::bindings::*;

/// The bits of `enum ib_qp_attr_mask`, from the lowest.
const BITS: [&str; 21] = [
    "STATE",
    "CUR_STATE",
    "EN_SQD_ASYNC_NOTIFY",
    "ACCESS_FLAGS",
    "PKEY_INDEX",
    "PORT",
    "QKEY",
    "AV",
    "PATH_MTU",
    "TIMEOUT",
    "RETRY_CNT",
    "RNR_RETRY",
    "RQ_PSN",
    "MAX_QP_RD_ATOMIC",
    "ALT_PATH",
    "MIN_RNR_TIMER",
    "SQ_PSN",
    "MAX_DEST_RD_ATOMIC",
    "PATH_MIG_STATE",
    "CAP",
    "DEST_QPN",
];

/// A change that a QP in the state `from` is asked to make. It displays as what is wrong with it.
#[derive(Clone, Copy)]
pub struct Transition {
    pub(super) qp_type: QpType,
    pub(super) from: QpState,
    pub(super) to: QpState,
    pub(super) assumed: Option<QpState>,
    pub(super) mask: u32,
}

impl Transition {
    fn accepts(&self, mask: u32) -> bool {
        self.from.max(self.to) <= QpState::ERR
            && self.qp_type.0 < IB_QPT_MAX
            // SAFETY: The states and the type, which index a table, are in range.
            && unsafe { ib_modify_qp_is_ok(self.from.0, self.to.0, self.qp_type.0, mask) }
    }

    /// Whether it is allowed, with just these attributes.
    pub fn is_legal(&self) -> bool {
        self.assumed.is_none_or(|assumed| assumed == self.from) && self.accepts(self.mask)
    }

    /// The attributes that ibv_modify_qp(3) lists for it.
    fn required(&self) -> u32 {
        let connected = IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN;
        let reliable = IB_QP_TIMEOUT | IB_QP_RETRY_CNT | IB_QP_RNR_RETRY | IB_QP_MAX_QP_RD_ATOMIC;
        match (self.from, self.to, self.qp_type) {
            (QpState::RESET, QpState::INIT, QpType::GSI) => IB_QP_PKEY_INDEX | IB_QP_QKEY,
            (QpState::RESET, QpState::INIT, QpType::UD) => {
                IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_QKEY
            }
            (QpState::RESET, QpState::INIT, _) => {
                IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_ACCESS_FLAGS
            }
            (QpState::INIT, QpState::RTR, QpType::RC | QpType::XRC_TGT) => {
                connected | IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER
            }
            (QpState::INIT, QpState::RTR, QpType::UC | QpType::XRC_INI) => connected,
            (QpState::RTR, QpState::RTS, QpType::RC | QpType::XRC_INI) => IB_QP_SQ_PSN | reliable,
            (QpState::RTR, QpState::RTS, QpType::XRC_TGT) => IB_QP_SQ_PSN | IB_QP_TIMEOUT,
            (QpState::RTR, QpState::RTS, _) => IB_QP_SQ_PSN,
            _ => 0,
        }
    }
}

impl fmt::Display for Transition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (from, to, required) = (self.from.name(), self.to.name(), self.required());
        if let Some(assumed) = self.assumed.filter(|assumed| *assumed != self.from) {
            return write!(
                f,
                "cur_qp_state is {}, but the QP is in {from}",
                assumed.name()
            );
        }
        if !self.accepts(required) {
            return write!(f, "a QP cannot go from {from} to {to}");
        }
        write!(f, "from {from} to {to}, attr_mask")?;
        let mut separator = "";
        for (bit, name) in (0..u32::BITS).map(|place| 1 << place).zip(BITS) {
            let fault = match self.mask & bit {
                0 if required & bit != 0 => "lacks",
                1.. if !self.accepts(required | bit) => "may not have",
                _ => continue,
            };
            write!(f, "{separator} {fault} IBV_QP_{name}")?;
            separator = ",";
        }
        Ok(())
    }
}
