// SPDX-License-Identifier: GPL-2.0

//! The names of verbs, events, statuses and error numbers.

/// Names, each with what it stands for. Of several for one value, the first is printed.
pub(crate) struct Names<T: 'static> {
    /// What the C constant or function has in front, which a user may leave in.
    pub(crate) prefix: &'static str,
    pub(crate) entries: &'static [(&'static str, T)],
}

impl<T: Copy + PartialEq> Names<T> {
    pub(crate) fn find(&self, word: &[u8]) -> Option<T> {
        let word = (word.split_at_checked(self.prefix.len()))
            .filter(|(start, _)| start.eq_ignore_ascii_case(self.prefix.as_bytes()))
            .map_or(word, |(_, rest)| rest);
        (self.entries.iter())
            .find(|(name, _)| word.eq_ignore_ascii_case(name.as_bytes()))
            .map(|(_, value)| *value)
    }

    pub(crate) fn name(&self, value: T) -> &'static str {
        (self.entries.iter())
            .find(|(_, each)| *each == value)
            .map_or("unknown", |(name, _)| name)
    }
}

macro_rules! named {
    ($(#[$doc:meta])* $type:ident, $table:ident, $prefix:literal { $($item:ident = $name:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[allow(missing_docs)]
        pub enum $type {
            $($item,)*
        }

        pub(crate) const $table: Names<$type> = Names {
            prefix: $prefix,
            entries: &[$(($name, $type::$item),)*],
        };

        impl $type {
            /// Its name in a rule.
            pub fn name(self) -> &'static str {
                $table.name(self)
            }
        }
    };
}

named! {
    /// A control verb that can be made to fail.
    Verb, VERBS, "ibv_" {
        OpenDevice = "open_device",
        ImportDevice = "import_device",
        QueryDevice = "query_device",
        AllocPd = "alloc_pd",
        OpenXrcd = "open_xrcd",
        AllocDm = "alloc_dm",
        RegMr = "reg_mr",
        RegDmabufMr = "reg_dmabuf_mr",
        RegDmMr = "reg_dm_mr",
        ReregMr = "rereg_mr",
        AdviseMr = "advise_mr",
        AllocMr = "alloc_mr",
        AllocMw = "alloc_mw",
        CreateCq = "create_cq",
        ResizeCq = "resize_cq",
        ModifyCq = "modify_cq",
        CreateSrq = "create_srq",
        ModifySrq = "modify_srq",
        CreateQp = "create_qp",
        ModifyQp = "modify_qp",
        QueryQp = "query_qp",
        CreateAh = "create_ah",
        AttachMcast = "attach_mcast",
    }
}

named! {
    /// An asynchronous event that can be raised.
    Event, EVENTS, "ibv_event_" {
        PortErr = "port_err",
        PortActive = "port_active",
        DeviceFatal = "device_fatal",
        QpFatal = "qp_fatal",
        CqErr = "cq_err",
        GidChange = "gid_change",
    }
}

impl Event {
    /// Whether it reaches every user of the device, and not only the owner of a QP or a CQ.
    pub fn is_unaffiliated(self) -> bool {
        !matches!(self, Self::QpFatal | Self::CqErr)
    }
}

/// `enum ibv_wc_status`.
pub(crate) const STATUSES: Names<u8> = Names {
    prefix: "ibv_wc_",
    entries: &[
        ("success", 0),
        ("loc_len_err", 1),
        ("loc_qp_op_err", 2),
        ("loc_eec_op_err", 3),
        ("loc_prot_err", 4),
        ("wr_flush_err", 5),
        ("mw_bind_err", 6),
        ("bad_resp_err", 7),
        ("loc_access_err", 8),
        ("rem_inv_req_err", 9),
        ("rem_access_err", 10),
        ("rem_op_err", 11),
        ("retry_exc_err", 12),
        ("rnr_retry_exc_err", 13),
        ("loc_rdd_viol_err", 14),
        ("rem_inv_rd_req_err", 15),
        ("rem_abort_err", 16),
        ("inv_eecn_err", 17),
        ("inv_eec_state_err", 18),
        ("fatal_err", 19),
        ("resp_timeout_err", 20),
        ("general_err", 21),
    ],
};

/// The name of an `IBV_WC_*` status.
pub fn status_name(status: u32) -> &'static str {
    STATUSES.name(status.try_into().unwrap_or(u8::MAX))
}

/// The numbers are the same on x86-64 and arm64. `ENOTTY` and `EPROTONOSUPPORT` are left out, since
/// libibverbs takes them to mean that the kernel lacks the command, and sends it again another way.
pub(crate) const ERRNOS: Names<u8> = Names {
    prefix: "-",
    entries: &[
        ("EPERM", 1),
        ("ENOENT", 2),
        ("EINTR", 4),
        ("EIO", 5),
        ("ENXIO", 6),
        ("E2BIG", 7),
        ("EBADF", 9),
        ("EAGAIN", 11),
        ("ENOMEM", 12),
        ("EACCES", 13),
        ("EFAULT", 14),
        ("EBUSY", 16),
        ("EEXIST", 17),
        ("ENODEV", 19),
        ("EINVAL", 22),
        ("ENFILE", 23),
        ("EMFILE", 24),
        ("ENOSPC", 28),
        ("ERANGE", 34),
        ("ENOSYS", 38),
        ("ENODATA", 61),
        ("EPROTO", 71),
        ("EOVERFLOW", 75),
        ("EMSGSIZE", 90),
        ("EOPNOTSUPP", 95),
        ("ENOTSUP", 95),
        ("EADDRINUSE", 98),
        ("EADDRNOTAVAIL", 99),
        ("ENETDOWN", 100),
        ("ENETUNREACH", 101),
        ("ECONNRESET", 104),
        ("ENOBUFS", 105),
        ("ETIMEDOUT", 110),
        ("ECONNREFUSED", 111),
        ("EHOSTUNREACH", 113),
        ("EREMOTEIO", 121),
        ("EDQUOT", 122),
    ],
};
