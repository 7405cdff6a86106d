// SPDX-License-Identifier: GPL-2.0

//! `struct ib_qp_attr` and its mask, as optional values.

use super::address::{AddressVector, AhAttr};
use super::device::{mtu_code, Protocol};
use super::transition::Transition;
use crate::types::{Access, QpState, QpType, PORT};
use kernel::fmt::Arguments;
use kernel::prelude::*;
use kext::bindings::{self, ib_device, ib_qp_attr};
use kext::compat::EOPNOTSUPP;

/// Declares the attributes that are plain numbers, each with its C field and mask bit.
macro_rules! attributes {
    ($($name:ident: $type:ty = $field:ident, $bit:ident;)*) => {
        /// The attributes to set, or those to report, in the encodings of the verbs API.
        #[derive(Clone, Copy, Default)]
        #[allow(missing_docs)]
        pub struct QpAttributes {
            pub state: Option<QpState>,
            pub access: Option<Access>,
            $(pub $name: Option<$type>,)*
            /// In bytes.
            pub path_mtu: Option<u32>,
            /// This is only reported. A change has an [`AddressVector`].
            pub path: Option<AhAttr>,
            /// This is only reported.
            pub draining: bool,
        }

        impl QpAttributes {
            fn numbers(attr: &ib_qp_attr, mask: u32) -> Self {
                Self {
                    $($name: (mask & bindings::$bit != 0).then_some(attr.$field),)*
                    ..Self::default()
                }
            }

            fn write_numbers(&self, attr: &mut ib_qp_attr) {
                $(attr.$field = self.$name.unwrap_or(0);)*
            }
        }
    };
}

attributes! {
    notify_drained: u8 = en_sqd_async_notify, IB_QP_EN_SQD_ASYNC_NOTIFY;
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
    pub(crate) fn to_raw(self, protocol: Protocol) -> ib_qp_attr {
        let state = self.state.unwrap_or_default().0;
        let mut attr = ib_qp_attr {
            qp_state: state,
            cur_qp_state: state,
            qp_access_flags: self.access.unwrap_or_default().0 as c_int,
            sq_draining: self.draining.into(),
            port_num: PORT,
            path_mtu: self.path_mtu.map_or(0, mtu_code),
            ..Default::default()
        };
        self.write_numbers(&mut attr);
        if let Some(path) = self.path {
            attr.ah_attr = path.to_raw(protocol.ah_type());
        }
        attr
    }
}

/// A request to modify a QP.
pub struct QpChange<'a> {
    /// The attributes that it sets.
    pub attributes: QpAttributes,
    /// The path that it sets.
    pub address_vector: Option<AddressVector<'a>>,
    assumed_state: Option<QpState>,
    qp_type: QpType,
    mask: u32,
}

impl<'a> QpChange<'a> {
    /// Refuses alternate paths, and any port or P_Key but the one that there is, and says why to
    /// `explain`.
    ///
    /// # Safety
    ///
    /// ib_core must have passed `attr` and `mask` to a `modify_qp` of `device` that lasts for `'a`.
    pub(crate) unsafe fn new(
        device: *mut ib_device,
        qp_type: QpType,
        attr: &'a ib_qp_attr,
        mask: u32,
        explain: impl Fn(Arguments<'_>),
    ) -> Result<Self> {
        use bindings::*;
        let has = |bit| mask & bit != 0;
        if has(!IB_QP_ATTR_STANDARD_BITS | IB_QP_ALT_PATH)
            || (has(IB_QP_PATH_MIG_STATE) && attr.path_mig_state != IB_MIG_MIGRATED)
        {
            explain(fmt!("modify_qp: attr_mask {mask:#x} asks for an alternate path, a rate limit or something unknown"));
            return Err(EOPNOTSUPP);
        }
        for (bit, name, value, least, most) in [
            (IB_QP_PORT, "port_num", attr.port_num, PORT, PORT),
            (IB_QP_PKEY_INDEX, "pkey_index", attr.pkey_index.into(), 0, 0),
            (
                IB_QP_PATH_MTU,
                "path_mtu",
                attr.path_mtu,
                IB_MTU_256,
                IB_MTU_4096,
            ),
        ] {
            if has(bit) && !(least..=most).contains(&value) {
                explain(fmt!(
                    "modify_qp: {name} is {value}, and must be from {least} to {most}"
                ));
                return Err(EINVAL);
            }
        }
        // SAFETY: This runs only if the vector is in the mask, and so was passed to this verb.
        let vector = || unsafe { AddressVector::new(device, &attr.ah_attr) };
        Ok(Self {
            attributes: QpAttributes {
                state: has(IB_QP_STATE).then_some(QpState(attr.qp_state)),
                access: has(IB_QP_ACCESS_FLAGS).then_some(Access(attr.qp_access_flags as u32)),
                path_mtu: has(IB_QP_PATH_MTU).then(|| 128u32.wrapping_shl(attr.path_mtu)),
                ..QpAttributes::numbers(attr, mask)
            },
            address_vector: has(IB_QP_AV).then(vector).transpose()?,
            assumed_state: has(IB_QP_CUR_STATE).then_some(QpState(attr.cur_qp_state)),
            qp_type,
            mask,
        })
    }

    /// What it asks of a QP that is in `state`.
    pub fn transition(&self, state: QpState) -> Transition {
        Transition {
            qp_type: self.qp_type,
            from: state,
            to: self.attributes.state.unwrap_or(state),
            assumed: self.assumed_state,
            mask: self.mask,
        }
    }
}
