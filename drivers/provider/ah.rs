// SPDX-License-Identifier: GPL-2.0

//! Address handles, which a send entry names by the kernel's number for them.

use crate::abi::CreateAhResponse;
use crate::command::Message;
use crate::error::{check, pointer};
use crate::object::{self, Home, Object};
use crate::sys::*;
use core::ffi::c_int;

struct Ah {
    number: u32,
}

impl Object for Ah {
    type Core = ibv_ah;
}

pub(crate) unsafe fn number(ah: *mut ibv_ah) -> u32 {
    // SAFETY: By the contract.
    unsafe { object::state::<Ah>(ah) }.number
}

pub(crate) unsafe extern "C" fn create(pd: *mut ibv_pd, attr: *mut ibv_ah_attr) -> *mut ibv_ah {
    let mut response = Message::<_, CreateAhResponse>::blank();
    let init = |ah| {
        // SAFETY: By the contract, and the response has that size.
        check(unsafe { ibv_cmd_create_ah(pd, ah, attr, response.start(), response.size()) })?;
        let number = response.driver.number;
        Ok(Ah { number })
    };
    pointer(|| object::create(Home::default(), init))
}

pub(crate) unsafe extern "C" fn destroy(ah: *mut ibv_ah) -> c_int {
    // SAFETY: By the contract.
    unsafe { object::destroy::<Ah>(ah, ibv_cmd_destroy_ah(ah)) }
}
