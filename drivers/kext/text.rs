// SPDX-License-Identifier: GPL-2.0

//! Formatted text in a buffer of fixed size, for any context.

use kernel::fmt;
use kernel::prelude::*;

/// Up to `N - 1` bytes of text. What does not fit is left off.
///
/// # Examples
///
/// ```
/// use kext::text::Text;
///
/// assert_eq!(Text::<8>::new(fmt!("QP {}", 17)).as_c_str(), c"QP 17");
/// assert_eq!(Text::<4>::new(fmt!("QP {}", 17)).as_bytes(), b"QP ");
/// ```
pub struct Text<const N: usize> {
    bytes: [u8; N],
    len: usize,
}

impl<const N: usize> Text<N> {
    /// Formats `line`.
    pub fn new(line: fmt::Arguments<'_>) -> Self {
        let mut text = Self {
            bytes: [0; N],
            len: 0,
        };
        let _ = fmt::Write::write_fmt(&mut text, line);
        text
    }

    /// The text.
    pub fn as_bytes(&self) -> &[u8] {
        self.bytes.get(..self.len).unwrap_or_default()
    }

    /// The text up to its first NUL.
    pub fn as_c_str(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.bytes).unwrap_or_default()
    }
}

impl<const N: usize> fmt::Write for Text<N> {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        let room = self.bytes.get_mut(self.len..N.saturating_sub(1));
        for (to, from) in room.unwrap_or_default().iter_mut().zip(piece.bytes()) {
            *to = from;
            self.len = self.len.wrapping_add(1);
        }
        Ok(())
    }
}

impl<const N: usize> fmt::Display for Text<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self.as_c_str(), f)
    }
}
