// SPDX-License-Identifier: GPL-2.0

//! Folders and text files in debugfs. All of it sleeps, and a failure only leaves them absent.
//!
//! The files of the `kernel` crate do not pin their module, yet closing one calls into it. These have
//! `debugfs_short_fops`, of which nothing is used once the file has been removed.

use crate::bindings::{self, dentry, file, loff_t};
use core::marker::PhantomData;
use core::ptr;
use kernel::prelude::*;
use kernel::sync::Arc;
use kernel::uaccess::{UserSlice, UserSliceReader};

/// What lies behind a file that only root may read and write.
pub trait TextFile: Send + Sync + 'static {
    /// The whole of its text, of which a read returns a part.
    fn read(&self) -> Result<KVec<u8>>;

    /// Takes all of one write.
    fn write(&self, text: UserSliceReader) -> Result;
}

/// A folder. Dropping it waits for calls to its files.
///
/// # Invariants
///
/// `raw` is what `debugfs_create_dir` returned for a child of `_parent`, and only this removes it.
pub struct Dir {
    raw: *mut dentry,
    _parent: Option<Arc<Dir>>,
}

// SAFETY: debugfs may be called from any thread.
unsafe impl Send for Dir {}
// SAFETY: debugfs serialises the making of children.
unsafe impl Sync for Dir {}

impl Dir {
    /// Makes one in `parent`, or else at the top.
    pub fn new(name: &CStr, parent: Option<Arc<Self>>) -> Self {
        let above = parent.as_ref().map_or(ptr::null_mut(), |dir| dir.raw);
        Self {
            // SAFETY: The name is copied. The parent is null, an error, or a folder that is held.
            raw: unsafe { bindings::shim_debugfs_create_dir(name.as_char_ptr(), above) },
            _parent: parent,
        }
    }

    /// Gives it its one file.
    pub fn with_file<T: TextFile>(self, name: &CStr, contents: Arc<T>) -> DirWithFile<T> {
        let (name, data) = (name.as_char_ptr(), Arc::as_ptr(&contents).cast_mut().cast());
        // SAFETY: The operations are static and suit `data`, which the result keeps until the file
        // has been removed.
        unsafe { bindings::shim_debugfs_create_file(name, self.raw, data, Ops::<T>::TABLE) };
        DirWithFile {
            _dir: self,
            _contents: contents,
        }
    }
}

impl Drop for Dir {
    fn drop(&mut self) {
        // SAFETY: By the type invariant this owns the folder. An error pointer is ignored.
        unsafe { bindings::shim_debugfs_remove(self.raw) };
    }
}

/// A folder and its file.
pub struct DirWithFile<T> {
    /// It is dropped first.
    _dir: Dir,
    _contents: Arc<T>,
}

struct Ops<T>(PhantomData<T>);

impl<T: TextFile> Ops<T> {
    const TABLE: &'static bindings::debugfs_short_fops = &bindings::debugfs_short_fops {
        read: Some(Self::read),
        write: Some(Self::write),
        llseek: Some(bindings::default_llseek),
    };

    /// # Safety
    ///
    /// debugfs must have passed `file` to a call of [`Self::TABLE`] that lasts for `'a`.
    unsafe fn contents<'a>(file: *mut file) -> &'a T {
        // SAFETY: The file is open.
        let data = unsafe { bindings::shim_file_private_data(file) };
        // SAFETY: Opening it copied the pointer from `with_file`, and its removal waits for this call.
        unsafe { &*data.cast() }
    }

    /// # Safety
    ///
    /// Only debugfs may call this.
    unsafe extern "C" fn read(
        file: *mut file,
        to: *mut c_char,
        len: usize,
        at: *mut loff_t,
    ) -> isize {
        // SAFETY: debugfs has passed the file to this call.
        match unsafe { Self::contents(file) }.read() {
            // SAFETY: The arguments are those of the read, and the text has that length.
            Ok(text) => unsafe {
                bindings::simple_read_from_buffer(
                    to.cast(),
                    len,
                    at,
                    text.as_ptr().cast(),
                    text.len(),
                )
            },
            Err(error) => error.to_errno() as isize,
        }
    }

    /// # Safety
    ///
    /// Only debugfs may call this.
    unsafe extern "C" fn write(
        file: *mut file,
        from: *const c_char,
        len: usize,
        _: *mut loff_t,
    ) -> isize {
        let text = UserSlice::new(UserPtr::from_addr(from.addr()), len).reader();
        // SAFETY: debugfs has passed the file to this call.
        let written = unsafe { Self::contents(file) }.write(text);
        written.map_or_else(|error| error.to_errno() as isize, |()| len as isize)
    }
}
