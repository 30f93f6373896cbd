//! Slices of any type, read and written as f32 or as f64.
//!
//! Kernels widen a cache-sized run at a time through these, so each is written once, for f32.

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::{Simd, dispatch};
use half::f16;
use half::slice::HalfFloatSliceExt;
use rayon::prelude::*;

use super::dtype::{TF32_BITS, nearest_tf32};
use super::{DType, bfloat, fp8};
use crate::isa;

#[derive(Clone, Copy)]
pub(crate) struct Floats<'a> {
    dtype: DType,
    bytes: &'a [u8],
}

impl<'a> Floats<'a> {
    pub fn new(dtype: DType, bytes: &'a [u8]) -> Self {
        Self { dtype, bytes }
    }

    #[inline(always)]
    pub fn dtype(self) -> DType {
        self.dtype
    }

    pub fn len(self) -> usize {
        self.bytes.len() / self.dtype.size()
    }

    /// The elements from `start` on.
    #[inline(always)]
    pub fn from(self, start: usize) -> Self {
        Self { bytes: &self.bytes[start * self.dtype.size()..], ..self }
    }

    #[inline(always)]
    pub fn as_f32(self) -> Option<&'a [f32]> {
        (self.dtype == DType::F32).then(|| cast_slice(self.bytes))
    }

    /// The elements as they are stored.
    #[inline(always)]
    pub fn stored<T: bytemuck::Pod>(self) -> &'a [T] {
        cast_slice(self.bytes)
    }

    /// An address in each cache line of the first `length` elements.
    #[inline(always)]
    pub fn cache_lines(self, length: usize) -> impl Iterator<Item = *const u8> {
        let start = self.bytes.as_ptr();
        (0..length * self.dtype.size()).step_by(64).map(move |offset| start.wrapping_add(offset))
    }

    /// The address of the first element, and the bytes of each.
    #[inline(always)]
    pub fn start_and_size(self) -> (*const u8, usize) {
        (self.bytes.as_ptr(), self.dtype.size())
    }

    /// The first `spare.len()` elements as f32: in place if they already are, else in `spare`.
    #[inline(always)]
    pub fn widened<'s>(self, spare: &'s mut [f32]) -> &'s [f32]
    where
        'a: 's,
    {
        if let Some(values) = self.as_f32() {
            return &values[..spare.len()];
        }
        self.widen_into(spare);
        spare
    }

    /// Fills `values` with the first elements.
    pub fn widen_into(self, values: &mut [f32]) {
        let bytes = &self.bytes[..values.len() * self.dtype.size()];
        match self.dtype {
            DType::F16 => widen_f16(cast_slice(bytes), values),
            DType::BF16 => {
                dispatch!(isa::level(), simd => bfloat::widen(simd, cast_slice(bytes), values))
            }
            DType::F32 => values.copy_from_slice(cast_slice(bytes)),
            DType::F64 => map(cast_slice(bytes), values, |own: f64| own as f32),
            DType::TF32 => {
                map(cast_slice(bytes), values, |own: u32| f32::from_bits(own & TF32_BITS))
            }
            DType::FP8 => map(bytes, values, fp8::widen),
            DType::I8 => map(cast_slice(bytes), values, |own: i8| own.into()),
            DType::I32 => map(cast_slice(bytes), values, |own: i32| own as f32),
            DType::I64 => map(cast_slice(bytes), values, |own: i64| own as f32),
        }
    }

    /// Fills `values` with the first elements, exactly but for an i64 past 2^53.
    pub fn read_f64(self, values: &mut [f64]) {
        let bytes = &self.bytes[..values.len() * self.dtype.size()];
        match self.dtype {
            DType::F64 => values.copy_from_slice(cast_slice(bytes)),
            DType::F32 => map(cast_slice(bytes), values, |own: f32| own.into()),
            DType::I32 => map(cast_slice(bytes), values, |own: i32| own.into()),
            DType::I64 => map(cast_slice(bytes), values, |own: i64| own as f64),
            DType::F16 | DType::BF16 | DType::TF32 | DType::FP8 | DType::I8 => {
                let mut spare = [0.0; RUN];
                for (run, values) in values.chunks_mut(RUN).enumerate() {
                    map(
                        self.from(run * RUN).widened(&mut spare[..values.len()]),
                        values,
                        f64::from,
                    );
                }
            }
        }
    }

    /// The first `count` elements.
    pub fn to_f64(self, count: usize) -> Vec<f64> {
        let mut values = vec![0.0; count];
        self.read_f64(&mut values);
        values
    }
}

