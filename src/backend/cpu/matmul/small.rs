//! Small products, for which packing would cost more than the arithmetic.
//!
//! Register tiles read both operands where they lie. A ragged edge needs no masks: the last vector of a row
//! starts early and repeats a few sums, and so may the last tile of a column.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x4, f32x8};

use super::operand::Operand;
use super::output::Output;
use super::pack::OperandBlock;
use super::scratch::SCRATCH;
use super::tile::{FLOPS_PER_THREAD, OutputTile};
use crate::Result;
use crate::backend::cpu::vectors::prefetch;
use crate::op::ProductShape;
use crate::tensor::View;
use crate::workers;

/// With no longer a side, B stays in the L1 cache.
const SIDE: usize = 64;
const NARROWEST: usize = 4;
/// Prefetches run at least this many bytes ahead.
const LEAST_AHEAD: usize = 2048;

pub(super) fn fits(shape: &ProductShape) -> bool {
    shape.dtype.fits_f32()
        && shape.m.max(shape.k) <= SIDE
        && shape.k > 0
        && (NARROWEST..=SIDE).contains(&shape.n)
}

/// Whether it beats the packed kernel, which may have an instruction for the type.
pub(super) fn suits(shape: &ProductShape, has_instruction: bool) -> bool {
    shape.m <= if has_instruction { SIDE / 2 } else { SIDE }
}

pub(super) fn multiply(
    level: Level,
    shape: &ProductShape,
    [a, b]: [&View; 2],
    output: &Output,
) -> Result<()> {
    let ProductShape { m, n, k, .. } = *shape;
    assert!(fits(shape));
    let (count, work) = (shape.count(), 2 * m * n * k + 16 * (m * k + k * n + m * n) + 1000);
    let each =
        (FLOPS_PER_THREAD as usize).div_ceil(work).max(count / (16 * rayon::current_num_threads()));
    workers::try_each((0..count).step_by(each), |_, first| {
        SCRATCH.with_borrow_mut(|scratch| {
            let (left, scratch) = scratch.words::<f32>(3 * SIDE * SIDE)?.split_at_mut(SIDE * SIDE);
            let (right, acc) = scratch.split_at_mut(SIDE * SIDE);
            dispatch!(level, simd => for matrix in first..count.min(first + each) {
                let [a, b] = Operand::pair(shape, a, b, matrix);
                let tile = OutputTile { matrix, rows: 0..m, cols: 0..n, k: 0..k, panels: 0 };
                let in_place = output.accumulators_in_place(&tile);
                let (a, b) = (in_rows(level, a, m, left), in_rows(level, b.turned(n), k, right));
                let product = Small::new([m, n, k], a, b, in_place.unwrap_or(acc.as_mut_ptr()));
                // SAFETY: the result has room for this matrix, as `acc` has, and no other thread has it.
                unsafe {
                    product.multiply(simd);
                    if in_place.is_none() {
                        output.write(&tile, 0..m, acc, n);
                    }
                }
            });
            Ok(())
        })
    })
}

/// Contiguous rows of f32, and their pitch.
#[inline(always)]
fn in_rows<'s>(
    level: Level,
    of: Operand<'s>,
    rows: usize,
    spare: &'s mut [f32],
) -> (&'s [f32], usize) {
    if let Some(stored) = of.f32_rows() {
        return stored;
    }
    let values = of.at(0, 0);
    if of.k_major && of.pitch_bytes() == of.k * values.dtype().size() {
        values.widen_into(&mut spare[..rows * of.k]);
    } else {
        OperandBlock { of, mn: 0..rows, words: 0..of.k }.pack_rows(level, spare, of.k);
    }
    (spare, of.k)
}

/// One product. A and B hold all their rows, and the rows of the result are dense.
#[derive(Clone, Copy)]
struct Small {
    sizes: [usize; 3],
    a: (*const f32, usize),
    b: (*const f32, usize),
    out: *mut f32,
}

impl Small {
    #[inline(always)]
    fn new(
        sizes @ [m, n, k]: [usize; 3],
        a: (&[f32], usize),
        b: (&[f32], usize),
        out: *mut f32,
    ) -> Self {
        assert!((m - 1) * a.1 + k <= a.0.len() && (k - 1) * b.1 + n <= b.0.len() && n >= NARROWEST);
        Self { sizes, a: (a.0.as_ptr(), a.1), b: (b.0.as_ptr(), b.1), out }
    }

