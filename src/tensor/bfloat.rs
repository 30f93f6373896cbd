//! Conversions of bf16, sixteen at a time. The compiler's own loops would leave much of a short row to scalar code.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, u16x16, u32x16};
use half::bf16;

const LANES: usize = 16;

#[inline(always)]
pub(crate) fn widen_one(half: u16) -> f32 {
    f32::from_bits(u32::from(half) << 16)
}

#[inline(always)]
pub(crate) fn widen_vector<S: Simd>(simd: S, halves: &[u16; LANES]) -> f32x16<S> {
    let halves = u16x16::load_array(simd, *halves);
    (halves.combine(halves).widen().0 << 16).bitcast()
}

#[inline(always)]
fn narrow_vector<S: Simd>(simd: S, values: &[f32; LANES]) -> [u16; LANES] {
    let values = f32x16::load_array(simd, *values);
    let bits: u32x16<S> = values.bitcast();
    let halves = values.is_nan().select(bits | 0x40_0000, bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    halves.narrow(halves).split().0.to_array()
}

/// The slices are equally long. Their last vector starts early.
#[inline(always)]
pub(super) fn widen<S: Simd>(simd: S, halves: &[u16], values: &mut [f32]) {
    let (Some(last), Some(last_values)) = (halves.last_chunk(), values.last_chunk_mut()) else {
        return values.iter_mut().zip(halves).for_each(|(value, &half)| *value = widen_one(half));
    };
    *last_values = widen_vector(simd, last).to_array();
    for (halves, values) in halves.as_chunks().0.iter().zip(values.as_chunks_mut().0) {
        *values = widen_vector(simd, halves).to_array();
    }
}

/// The reverse, to nearest even.
#[inline(always)]
pub(super) fn narrow<S: Simd>(simd: S, values: &[f32], halves: &mut [u16]) {
    let (Some(last), Some(last_halves)) = (values.last_chunk(), halves.last_chunk_mut()) else {
        return halves
            .iter_mut()
            .zip(values)
            .for_each(|(half, &value)| *half = bf16::from_f32(value).to_bits());
    };
    *last_halves = narrow_vector(simd, last);
    for (values, halves) in values.as_chunks().0.iter().zip(halves.as_chunks_mut().0) {
        *halves = narrow_vector(simd, values);
    }
}
