//! Reads each type into the CPU's widest vectors. A half type is widened in its register, so that the loads from
//! memory never pause.

use fearless_simd::prelude::*;

use crate::tensor::bfloat;
use crate::tensor::convert::Floats;

pub(super) trait Stored: Copy {
    type Element: bytemuck::Pod;

    /// The first `spare.len()` elements.
    #[inline(always)]
    fn run<'s>(self, values: Floats<'s>, spare: &'s mut [f32]) -> &'s [Self::Element] {
        &values.stored()[..spare.len()]
    }

    /// `elements` has one for each lane.
    fn vector<S: Simd>(self, simd: S, elements: &[Self::Element]) -> S::f32s;

    fn value(self, element: Self::Element) -> f32;
}

/// f32 as it lies, and any other type through memory.
#[derive(Clone, Copy)]
pub(super) struct Widened;

impl Stored for Widened {
    type Element = f32;

    #[inline(always)]
    fn run<'s>(self, values: Floats<'s>, spare: &'s mut [f32]) -> &'s [f32] {
        values.widened(spare)
    }

    #[inline(always)]
    fn vector<S: Simd>(self, simd: S, elements: &[f32]) -> S::f32s {
        S::f32s::from_slice(simd, elements)
    }

    #[inline(always)]
    fn value(self, element: f32) -> f32 {
        element
    }
}

#[derive(Clone, Copy)]
pub(super) struct Bf16;

impl Stored for Bf16 {
    type Element = u16;

    #[inline(always)]
    fn vector<S: Simd>(self, simd: S, elements: &[u16]) -> S::f32s {
        let mut halves = [0; 16];
        halves[..S::f32s::LEN].copy_from_slice(elements);
        S::f32s::from_slice(simd, &bfloat::widen_vector(simd, &halves).as_slice()[..S::f32s::LEN])
    }

    #[inline(always)]
    fn value(self, element: u16) -> f32 {
        bfloat::widen_one(element)
    }
}