    /// # Safety
    /// The operands must be alive, and the result must have room and be this thread's alone. So also below.
    #[inline(always)]
    unsafe fn multiply<S: Simd>(self, simd: S) {
        let (n, lanes) = (self.sizes[1], S::f32s::LEN);
        let has_32_registers = lanes == 16 || cfg!(target_arch = "aarch64");
        // SAFETY: the caller's promise, and no vector is longer than a row.
        unsafe {
            if n < lanes {
                return match n {
                    NARROWEST => self.columns::<S, f32x4<S>, 1, 4>(simd, 0),
                    ..8 => self.columns::<S, f32x4<S>, 2, 6>(simd, 0),
                    8 => self.columns::<S, f32x8<S>, 1, 8>(simd, 0),
                    _ => self.columns::<S, f32x8<S>, 2, 6>(simd, 0),
                };
            }
            for col in (0..n).step_by(lanes * if has_32_registers { 4 } else { 2 }) {
                match (n - col).div_ceil(lanes) {
                    1 => self.columns::<S, S::f32s, 1, 8>(simd, col),
                    3 if has_32_registers => self.columns::<S, S::f32s, 3, 6>(simd, col),
                    4.. if has_32_registers => self.columns::<S, S::f32s, 4, 6>(simd, col),
                    _ => self.columns::<S, S::f32s, 2, 6>(simd, col),
                }
            }
        }
    }

    /// All rows of `VECTORS` vectors from `col` on.
    #[inline(always)]
    unsafe fn columns<
        S: Simd,
        V: SimdFloat<S, Element = f32>,
        const VECTORS: usize,
        const ROWS: usize,
    >(
        self,
        simd: S,
        col: usize,
    ) {
        let [m, n, k] = self.sizes;
        let cols: [usize; VECTORS] =
            std::array::from_fn(|vector| (col + vector * V::LEN).min(n - V::LEN));
        // The next matrices arrive at an even pace while the first columns are multiplied.
        let (bytes, steps) = (4 * m.max(k) * n.max(k), m.div_ceil(ROWS) * k);
        let (mut ahead, pace) =
            (bytes.max(LEAST_AHEAD), if col == 0 { bytes.div_ceil(steps) } else { 0 });
        let mut row = 0;
        while row < m {
            // SAFETY: the caller's promise, and the tile ends within the rows.
            row = unsafe {
                match m - row {
                    5.. if m >= ROWS => self.tile::<S, V, VECTORS, ROWS>(
                        simd,
                        row.min(m - ROWS),
                        cols,
                        [ahead, pace],
                    ),
                    3.. if m >= 4 => {
                        self.tile::<S, V, VECTORS, 4>(simd, row.min(m - 4), cols, [ahead, pace])
                    }
                    2.. => self.tile::<S, V, VECTORS, 2>(simd, row, cols, [ahead, pace]),
                    _ => self.tile::<S, V, VECTORS, 1>(simd, row, cols, [ahead, pace]),
                }
            };
            ahead += k * pace;
        }
    }

    /// Returns the row after it.
    #[inline(always)]
    unsafe fn tile<
        S: Simd,
        V: SimdFloat<S, Element = f32>,
        const VECTORS: usize,
        const ROWS: usize,
    >(
        self,
        simd: S,
        top: usize,
        cols: [usize; VECTORS],
        [mut ahead, pace]: [usize; 2],
    ) -> usize {
        let Self { sizes: [_, n, k], a: (a, a_pitch), b: (b, b_pitch), out } = self;
        let zero = V::splat(simd, 0.0);
        let mut sums = [[zero; VECTORS]; ROWS];
        // SAFETY: the callers keep the tile within the matrices.
        unsafe {
            for step in 0..k {
                [a, b, out.cast_const()]
                    .into_iter()
                    .for_each(|start| prefetch(start.wrapping_byte_add(ahead)));
                ahead += pace;
                let mut right = [zero; VECTORS];
                for (right, col) in right.iter_mut().zip(cols) {
                    *right = V::from_slice(
                        simd,
                        std::slice::from_raw_parts(b.add(step * b_pitch + col), V::LEN),
                    );
                }
                for (row, sums) in sums.iter_mut().enumerate() {
                    let left = V::splat(simd, *a.add((top + row) * a_pitch + step));
                    for (sum, right) in sums.iter_mut().zip(right) {
                        *sum = left.mul_add(right, *sum);
                    }
                }
            }
            for (row, sums) in sums.into_iter().enumerate() {
                for (sum, col) in sums.into_iter().zip(cols) {
                    sum.store_slice(std::slice::from_raw_parts_mut(
                        out.add((top + row) * n + col),
                        V::LEN,
                    ));
                }
            }
        }
        top + ROWS
    }
}
