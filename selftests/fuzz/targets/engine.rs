// SPDX-License-Identifier: GPL-2.0

//! Runs two queue pairs through any script of work, packets, time, faults and state changes.

#![no_main]

libfuzzer_sys::fuzz_target!(|script: &[u8]| fuzz::perform(script));
