//! Products with a thin result, which memory bounds: the large operand is read once, in place and
//! in the order in which it is stored, and only the thin one is packed.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::operand::Operand;
use super::pack;
use super::tile::{Emit, OutputTile};
use crate::backend::cpu::stored::{self, Stored};
use crate::backend::cpu::vectors::prefetch;
use crate::op::ProductShape;
use crate::tensor::DType;

/// The limits of a tile. They divide by the units in which tiles are cut, either way round.
pub(super) const MAX_THIN: usize = 48;
pub(super) const MAX_LONG: usize = 3072;
pub(super) const ROW_UNIT: usize = 2 * DOT_ROWS;

/// This much of K is taken at a time, which is long enough for the hardware to prefetch.
const KC: usize = 4096;
/// More than two thin rows stay in the L1 cache only if they are this short.
const SHORT_KC: usize = 1024;
const THIN_PITCH: usize = KC + 16;
/// Rows of the large operand in a register tile of dot products.
const DOT_ROWS: usize = 3;
/// Stored rows of the large operand that are added to the accumulators at a time.
const AXPY_ROWS: usize = 8;

/// A thread's scratch memory, in f32s.
pub(super) const WORKSPACE: usize = MAX_THIN * (THIN_PITCH + 2 * MAX_LONG) + AXPY_ROWS * MAX_LONG;

/// Whether this kernel beats the packed one.
pub(super) fn suits(shape: &ProductShape) -> bool {
    shape.k >= 64 && shape.m.min(shape.n) <= 8
}

pub(super) fn multiply(
    level: Level,
    [a, b]: [Operand; 2],
    shape: &ProductShape,
    tile: &OutputTile,
    scratch: &mut [f32],
    emit: Emit<f32>,
) {
    let (a_is_large, thin_side) = (shape.m >= shape.n, shape.m.min(shape.n));
    let ((large, long), (thin, few)) = if a_is_large {
        ((a, &tile.rows), (b, &tile.cols))
    } else {
        ((b, &tile.cols), (a, &tile.rows))
    };
    let (packed, scratch) = scratch.split_at_mut(MAX_THIN * THIN_PITCH);
    let (spare, scratch) = scratch.split_at_mut(AXPY_ROWS * MAX_LONG);
    let (acc, transposed) = scratch.split_at_mut(MAX_THIN * MAX_LONG);
    // One row of accumulators for each thin row.
    let pitch = long.len().next_multiple_of(16);
    let acc = &mut acc[..few.len() * pitch];
    acc.fill(0.0);

    let kc = if thin_side > 2 { SHORT_KC } else { KC };
    for start in tile.k.clone().step_by(kc) {
        let k = start..tile.k.end.min(start + kc);
        let thin = pack::OperandBlock { of: thin, mn: few.clone(), words: k.clone() };
        thin.pack_rows(level, packed, THIN_PITCH);
        let block = ThinProduct { large, long: long.clone(), k, thin: packed, acc_pitch: pitch };
        let dtype = large.at(0, 0).dtype();
        #[cfg(target_arch = "x86_64")]
        if let Some(avx2) = level.as_avx2().filter(|_| dtype == DType::F16) {
            block.add(level, crate::backend::cpu::f16c::F16(avx2), spare, acc);
            continue;
        }
        if dtype == DType::BF16 {
            block.add(level, stored::Bf16, spare, acc)
        } else {
            block.add(level, stored::Widened, spare, acc)
        }
    }

    if a_is_large {
        let of = Operand::of_accumulators(acc, pitch);
        let acc = pack::OperandBlock { of, mn: 0..few.len(), words: 0..long.len() };
        acc.transpose(level, transposed, few.len());
        emit(long.start, long.len(), transposed, few.len());
    } else {
        emit(few.start, few.len(), acc, pitch);
    }
}

/// A K range of some rows of the large operand, and the same range of the packed thin one.
struct ThinProduct<'a> {
    large: Operand<'a>,
    long: Range<usize>,
    k: Range<usize>,
    thin: &'a [f32],
    acc_pitch: usize,
}

