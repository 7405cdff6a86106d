// SPDX-License-Identifier: GPL-2.0

//! Address handles. A send entry names one by the kernel's number for it.

use crate::abi::CreateAhResponse;
use crate::allocation::Allocator;
use crate::command::{execute, Message};
use crate::error::pointer;
use crate::object::{self, Object};
use crate::sys::*;
use core::ffi::c_int;

pub(crate) struct Ah {
    pub(crate) number: u32,
}

// SAFETY: An `ibv_ah` is plain data, and only `create` makes one.
unsafe impl Object for Ah {
    type Public = ibv_ah;
    type Core = ibv_ah;
}

/// `ibv_create_ah`.
pub(crate) unsafe extern "C" fn create(pd: *mut ibv_pd, attr: *mut ibv_ah_attr) -> *mut ibv_ah {
    let mut response = Message::<_, CreateAhResponse>::zeroed();
    let init = |ah| {
        // SAFETY: `ibv_create_ah` passes a live PD and a readable `attr`, and `ah` is the new core.
        unsafe { execute!(ibv_cmd_create_ah(pd, ah, attr), response) }?;
        let number = response.driver.number;
        Ok(Ah { number })
    };
    pointer(|| object::create(Allocator::default(), init))
}

/// `ibv_destroy_ah`.
pub(crate) unsafe extern "C" fn destroy(ah: *mut ibv_ah) -> c_int {
    // SAFETY: `ibv_destroy_ah` calls the provider of a live AH that the program has finished with.
    unsafe { object::destroy::<Ah, _>(ah, ibv_cmd_destroy_ah) }
}
