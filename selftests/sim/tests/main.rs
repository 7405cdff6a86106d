// SPDX-License-Identifier: GPL-2.0

//! The protocol engine's tests.

mod generator;
mod scenario;

mod moderation;
mod mutation;
mod reliable_schedules;
mod unreliable_schedules;

mod batching;
mod congestion;
mod credits;
mod deprecated;
mod flow;
mod keeping;
mod loopback;
mod recovery;
mod refusals;
mod states;
mod unreliable;
mod wire;
mod xrc;