impl ThinProduct<'_> {
    fn add(&self, level: Level, stored: impl Stored, spare: &mut [f32], acc: &mut [f32]) {
        if self.large.k_major {
            dispatch!(level, simd => self.add_dots(simd, stored, spare, acc))
        } else {
            dispatch!(level, simd => self.add_rows(simd, stored, spare, acc))
        }
    }

    /// For a large operand whose rows are contiguous: each sum is a dot product.
    #[inline(always)]
    fn add_dots<S: Simd, T: Stored>(&self, simd: S, stored: T, spare: &mut [f32], acc: &mut [f32]) {
        let few = acc.len() / self.acc_pitch;
        for first in self.long.clone().step_by(DOT_ROWS) {
            let count = DOT_ROWS.min(self.long.end - first);
            let mut rows: [&[T::Element]; DOT_ROWS] = [&[]; DOT_ROWS];
            for (index, (row, spare)) in
                rows.iter_mut().zip(spare.chunks_mut(THIN_PITCH)).enumerate()
            {
                let values = self.large.at(first + index.min(count - 1), self.k.start);
                *row = stored.run(values, &mut spare[..self.k.len()]);
            }
            let has_more = first + 2 * DOT_ROWS <= self.long.end;
            let ahead = if has_more { DOT_ROWS * self.large.pitch_bytes() } else { 0 };
            let rows = DotRows { stored, rows, count, ahead };
            let mut done = 0;
            while done < few {
                let thin = &self.thin[done * THIN_PITCH..];
                let acc = &mut acc[done * self.acc_pitch + first - self.long.start..];
                done += match few - done {
                    1 => add_dot_tile::<S, T, 1>(simd, &rows, thin, acc, self.acc_pitch),
                    2 => add_dot_tile::<S, T, 2>(simd, &rows, thin, acc, self.acc_pitch),
                    3 | 5 | 6 => add_dot_tile::<S, T, 3>(simd, &rows, thin, acc, self.acc_pitch),
                    // AVX-512 has the registers for these.
                    8.. if S::f32s::LEN == 16 => {
                        add_dot_tile::<S, T, 8>(simd, &rows, thin, acc, self.acc_pitch)
                    }
                    _ => add_dot_tile::<S, T, 4>(simd, &rows, thin, acc, self.acc_pitch),
                };
            }
        }
    }

    /// For a large operand that is not k-major: each row of accumulators gains multiples of stored rows.
    #[inline(always)]
    fn add_rows<S: Simd, T: Stored>(&self, simd: S, stored: T, spare: &mut [f32], acc: &mut [f32]) {
        let whole = self.k.len() - self.k.len() % AXPY_ROWS;
        for first in (0..whole).step_by(AXPY_ROWS) {
            self.add_row_group::<S, T, AXPY_ROWS>(simd, stored, first, spare, acc);
        }
        for first in whole..self.k.len() {
            self.add_row_group::<S, T, 1>(simd, stored, first, spare, acc);
        }
    }

    #[inline(always)]
    fn add_row_group<S: Simd, T: Stored, const ROWS: usize>(
        &self,
        simd: S,
        stored: T,
        first: usize,
        spare: &mut [f32],
        acc: &mut [f32],
    ) {
        let (lanes, length) = (S::f32s::LEN, self.long.len());
        let mut rows: [&[T::Element]; ROWS] = [&[]; ROWS];
        for (index, (row, spare)) in rows.iter_mut().zip(spare.chunks_mut(MAX_LONG)).enumerate() {
            *row = stored.run(
                self.large.at(self.long.start, self.k.start + first + index),
                &mut spare[..length],
            );
        }
        let rows = rows.map(|row| &row[..length]);
        for (acc, thin) in acc.chunks_exact_mut(self.acc_pitch).zip(self.thin.chunks(THIN_PITCH)) {
            let acc = &mut acc[..length];
            let weights: [f32; ROWS] = std::array::from_fn(|row| thin[first + row]);
            for at in (0..length / lanes).map(|step| step * lanes) {
                let mut sum = S::f32s::from_slice(simd, &acc[at..at + lanes]);
                for (row, weight) in rows.into_iter().zip(weights) {
                    sum = stored.vector(simd, &row[at..at + lanes]).mul_add(weight, sum);
                }
                sum.store_slice(&mut acc[at..at + lanes]);
            }
            for at in length - length % lanes..length {
                acc[at] += rows
                    .iter()
                    .zip(weights)
                    .map(|(row, weight)| stored.value(row[at]) * weight)
                    .sum::<f32>();
            }
        }
    }
}

/// Rows of the large operand, of which the first `count` are distinct.
struct DotRows<'a, T: Stored> {
    stored: T,
    rows: [&'a [T::Element]; DOT_ROWS],
    count: usize,
    /// The bytes from each to the row that will take its place.
    ahead: usize,
}

/// Adds the dot products of some rows with `THIN` thin rows, and returns `THIN`.
#[inline(always)]
fn add_dot_tile<S: Simd, T: Stored, const THIN: usize>(
    simd: S,
    &DotRows { stored, rows, count, ahead }: &DotRows<T>,
    thin: &[f32],
    acc: &mut [f32],
    pitch: usize,
) -> usize {
    let (lanes, kc) = (S::f32s::LEN, rows[0].len().min(KC));
    let rows = rows.map(|row| &row[..kc]);
    let thin = &thin[..THIN * THIN_PITCH];
    let zero = S::f32s::splat(simd, 0.0);
    let mut tile = [[zero; DOT_ROWS]; THIN];
    // The fewer instructions a step has, the more loads a core keeps in flight. So there are no bounds checks,
    // and long rows of f32 are left to the hardware's prefetcher.
    let prefetches = THIN > 2 || size_of::<T::Element>() < size_of::<f32>();
    for at in (0..kc / lanes).map(|step| step * lanes) {
        let mut left = [zero; DOT_ROWS];
        for (left, row) in left.iter_mut().zip(rows) {
            if prefetches {
                prefetch(row.as_ptr().wrapping_add(at).wrapping_byte_add(ahead));
            }
            // SAFETY: the vector ends within the `kc` elements that each row has been cut to.
            *left = stored.vector(simd, unsafe { row.get_unchecked(at..at + lanes) });
        }
        for (index, dots) in tile.iter_mut().enumerate() {
            // SAFETY: likewise, since `kc` is less than the pitch of the `THIN` rows.
            let right = unsafe {
                thin.get_unchecked(index * THIN_PITCH + at..index * THIN_PITCH + at + lanes)
            };
            let right = S::f32s::from_slice(simd, right);
            for (dot, left) in dots.iter_mut().zip(left) {
                *dot = left.mul_add(right, *dot);
            }
        }
    }
    for (index, dots) in tile.into_iter().enumerate() {
        for (row, dot) in dots.into_iter().enumerate().take(count) {
            let rest = (kc - kc % lanes..kc)
                .map(|at| stored.value(rows[row][at]) * thin[index * THIN_PITCH + at]);
            acc[index * pitch + row] += dot.reduce_sum() + rest.sum::<f32>();
        }
    }
    THIN
}
