// SPDX-License-Identifier: GPL-2.0

//! `ib_qp_attr` and its mask, as optional values.

use super::{Driver, Path, PORT};
use crate::bindings::{self, ib_qp_attr};
use kernel::prelude::*;

/// Declares the attributes that are plain numbers, each with its C field and mask bit.
macro_rules! attributes {
    ($($name:ident: $type:ty = $field:ident, $bit:ident;)*) => {
        /// Attributes to set, or those to report, in the verbs API's numbers.
        #[derive(Clone, Copy, Default)]
        #[allow(missing_docs)]
        pub struct QpAttributes {
            $(pub $name: Option<$type>,)*
            /// In bytes.
            pub path_mtu: Option<u32>,
            pub path: Option<Path>,
            /// Only ever reported.
            pub draining: bool,
        }

        impl QpAttributes {
            fn numbers(attr: &ib_qp_attr, mask: u32) -> Self {
                Self {
                    $($name: (mask & bindings::$bit != 0).then_some(attr.$field as $type),)*
                    ..Self::default()
                }
            }

            #[allow(clippy::as_underscore)]
            fn write_numbers(&self, attr: &mut ib_qp_attr) {
                $(attr.$field = self.$name.unwrap_or(0) as _;)*
            }
        }
    };
}

attributes! {
    state: u32 = qp_state, IB_QP_STATE;
    notify_drained: u8 = en_sqd_async_notify, IB_QP_EN_SQD_ASYNC_NOTIFY;
    access: u32 = qp_access_flags, IB_QP_ACCESS_FLAGS;
    qkey: u32 = qkey, IB_QP_QKEY;
    peer: u32 = dest_qp_num, IB_QP_DEST_QPN;
    receive_psn: u32 = rq_psn, IB_QP_RQ_PSN;
    send_psn: u32 = sq_psn, IB_QP_SQ_PSN;
    timeout: u8 = timeout, IB_QP_TIMEOUT;
    retry_count: u8 = retry_cnt, IB_QP_RETRY_CNT;
    rnr_retry: u8 = rnr_retry, IB_QP_RNR_RETRY;
    min_rnr_timer: u8 = min_rnr_timer, IB_QP_MIN_RNR_TIMER;
    max_rd_atomic: u8 = max_rd_atomic, IB_QP_MAX_QP_RD_ATOMIC;
    max_dest_rd_atomic: u8 = max_dest_rd_atomic, IB_QP_MAX_DEST_RD_ATOMIC;
}

impl QpAttributes {
    pub(super) fn write(&self, attr: &mut ib_qp_attr) {
        self.write_numbers(attr);
        attr.cur_qp_state = attr.qp_state;
        attr.sq_draining = self.draining.into();
        attr.port_num = PORT;
        attr.path_mtu = self
            .path_mtu
            .map_or(0, |bytes| bytes.trailing_zeros().saturating_sub(7));
        if let Some(path) = self.path {
            attr.ah_attr = path.to_raw();
        }
    }
}

/// A request to modify a QP.
pub struct QpChange {
    /// The attributes that it sets.
    pub attributes: QpAttributes,
    assumed_state: Option<u32>,
    qp_type: bindings::ib_qp_type,
    mask: u32,
}

impl QpChange {
    /// # Safety
    ///
    /// The arguments must be those of `modify_qp` for a QP of `D`.
    pub(super) unsafe fn new<D: Driver>(
        qp: *mut bindings::ib_qp,
        attr: &ib_qp_attr,
        mask: u32,
    ) -> Result<Self> {
        use bindings::*;
        let has = |bit| mask & bit != 0;
        if has(!IB_QP_ATTR_STANDARD_BITS | IB_QP_ALT_PATH)
            || (has(IB_QP_PATH_MIG_STATE) && attr.path_mig_state != IB_MIG_MIGRATED)
        {
            return Err(EOPNOTSUPP);
        }
        if (has(IB_QP_PORT) && attr.port_num != PORT)
            || (has(IB_QP_PKEY_INDEX) && attr.pkey_index != 0)
            || (has(IB_QP_PATH_MTU) && !(IB_MTU_256..=IB_MTU_4096).contains(&attr.path_mtu))
        {
            return Err(EINVAL);
        }

        let mut attributes = QpAttributes::numbers(attr, mask);
        attributes.path_mtu = has(IB_QP_PATH_MTU).then(|| 128 << attr.path_mtu);
        // SAFETY: The QP is valid.
        let (device, qp_type) = unsafe { ((*qp).device, (*qp).qp_type) };
        if has(IB_QP_AV) {
            // SAFETY: ib_core checks the address vector, and fills in its GID, when it is in the mask.
            attributes.path = Some(unsafe { Path::resolve::<D>(device, &attr.ah_attr) }?);
        }
        Ok(Self {
            attributes,
            assumed_state: has(IB_QP_CUR_STATE).then_some(attr.cur_qp_state),
            qp_type,
            mask,
        })
    }

    /// Whether the specification allows it, with just these attributes, for a QP in `state`.
    pub fn is_legal_in(&self, state: u32) -> bool {
        let next = self.attributes.state.unwrap_or(state);
        state.max(next) <= bindings::IB_QPS_ERR
            && self.qp_type < bindings::IB_QPT_MAX
            && self.assumed_state.is_none_or(|assumed| assumed == state)
            // SAFETY: The states and the type, which index a table, are in range.
            && unsafe { bindings::ib_modify_qp_is_ok(state, next, self.qp_type, self.mask) }
    }
}
