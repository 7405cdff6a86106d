// SPDX-License-Identifier: GPL-2.0

//! What the fuzz targets are made of.

mod choices;
mod forgery;
mod script;
pub mod specification;

pub use script::perform;
