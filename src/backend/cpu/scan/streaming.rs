//! Stores that bypass the cache, and so spare memory the read of each line that is overwritten.
//!
//! Whether they pay depends on the chip, so tuning decides.

use bytemuck::Pod;
use fearless_simd::{Level, Simd};

/// Stores a vector of 32 bytes, or several: past the cache if `streams`, and if it is aligned.
///
/// # Safety
/// If `streams`, this thread must call [`fence`] before anything reads or writes `to` again.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub(super) unsafe fn store_if<S: Simd, T: Pod>(streams: bool, simd: S, to: &mut T, vector: T) {
    #[cfg(target_arch = "x86_64")]
    if streams
        && has_avx(simd.level())
        && let Ok(to) = bytemuck::try_cast_mut(to)
    {
        // SAFETY: the CPU has AVX, `to` is an aligned vector, and the caller fences.
        return unsafe { std::arch::x86_64::_mm256_stream_si256(to, bytemuck::cast(vector)) };
    }
    // An allocator aligns a caller's vector only this far.
    #[cfg(target_arch = "x86_64")]
    if streams
        && let Ok(to) =
            bytemuck::try_cast_slice_mut::<T, std::arch::x86_64::__m128i>(std::slice::from_mut(to))
    {
        for (to, &part) in to.iter_mut().zip(bytemuck::bytes_of(&vector).as_chunks::<16>().0) {
            // SAFETY: SSE2 is part of x86-64, `to` is aligned, and the caller fences.
            unsafe { std::arch::x86_64::_mm_stream_si128(to, bytemuck::cast(part)) };
        }
        return;
    }
    *to = vector;
}

#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub(super) fn has_avx(level: Level) -> bool {
    #[cfg(target_arch = "x86_64")]
    return level.as_avx2().is_some();
    #[cfg(not(target_arch = "x86_64"))]
    return false;
}

/// Orders this thread's streaming stores before whatever it does next.
pub(super) fn fence() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}
