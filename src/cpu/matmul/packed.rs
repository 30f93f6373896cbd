//! The loop nest and micro-kernel for products that arithmetic bounds.
//!
//! A block of B is packed into panels that stay in the L2 cache. Strips of six rows of A, packed or
//! in place, sweep across it from L1, each with a tile of sums in registers. Between blocks the
//! sums wait in f32 scratch, so half types are rounded once.

use fearless_simd::prelude::*;

use super::operand::Operand;
use super::{Emit, Tile, WORKSPACE};
use crate::cpu::{has_32_registers, prefetch};

/// Rows of the register tile.
pub(super) const STRIP: usize = 6;
/// Rows that are transposed, and finished, at a time.
const BAND: usize = 8 * STRIP;
/// Terms in a block of B.
const DEPTH: usize = 256;
/// The extra cache line keeps the rows of a strip in different cache sets.
const A_PITCH: usize = DEPTH + 16;
pub(super) const MAX_COLS: usize = 256;
pub(super) const MAX_ROWS: usize = 32 * BAND;

const _: () = assert!((DEPTH + MAX_ROWS) * MAX_COLS + BAND * A_PITCH <= WORKSPACE);

/// Computes a tile. Of a `symmetric` result, the sums above the diagonal are left undefined.
#[inline(always)]
pub(super) fn multiply<S: Simd>(
    simd: S,
    operands: [Operand; 2],
    symmetric: bool,
    tile: &Tile,
    scratch: &mut [f32],
    emit: Emit,
) {
    if const { has_32_registers::<S>() } {
        multiply_with::<S, 4>(simd, operands, symmetric, tile, scratch, emit);
    } else {
        multiply_with::<S, 2>(simd, operands, symmetric, tile, scratch, emit);
    }
}

/// With `VECTORS` vectors across the register tile.
#[inline(always)]
pub(super) fn multiply_with<S: Simd, const VECTORS: usize>(
    simd: S,
    [a, b]: [Operand; 2],
    symmetric: bool,
    tile: &Tile,
    scratch: &mut [f32],
    emit: Emit,
) {
    let width = VECTORS * S::f32s::LEN;
    let (panels, scratch) = scratch.split_at_mut(DEPTH * MAX_COLS);
    let (strips, sums) = scratch.split_at_mut(BAND * A_PITCH);
    let pitch = tile.cols.len().next_multiple_of(width);
    let blocks = tile.k.len().div_ceil(DEPTH).max(1);

    for block in 0..blocks {
        let edge = |block: usize| {
            tile.k.start + (tile.k.len().div_ceil(16) * block / blocks * 16).min(tile.k.len())
        };
        let k = edge(block)..edge(block + 1);
        if !k.is_empty() {
            b.pack_panels(simd, tile.cols.clone(), k.clone(), width, panels);
        }
        for band in tile.rows.clone().step_by(BAND) {
            let band_end = tile.rows.end.min(band + BAND);
            let sums = &mut sums[if blocks == 1 { 0 } else { (band - tile.rows.start) * pitch }..];
            if !a.k_major && !k.is_empty() {
                a.pack_lines(simd, band..band_end, k.clone(), strips, A_PITCH);
            }
            for row in (band..band_end).step_by(STRIP) {
                let lines = row..band_end.min(row + STRIP);
                let strip = match a.lines_in_place(lines.clone(), k.clone()) {
                    Some(strip) => strip,
                    None => {
                        if a.k_major {
                            a.pack_lines(simd, lines, k.clone(), strips, A_PITCH);
                        }
                        let first = if a.k_major { 0 } else { row - band };
                        std::array::from_fn(|line| &strips[(first + line) * A_PITCH..])
                    }
                };
                let cols = if symmetric {
                    (row + STRIP).saturating_sub(tile.cols.start).min(pitch)
                } else {
                    pitch
                };
                for (index, col) in (0..cols).step_by(width).enumerate() {
                    // Each panel fetches a row of the next strip.
                    if a.k_major && index < STRIP && row + STRIP + index < tile.rows.end {
                        a.at(row + STRIP + index, k.start).cache_lines(k.len()).for_each(prefetch);
                    }
                    let panel = &panels[col * k.len()..][..width * k.len()];
                    micro_kernel::<S, VECTORS>(
                        simd,
                        strip,
                        panel,
                        &mut sums[(row - band) * pitch + col..],
                        pitch,
                        block > 0,
                    );
                }
            }
            if block + 1 == blocks {
                emit(band, band_end - band, sums, pitch);
            }
        }
    }
}

/// Multiplies a strip by a panel, and stores the register tile in `sums` or adds it there.
#[inline(always)]
fn micro_kernel<S: Simd, const VECTORS: usize>(
    simd: S,
    strip: [&[f32]; STRIP],
    panel: &[f32],
    sums: &mut [f32],
    pitch: usize,
    add: bool,
) {
    const UNROLL: usize = 4;
    let lanes = S::f32s::LEN;
    let width = VECTORS * lanes;
    let depth = (panel.len() / width).min(DEPTH);
    for line in strip {
        assert!(line.len() >= depth);
    }
    let sums = &mut sums[..(STRIP - 1) * pitch + width];
    for row in 0..STRIP {
        prefetch(&sums[row * pitch]);
    }

    let mut tile = [[S::f32s::splat(simd, 0.0); VECTORS]; STRIP];
    for (group, terms) in (0..depth / UNROLL).zip(panel.chunks_exact(UNROLL * width)) {
        for step in 0..UNROLL {
            let k = group * UNROLL + step;
            // SAFETY: `k` is below `depth`.
            unsafe { add_outer_product(simd, &mut tile, strip, k, &terms[step * width..]) };
        }
    }
    for k in depth - depth % UNROLL..depth {
        // SAFETY: as above.
        unsafe { add_outer_product(simd, &mut tile, strip, k, &panel[k * width..]) };
    }

    for (row, vectors) in tile.into_iter().enumerate() {
        let sums = &mut sums[row * pitch..][..width];
        for (index, vector) in vectors.into_iter().enumerate() {
            let sums = &mut sums[index * lanes..][..lanes];
            if add { vector + S::f32s::from_slice(simd, sums) } else { vector }.store_slice(sums);
        }
    }
}

/// # Safety
/// Each line of `strip` must have a term `k`. Checks in this loop would halve its speed.
#[inline(always)]
unsafe fn add_outer_product<S: Simd, const VECTORS: usize>(
    simd: S,
    tile: &mut [[S::f32s; VECTORS]; STRIP],
    strip: [&[f32]; STRIP],
    k: usize,
    terms: &[f32],
) {
    let lanes = S::f32s::LEN;
    for (row, sums) in tile.iter_mut().enumerate() {
        // SAFETY: the caller's promise.
        let left = S::f32s::splat(simd, unsafe { *strip[row].get_unchecked(k) });
        for (index, sum) in sums.iter_mut().enumerate() {
            *sum = left.mul_add(S::f32s::from_slice(simd, &terms[index * lanes..][..lanes]), *sum);
        }
    }
}
