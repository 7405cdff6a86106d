// SPDX-License-Identifier: GPL-2.0

//! The module's control method: fault rules, strict mode and queries for one context. It needs only
//! the context's file, so it serves a process that has no provider.

use crate::abi::{self, command, ContextInfo, ControlRequest, ControlResponse, DmInfo};
use crate::error::{Error, Result};
use core::ffi::{c_int, c_ulong};
use core::ptr;
use zerocopy::{FromBytes, IntoBytes};

extern "C" {
    fn ioctl(fd: c_int, request: c_ulong, ...) -> c_int;
    fn __errno_location() -> *mut c_int;
}

// From `<rdma/rdma_user_ioctl_cmds.h>` and `<rdma/ib_user_ioctl_cmds.h>`.
const RDMA_VERBS_IOCTL: c_ulong = 0xc018_1b01;
const RDMA_DRIVER_RXE: u32 = 14;
const OBJECT_DEVICE: u16 = 0;
#[cfg(feature = "std")]
const METHOD_GET_CONTEXT: u16 = 3;
const ATTR_UHW_IN: u16 = 0x1000;
const ATTR_UHW_OUT: u16 = 0x1001;
/// The control method's own attribute, whose `address` is a handle.
const ATTR_PD: u16 = 0x1002;

const E2BIG: c_int = 7;

/// `struct ib_uverbs_attr`.
#[repr(C)]
struct Attribute {
    id: u16,
    length: u16,
    flags: u32,
    address: u64,
}

impl Attribute {
    fn new<T>(id: u16, value: &mut T) -> Self {
        Self {
            id,
            length: size_of::<T>() as u16,
            flags: 0,
            address: ptr::from_mut(value).expose_provenance() as u64,
        }
    }
}

/// `struct ib_uverbs_ioctl_hdr`, and the attributes that follow it.
#[repr(C)]
struct Call<const N: usize> {
    length: u16,
    object: u16,
    method: u16,
    count: u16,
    reserved: u64,
    driver: u32,
    more_reserved: u32,
    attributes: [Attribute; N],
}

/// A text that the module keeps for a context.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Listing {
    /// The rules, each with how often it has matched and fired.
    Rules,
    /// The first 8 KiB of strict mode's reports.
    Reports,
    /// The first 8 KiB of the lines that say why a verb or a request has failed.
    Causes,
}

/// What a context has counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    /// The length of the whole listing, which may be more than was written.
    pub length: usize,
    /// The reports of strict mode.
    pub reports: u64,
    /// The PDs, MRs, CQs, SRQs and QPs that supervised processes did not destroy.
    pub abandoned: [u32; 5],
}

/// What the module knows of a context, which another process may have opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ContextAttributes {
    /// The version of the ABI's extension that it has, or zero.
    pub version: u32,
    /// The `IBV_DEVICE_*` flags that the kernel's device query leaves out.
    pub device_flags: u32,
    /// The `IBV_ODP_SUPPORT_*` flags of XRC.
    pub xrc_odp_caps: u32,
    /// The bytes of device memory that the device has.
    pub max_dm_size: u32,
}

/// Where a piece of device memory is in the context's file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DmLocation {
    /// The offset to map.
    pub offset: u64,
    /// The size to map.
    pub size: u32,
    /// How many of those bytes were asked for.
    pub length: u64,
}

/// The control method of one open device file.
pub struct Control {
    fd: c_int,
    #[cfg(feature = "std")]
    _file: Option<std::fs::File>,
}

impl Control {
    /// That of a context which a provider has opened.
    ///
    /// # Safety
    ///
    /// `fd` must be the `cmd_fd` of a context that stays open for as long as the result is used.
    pub unsafe fn from_raw_fd(fd: c_int) -> Self {
        Self {
            fd,
            #[cfg(feature = "std")]
            _file: None,
        }
    }

    /// Opens a device's file in `/dev/infiniband`, with a context that has no objects.
    #[cfg(feature = "std")]
    pub fn open(path: &std::path::Path) -> std::io::Result<Self> {
        let file = std::fs::File::options().read(true).write(true).open(path)?;
        let control = Self {
            fd: std::os::fd::AsRawFd::as_raw_fd(&file),
            _file: Some(file),
        };
        // SAFETY: There is no attribute.
        unsafe { control.invoke(METHOD_GET_CONTEXT, []) }?;
        Ok(control)
    }

    /// # Safety
    ///
    /// The memory that the attributes lead to must be valid for what the method does with it.
    unsafe fn invoke<const N: usize>(&self, method: u16, attributes: [Attribute; N]) -> Result {
        let mut call = Call {
            length: size_of::<Call<N>>() as u16,
            object: OBJECT_DEVICE,
            method,
            count: N as u16,
            reserved: 0,
            driver: RDMA_DRIVER_RXE,
            more_reserved: 0,
            attributes,
        };
        // SAFETY: The file is open, and the kernel writes only to the call and to its attributes.
        if unsafe { ioctl(self.fd, RDMA_VERBS_IOCTL, &raw mut call) } == 0 {
            return Ok(());
        }
        // SAFETY: `__errno_location` has no preconditions.
        let errno = unsafe { __errno_location() };
        // SAFETY: `errno` belongs to this thread.
        Err(Error::Library(unsafe { *errno }))
    }

