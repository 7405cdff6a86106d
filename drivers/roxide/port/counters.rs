// SPDX-License-Identifier: GPL-2.0

//! The counters of `rdma statistic`. Those that rxe has too keep its names, and those for
//! congestion have mlx5's.

use kernel::prelude::*;

macro_rules! counters {
    ($($counter:ident = $name:literal,)*) => {
        #[derive(Clone, Copy)]
        pub(crate) enum Counter {
            $($counter,)*
        }

        pub(crate) const NAMES: &[&CStr] = &[$($name,)*];
    };
}

counters! {
    SentPackets = c"sent_pkts",
    ReceivedPackets = c"rcvd_pkts",
    SentBytes = c"sent_bytes",
    ReceivedBytes = c"rcvd_bytes",
    Sends = c"rdma_sends",
    Receives = c"rdma_recvs",
    DuplicateRequest = c"duplicate_request",
    OutOfSequence = c"out_of_seq_request",
    SequenceNakReceived = c"rcvd_seq_err",
    RnrNakReceived = c"rcvd_rnr_err",
    RnrNakSent = c"send_rnr_err",
    AckTimeout = c"completer_retry_err",
    EarlyRetry = c"early_retries",
    RetryExceeded = c"retry_exceeded_err",
    RnrRetryExceeded = c"retry_rnr_exceeded_err",
    SendError = c"send_err",
    LinkDowned = c"link_downed",
    Malformed = c"malformed_pkts",
    BadIcrc = c"icrc_errors",
    Misdirected = c"misdirected_pkts",
    BadPkey = c"bad_pkey_pkts",
    BadQkey = c"bad_qkey_pkts",
    AccessViolation = c"remote_access_err",
    InvalidRequest = c"invalid_request_err",
    NoBuffer = c"no_buffer_drops",
    LocalError = c"local_work_err",
    PageFaults = c"page_faults",
    Completions = c"cq_completions",
    CqEvents = c"cq_events",
    CqOverflows = c"cq_overflows",
    HardwareStamps = c"hw_stamps",
    ConvertedStamps = c"converted_stamps",
    PathMtuRefused = c"path_mtu_err",
    GidRefused = c"bad_gid_err",
    VersionRefused = c"abi_version_err",
    DmaBufRefused = c"dmabuf_err",
    CnpIgnored = c"rp_cnp_ignored",
    EcnMarked = c"np_ecn_marked_roce_packets",
    MisuseReports = c"misuse_reports",
    InjectedFaults = c"injected_faults",
    DelayOverflows = c"delay_overflows",
    CnpSent = c"np_cnp_sent",
    CnpHandled = c"rp_cnp_handled",
    WindowCuts = c"window_cuts",
    Retransmitted = c"retransmitted_pkts",
    Kept = c"kept_pkts",
    KeepOverflows = c"keep_overflows",
    SpreadDoorbells = c"spread_doorbells",
}

impl Counter {
    /// Its name, which is also the reason that a trace gives for a drop.
    #[cold]
    pub(crate) fn name(self) -> &'static str {
        (NAMES.get(self as usize).and_then(|name| name.to_str().ok())).unwrap_or_default()
    }
}