pub(crate) struct FloatsMut<'a> {
    dtype: DType,
    bytes: &'a mut [u8],
}

impl<'a> FloatsMut<'a> {
    pub fn new(dtype: DType, bytes: &'a mut [u8]) -> Self {
        Self { dtype, bytes }
    }

    pub fn len(&self) -> usize {
        self.bytes.len() / self.dtype.size()
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn as_floats(&self) -> Floats<'_> {
        Floats::new(self.dtype, self.bytes)
    }

    pub fn reborrow(&mut self) -> FloatsMut<'_> {
        FloatsMut::new(self.dtype, self.bytes)
    }

    /// The elements as they are stored.
    pub fn stored<T: bytemuck::Pod>(self) -> &'a mut [T] {
        cast_slice_mut(self.bytes)
    }

    pub fn chunks(self, length: usize) -> impl Iterator<Item = FloatsMut<'a>> {
        let Self { dtype, bytes } = self;
        bytes.chunks_mut(length * dtype.size()).map(move |bytes| Self { dtype, bytes })
    }

    /// Stores the first of `values` in every element, rounded to nearest even.
    pub fn convert_from(&mut self, values: Floats) {
        let (mut single, mut double) = ([0.0; RUN], [0.0; RUN]);
        for start in (0..self.len()).step_by(RUN) {
            let (length, values) = (RUN.min(self.len() - start), values.from(start));
            if values.dtype.fits_f32() {
                self.narrow_from(start, values.widened(&mut single[..length]));
            } else {
                values.read_f64(&mut double[..length]);
                self.write_f64(start, &double[..length]);
            }
        }
    }

    pub fn par_chunks(self, length: usize) -> impl IndexedParallelIterator<Item = FloatsMut<'a>> {
        let Self { dtype, bytes } = self;
        bytes.par_chunks_mut(length * dtype.size()).map(move |bytes| Self { dtype, bytes })
    }

    /// Lets `produce` compute the `spare.len()` elements from `start`: in place if they are f32.
    #[inline(always)]
    pub fn write(&mut self, start: usize, spare: &mut [f32], produce: impl FnOnce(&mut [f32])) {
        let in_place = self.dtype == DType::F32;
        let length = spare.len();
        produce(if in_place { &mut cast_slice_mut(self.bytes)[start..][..length] } else { spare });
        if !in_place {
            self.narrow_from(start, spare);
        }
    }

    /// As [`FloatsMut::narrow_from`] on all of it, for short rows in code that is dispatched already.
    #[inline(always)]
    pub fn narrow_row(mut self, simd: impl Simd, values: &[f32]) {
        if self.dtype == DType::BF16 {
            bfloat::narrow(simd, values, &mut cast_slice_mut(self.bytes)[..values.len()])
        } else {
            self.narrow_from(0, values)
        }
    }

    /// Stores `values` from `start` on, rounded to nearest even.
    pub fn narrow_from(&mut self, start: usize, values: &[f32]) {
        let size = self.dtype.size();
        let bytes = &mut self.bytes[start * size..][..values.len() * size];
        match self.dtype {
            DType::F16 => narrow_f16(values, cast_slice_mut(bytes)),
            DType::BF16 => {
                dispatch!(isa::level(), simd => bfloat::narrow(simd, values, cast_slice_mut(bytes)))
            }
            DType::F32 => bytes.copy_from_slice(cast_slice(values)),
            DType::F64 => map(values, cast_slice_mut(bytes), f64::from),
            DType::TF32 => map(values, cast_slice_mut(bytes), nearest_tf32),
            DType::FP8 => map(values, bytes, fp8::narrow),
            DType::I8 => map(values, cast_slice_mut(bytes), |own| own.round_ties_even() as i8),
            DType::I32 => map(values, cast_slice_mut(bytes), |own| own.round_ties_even() as i32),
            DType::I64 => map(values, cast_slice_mut(bytes), |own| own.round_ties_even() as i64),
        }
    }

    /// The same from f64. A whole type takes its nearest value.
    pub fn write_f64(&mut self, start: usize, values: &[f64]) {
        let size = self.dtype.size();
        let bytes = &mut self.bytes[start * size..][..values.len() * size];
        match self.dtype {
            DType::F64 => bytes.copy_from_slice(cast_slice(values)),
            DType::I8 => map(values, cast_slice_mut(bytes), |own| own.round_ties_even() as i8),
            DType::I32 => map(values, cast_slice_mut(bytes), |own| own.round_ties_even() as i32),
            DType::I64 => map(values, cast_slice_mut(bytes), |own| own.round_ties_even() as i64),
            DType::F32 | DType::F16 | DType::BF16 | DType::TF32 | DType::FP8 => {
                let mut spare = [0.0; RUN];
                for (run, values) in values.chunks(RUN).enumerate() {
                    map(values, &mut spare, |own| own as f32);
                    self.narrow_from(start + run * RUN, &spare[..values.len()]);
                }
            }
        }
    }
}

