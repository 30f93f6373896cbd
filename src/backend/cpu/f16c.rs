//! Converts f16 in x86's widest vectors.

use std::arch::x86_64::*;

use bytemuck::cast;
use fearless_simd::f32x16;
use fearless_simd::prelude::*;
use half::f16;

use super::stored::Stored;

#[derive(Clone, Copy)]
pub(super) struct F16(pub fearless_simd::Avx2);

impl F16 {
    /// `halves` has one for each lane.
    #[inline(always)]
    pub fn narrow<S: Simd>(self, simd: S, values: S::f32s, halves: &mut [u16]) {
        match (simd.level().as_avx512(), values.as_slice().try_into(), values.as_slice().try_into())
        {
            (Some(avx512), Ok(values), _) => {
                halves.copy_from_slice(&narrow_sixteen(avx512, values))
            }
            (.., Ok(values)) => halves.copy_from_slice(&narrow_eight(self.0, values)),
            _ => unreachable!("with AVX2 a vector has eight lanes or more"),
        }
    }
}

fearless_simd::kernel!(
    #[inline(always)]
    fn narrow_eight(_avx2: Avx2, values: [f32; 8]) -> [u16; 8] {
        cast(_mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(cast(values)))
    }
);

fearless_simd::kernel!(
    #[inline(always)]
    fn narrow_sixteen(avx512: Avx512, values: [f32; 16]) -> [u16; 16] {
        cast(_mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(
            f32x16::load_array(avx512, values).into(),
        ))
    }
);

impl Stored for F16 {
    type Element = f16;

    #[inline(always)]
    fn vector<S: Simd>(self, simd: S, elements: &[f16]) -> S::f32s {
        match (simd.level().as_avx512(), elements.try_into(), elements.try_into()) {
            (Some(avx512), Ok(&halves), _) => S::f32s::from_slice(simd, &sixteen(avx512, halves)),
            (.., Ok(&halves)) => S::f32s::from_slice(simd, &eight(self.0, halves)),
            _ => unreachable!("with AVX2 a vector has eight lanes or more"),
        }
    }

    #[inline(always)]
    fn value(self, element: f16) -> f32 {
        element.to_f32()
    }
}

fearless_simd::kernel!(
    #[inline(always)]
    fn eight(_avx2: Avx2, halves: [f16; 8]) -> [f32; 8] {
        cast(_mm256_cvtph_ps(cast(halves)))
    }
);

fearless_simd::kernel!(
    #[inline(always)]
    fn sixteen(avx512: Avx512, halves: [f16; 16]) -> [f32; 16] {
        f32x16::<fearless_simd::Avx512>::simd_from(avx512, _mm512_cvtph_ps(cast(halves))).to_array()
    }
);
