// SPDX-License-Identifier: GPL-2.0

//! Copies bytes and takes their CRC-32 in one pass, as `csum_and_copy` does for TCP's checksum. The
//! kernel has no such function for a CRC.
//!
//! On x86-64 it folds by carry-less multiplication, as in Intel's "Fast CRC Computation for Generic
//! Polynomials Using PCLMULQDQ Instruction". KASAN cannot see into that, so its kernels go without.

/// The bytes that are taken at once.
pub(super) const BLOCK: usize = 64;

/// The fewest bytes for which one pass is quicker than two, if it ever is.
pub const WORTH_FUSING: usize = match cfg!(all(CONFIG_X86_64, not(CONFIG_KASAN))) {
    true => 8 * BLOCK,
    false => usize::MAX,
};

#[cfg(all(CONFIG_X86_64, not(CONFIG_KASAN)))]
pub(super) use x86::copy_blocks;

/// Does nothing, and says so.
///
/// # Safety
///
/// As on x86-64.
#[cfg(not(all(CONFIG_X86_64, not(CONFIG_KASAN))))]
pub(super) unsafe fn copy_blocks(_: u32, _: *mut u8, _: *const u8, _: usize) -> Option<u32> {
    None
}

#[cfg(all(CONFIG_X86_64, not(CONFIG_KASAN)))]
mod x86 {
    use super::BLOCK;
    use core::arch::{asm, x86_64::__cpuid};
    use kernel::bindings;
    use kernel::sync::atomic::{Atomic, Relaxed};

    /// The polynomial with its bits reversed, and the quotient of x^64 by it.
    const POLYNOMIAL: u64 = 0x1_db71_0641;
    const QUOTIENT: u64 = 0x1_f701_1641;

    /// x to the `power` modulo the polynomial, in the same form.
    const fn x_to(mut power: u32) -> u64 {
        let mut remainder = 1 << 32;
        while power != 0 {
            remainder >>= 1;
            if remainder & 1 != 0 {
                remainder ^= POLYNOMIAL;
            }
            power -= 1;
        }
        remainder
    }

    /// What moves a register on by 512 bits, by 128 and by 64; Barrett's two; and a mask.
    static CONSTANTS: [[u64; 2]; 5] = [
        [x_to(544), x_to(480)],
        [x_to(160), x_to(96)],
        [x_to(64), 0],
        [POLYNOMIAL, QUOTIENT],
        [0xffff_ffff, 0xffff_ffff],
    ];

    /// `ecx` of CPUID's leaf 1 with its lowest bit set, or zero until it is known.
    static FEATURES: Atomic<u32> = Atomic::new(0);
    const PCLMULQDQ: u32 = 1 << 1;

    #[cold]
    #[allow(unused_unsafe)] // It is safe in later versions of Rust.
    fn read_features() -> u32 {
        // SAFETY: Every x86-64 processor has this leaf.
        let features = unsafe { __cpuid(1) }.ecx | 1;
        FEATURES.store(features, Relaxed);
        features
    }

    /// Multiplies a register on by the constants in `xmm4`. The next data is then to be added.
    macro_rules! fold {
        ($x:literal) => {
            concat!(
                "movdqa xmm5, ",
                $x,
                "\n pclmulqdq ",
                $x,
                ", xmm4, 0x00\n",
                "pclmulqdq xmm5, xmm4, 0x11\n pxor ",
                $x,
                ", xmm5"
            )
        };
    }

    /// Copies the sixteen bytes at an offset by way of a register.
    macro_rules! copy {
        ($x:literal, $offset:literal) => {
            concat!(
                "movdqu ",
                $x,
                ", [{from} + {at} + ",
                $offset,
                "]\n",
                "movdqu [{to} + {at} + ",
                $offset,
                "], ",
                $x
            )
        };
    }

    /// Copies `len` bytes and continues `crc` over them, unless the processor or the context forbids it.
    ///
    /// # Safety
    ///
    /// `from` must be readable and `to` writable for `len` bytes, which is a multiple of [`BLOCK`] and
    /// at least two of them.
    #[inline]
    pub(in crate::mem) unsafe fn copy_blocks(
        mut crc: u32,
        to: *mut u8,
        from: *const u8,
        len: usize,
    ) -> Option<u32> {
        let features = match FEATURES.load(Relaxed) {
            0 => read_features(),
            features => features,
        };
        // SAFETY: It only reads this CPU's state.
        (features & PCLMULQDQ != 0 && unsafe { bindings::irq_fpu_usable() }).then_some(())?;
        // SAFETY: The FPU may be used here, and is given back below. Integer instructions need no state.
        unsafe { bindings::kernel_fpu_begin_mask(0) };
        // SAFETY: `at` runs from `-len` to zero, so every access is within the caller's bytes or
        // `CONSTANTS`. The kernel is compiled to keep nothing in the SSE registers.
        unsafe {
            asm!(
                copy!("xmm0", 0), copy!("xmm1", 16), copy!("xmm2", 32), copy!("xmm3", 48),
                "movd xmm5, {crc:e}", "pxor xmm0, xmm5",
                "movdqu xmm4, [{constants}]",
                "add {at}, {block}",
                "2:",
                fold!("xmm0"), copy!("xmm5", 0), "pxor xmm0, xmm5",
                fold!("xmm1"), copy!("xmm5", 16), "pxor xmm1, xmm5",
                fold!("xmm2"), copy!("xmm5", 32), "pxor xmm2, xmm5",
                fold!("xmm3"), copy!("xmm5", 48), "pxor xmm3, xmm5",
                "add {at}, {block}", "jnz 2b",
                // From four registers to one,
                "movdqu xmm4, [{constants} + 16]",
                fold!("xmm0"), "pxor xmm0, xmm1",
                fold!("xmm0"), "pxor xmm0, xmm2",
                fold!("xmm0"), "pxor xmm0, xmm3",
                // to 96 bits,
                "movdqa xmm1, xmm0", "pclmulqdq xmm1, xmm4, 0x10", "psrldq xmm0, 8", "pxor xmm0, xmm1",
                // to 64,
                "movdqu xmm3, [{constants} + 64]", "movdqu xmm4, [{constants} + 32]",
                "movdqa xmm1, xmm0", "psrldq xmm1, 4",
                "pand xmm0, xmm3", "pclmulqdq xmm0, xmm4, 0x00", "pxor xmm0, xmm1",
                // and to 32 by Barrett's reduction.
                "movdqu xmm4, [{constants} + 48]",
                "movdqa xmm1, xmm0", "pand xmm1, xmm3", "pclmulqdq xmm1, xmm4, 0x10",
                "pand xmm1, xmm3", "pclmulqdq xmm1, xmm4, 0x00",
                "pxor xmm0, xmm1", "psrldq xmm0, 4", "movd {crc:e}, xmm0",
                from = in(reg) from.wrapping_add(len),
                to = in(reg) to.wrapping_add(len),
                at = inout(reg) len.wrapping_neg() => _,
                crc = inout(reg) crc,
                constants = in(reg) CONSTANTS.as_ptr(),
                block = const BLOCK,
                options(nostack),
            );
        }
        // SAFETY: This ends what began above.
        unsafe { bindings::kernel_fpu_end() };
        Some(crc)
    }
}