/// Elements that pass through f32 at a time, on their way to or from f64.
const RUN: usize = 256;

#[inline(always)]
fn map<A: Copy, B>(from: &[A], to: &mut [B], convert: impl Fn(A) -> B) {
    to.iter_mut().zip(from).for_each(|(to, &from)| *to = convert(from));
}

fn widen_f16(halves: &[f16], values: &mut [f32]) {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = isa::level().as_avx2() {
        return f16c::widen(avx2, halves, values);
    }
    halves.convert_to_f32_slice(values);
}

fn narrow_f16(values: &[f32], halves: &mut [f16]) {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = isa::level().as_avx2() {
        return f16c::narrow(avx2, values, halves);
    }
    halves.convert_from_f32_slice(values);
}

/// `half` makes a call for every eight elements; here the instruction sits inside the loop.
#[cfg(target_arch = "x86_64")]
mod f16c {
    use std::arch::x86_64::{_MM_FROUND_TO_NEAREST_INT, _mm256_cvtph_ps, _mm256_cvtps_ph};

    use super::{HalfFloatSliceExt, f16};

    fearless_simd::kernel!(
        pub fn widen(_avx2: Avx2, halves: &[f16], values: &mut [f32]) {
            let (halves, last_halves) = halves.as_chunks::<8>();
            let (values, last_values) = values.as_chunks_mut::<8>();
            for (value, &half) in values.iter_mut().zip(halves) {
                *value = bytemuck::cast(_mm256_cvtph_ps(bytemuck::cast(half)));
            }
            last_halves.convert_to_f32_slice(last_values);
        }
    );

    fearless_simd::kernel!(
        pub fn narrow(_avx2: Avx2, values: &[f32], halves: &mut [f16]) {
            let (values, last_values) = values.as_chunks::<8>();
            let (halves, last_halves) = halves.as_chunks_mut::<8>();
            for (half, &value) in halves.iter_mut().zip(values) {
                *half = bytemuck::cast(_mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(
                    bytemuck::cast(value),
                ));
            }
            last_halves.convert_from_f32_slice(last_values);
        }
    );
}

#[cfg(test)]
mod tests {
    use half::{bf16, f16};

    use crate::{Array, DType};

    #[test]
    fn conversions_agree_with_the_half_crate_on_ties_subnormals_and_specials() {
        let tails = [0, 1, 0xfff, 0x1000, 0x1001, 0x3000, 0x7fff, 0x8000, 0x8001, 0xffff];
        let values: Vec<f32> = (0..=0xffffu32)
            .flat_map(|top| tails.map(|tail| f32::from_bits(top << 16 | tail)))
            .chain([1.0; 3])
            .collect();
        let array = Array::from_f32(&[values.len()], &values).unwrap();
        let through_f16 = array.to_dtype(DType::F16).unwrap().to_f32();
        let through_bf16 = array.to_dtype(DType::BF16).unwrap().to_f32();
        let same = |a: f32, b: f32| a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan());
        for (index, &value) in values.iter().enumerate() {
            assert!(same(through_f16[index], f16::from_f32(value).to_f32()), "{value:e}");
            assert!(same(through_bf16[index], bf16::from_f32(value).to_f32()), "{value:e}");
        }
    }
}
