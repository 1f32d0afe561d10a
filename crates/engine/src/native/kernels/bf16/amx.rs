//! Intel's matrix unit. Its eight tiles each hold 16 rows of 64 bytes: here four hold a square of
//! sums, two a square of `a`, and two a square of `b`.

#![allow(unsafe_code, reason = "stable Rust reaches these instructions only through assembly")]

use core::arch::asm;
use core::arch::x86_64::__cpuid_count;
use core::marker::PhantomData;

use super::{Square, Sums};

const TILE_ROWS: usize = 16;

/// Whether the processor has the unit, and Linux lets this process use it.
pub fn is_granted() -> bool {
    const BF16_AND_TILES: u32 = 1 << 22 | 1 << 24;
    const ARCH_PRCTL: usize = 158;
    const REQUEST_PERMISSION: usize = 0x1023;
    const TILE_DATA: usize = 18;
    if __cpuid_count(0, 0).eax < 7 || __cpuid_count(7, 0).edx & BF16_AND_TILES != BF16_AND_TILES {
        return false;
    }
    let failure: isize;
    // SAFETY: this call only has the kernel save more registers for this process.
    unsafe {
        asm!("syscall", inlateout("rax") ARCH_PRCTL => failure, in("rdi") REQUEST_PERMISSION,
            in("rsi") TILE_DATA, lateout("rcx") _, lateout("r11") _, options(nostack));
    }
    failure == 0
}

#[repr(C, align(64))]
struct Shapes {
    palette: [u8; 16],
    row_bytes: [u16; 16],
    rows: [u8; 16],
}

static SHAPES: Shapes = Shapes {
    palette: [1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0],
    row_bytes: [64, 64, 64, 64, 64, 64, 64, 64, 0, 0, 0, 0, 0, 0, 0, 0],
    rows: [16, 16, 16, 16, 16, 16, 16, 16, 0, 0, 0, 0, 0, 0, 0, 0],
};

/// One thread's tiles, set up. They are given back on dropping, or every switch of threads would
/// have to save them.
pub struct Tiles(PhantomData<*const ()>);

impl Tiles {
    /// # Safety
    ///
    /// [`is_granted`] has said yes, and this thread has no other `Tiles`.
    pub unsafe fn set_up() -> Self {
        // SAFETY: the unit is there, and the shapes are valid for its first palette.
        unsafe { asm!("ldtilecfg [{}]", in(reg) &SHAPES, options(nostack, readonly)) };
        Self(PhantomData)
    }

    /// `b` has its terms in pairs.
    pub fn multiply(&mut self, a: &[Square], b: &[Square], height: usize, sums: &mut Sums) {
        let (squares, sums) = (a.len().min(b.len()), sums.0.as_mut_ptr());
        assert!(squares > 0);
        // SAFETY: each turn reads one square of 2,048 bytes from either side. Rows of `a` are 64
        // bytes long, and those of `b` and `sums` 128. `a` is loaded so as not to push `b` out.
        unsafe {
            asm!(
                "tilezero tmm0", "tilezero tmm1", "tilezero tmm2", "tilezero tmm3",
                "2:",
                "tileloaddt1 tmm4, [{a} + {short}]",
                "tileloadd tmm6, [{b} + {long}]",
                "tdpbf16ps tmm0, tmm4, tmm6",
                "tileloadd tmm7, [{b} + {long} + 64]",
                "tdpbf16ps tmm1, tmm4, tmm7",
                "cmp {height}, {tile_rows}",
                "jbe 3f",
                "tileloaddt1 tmm5, [{a} + {short} + 1024]",
                "tdpbf16ps tmm2, tmm5, tmm6",
                "tdpbf16ps tmm3, tmm5, tmm7",
                "3:",
                "add {a}, 2048", "add {b}, 2048",
                "dec {squares}", "jnz 2b",
                "tilestored [{sums} + {long}], tmm0",
                "tilestored [{sums} + {long} + 64], tmm1",
                "tilestored [{sums} + {long} + 2048], tmm2",
                "tilestored [{sums} + {long} + 2112], tmm3",
                a = inout(reg) a.as_ptr() => _, b = inout(reg) b.as_ptr() => _,
                squares = inout(reg) squares => _, sums = in(reg) sums, height = in(reg) height,
                short = in(reg) 64_usize, long = in(reg) 128_usize, tile_rows = const TILE_ROWS,
                out("tmm0") _, out("tmm1") _, out("tmm2") _, out("tmm3") _,
                out("tmm4") _, out("tmm5") _, out("tmm6") _, out("tmm7") _,
                options(nostack),
            );
        }
    }
}

impl Drop for Tiles {
    fn drop(&mut self) {
        // SAFETY: the unit is there.
        unsafe { asm!("tilerelease", options(nostack, nomem)) }
    }
}