    /// # Safety
    ///
    /// `text` must be readable, and writable unless the command only reads it.
    unsafe fn command(
        &self,
        command: u32,
        value: u64,
        text: *const [u8],
    ) -> Result<ControlResponse> {
        let mut request = ControlRequest {
            command,
            length: text.len().try_into().map_err(|_| Error::Library(E2BIG))?,
            address: text.expose_provenance() as u64,
            value,
        };
        let mut response = ControlResponse::default();
        let attributes = [
            Attribute::new(ATTR_UHW_IN, &mut request),
            Attribute::new(ATTR_UHW_OUT, &mut response),
        ];
        // SAFETY: The two structures are live, and the caller answers for the text.
        unsafe { self.invoke(abi::CONTROL_METHOD, attributes) }.map(|()| response)
    }

    fn ask<T: FromBytes + IntoBytes>(&self, command: u32, value: u64) -> Result<T> {
        let mut answer = T::new_zeroed();
        // SAFETY: The answer is borrowed exclusively, and any bytes are valid for it.
        unsafe { self.command(command, value, ptr::from_mut(answer.as_mut_bytes())) }?;
        Ok(answer)
    }

    fn tell(&self, command: u32, value: u64) -> Result {
        // SAFETY: The text is empty.
        unsafe { self.command(command, value, &[]) }.map(drop)
    }

    /// Carries out lines of the kind that a device's `faults` file takes.
    pub fn add_rules(&self, text: &[u8]) -> Result {
        // SAFETY: This command only reads the text.
        unsafe { self.command(command::ADD_RULES, 0, text) }.map(drop)
    }

    /// Turns strict mode on with a seed, or off.
    pub fn set_strict(&self, seed: Option<u64>) -> Result {
        match seed {
            Some(seed) => self.tell(command::STRICT_ON, seed),
            None => self.tell(command::STRICT_OFF, 0),
        }
    }

    /// Makes the context's rules and strict mode hold for each context that this process or its
    /// descendants open from now on, on any roxide device, and its totals include theirs.
    pub fn supervise(&self) -> Result {
        self.tell(command::SUPERVISE, 0)
    }

    /// Writes as much of a listing as there is `room` for.
    pub fn read(&self, listing: Listing, room: &mut [u8]) -> Result<Totals> {
        let command = match listing {
            Listing::Rules => command::LIST_RULES,
            Listing::Reports => command::READ_REPORTS,
            Listing::Causes => command::READ_CAUSES,
        };
        // SAFETY: The room is borrowed exclusively.
        let response = unsafe { self.command(command, 0, ptr::from_mut(room)) }?;
        Ok(Totals {
            length: response.length as usize,
            reports: response.reports,
            abandoned: response.abandoned,
        })
    }

    /// Describes the context.
    pub fn query_context(&self) -> Result<ContextAttributes> {
        let info: ContextInfo = self.ask(command::QUERY_CONTEXT, 0)?;
        Ok(ContextAttributes {
            version: info.version,
            device_flags: info.device_flags,
            xrc_odp_caps: info.xrc_odp_caps,
            max_dm_size: info.max_dm_size,
        })
    }

    /// Finds the device memory that has this handle.
    pub fn query_dm(&self, handle: u32) -> Result<DmLocation> {
        let DmInfo { map, length } = self.ask(command::QUERY_DM, handle.into())?;
        Ok(DmLocation {
            offset: map.offset,
            size: map.size,
            length,
        })
    }

    /// Fails unless the context has a PD with this handle.
    pub fn check_pd(&self, handle: u32) -> Result {
        let mut request = ControlRequest {
            command: command::QUERY_CONTEXT,
            ..Default::default()
        };
        let pd = Attribute {
            id: ATTR_PD,
            length: 0,
            flags: 0,
            address: handle.into(),
        };
        // SAFETY: The request is live and has no text, and a handle is only looked up.
        unsafe {
            self.invoke(
                abi::CONTROL_METHOD,
                [Attribute::new(ATTR_UHW_IN, &mut request), pd],
            )
        }
    }

    /// Has the module log why a post to the QP numbered `qp` has failed.
    pub fn explain_post(&self, qp: u32, error: Error) -> Result {
        let why = match error {
            Error::Full => abi::refusal::FULL,
            Error::NotReady => abi::refusal::NOT_READY,
            Error::TooMuchData => abi::refusal::TOO_MUCH_DATA,
            _ => abi::refusal::MALFORMED,
        };
        self.tell(
            command::POST_REFUSED,
            (u64::from(why) << 32) | u64::from(qp),
        )
    }
}

#[cfg(feature = "std")]
impl From<Error> for std::io::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Library(errno) => Self::from_raw_os_error(errno),
            other => Self::other(std::format!("{other:?}")),
        }
    }
}
