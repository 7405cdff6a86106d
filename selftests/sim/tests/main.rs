// SPDX-License-Identifier: GPL-2.0

//! The protocol engine's tests.

mod generator;
mod scenario;

mod moderation;
mod mutation;
mod reliable_schedules;
mod unreliable_schedules;

mod flow;
mod recovery;
mod refusals;
mod shortcuts;
mod states;
mod unreliable;
mod wire;
