// SPDX-License-Identifier: GPL-2.0

//! The module parameters that can be changed while it is loaded.

kext::switch! {
    pub(crate) static GSO = ("gso", true, "Send runs of packets by UDP segmentation offload (default on)");
}

kext::switch! {
    pub(crate) static COALESCE = ("coalesce", true, "Send a burst of doorbells as one batch (default on)");
}

kext::switch! {
    pub(crate) static SPREAD = ("spread", true, "Let other CPUs send for a thread that posts to many QPs (default on)");
}

kext::switch! {
    pub(crate) static CONGESTION_CONTROL = ("congestion_control", true, "Give new connections a congestion window, and use CNPs (default on)");
}

kext::switch! {
    pub(crate) static USER_DIM = ("user_dim", false, "Tune the moderation of new user CQs by DIM (default off)");
}

kext::switch! {
    pub(crate) static TRIALS = ("trials", true, "Let new kernel QPs hold a doorbell to find a deep queue (default on)");
}

kext::switch! {
    pub(crate) static EVENT_ON_ARM = ("event_on_arm", false, "Arming a user CQ reports what came since its last event (default off)");
}
