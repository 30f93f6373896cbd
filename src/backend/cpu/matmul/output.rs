//! Turns rows of accumulators into the stored result.

use std::cell::RefCell;
use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch};

use super::epilogue::Accumulators;
use super::operand::Operand;
use super::pack::OperandBlock;
use super::packing::Word;
use super::tile::OutputTile;
use crate::backend::cpu::disjoint::Disjoint;
use crate::backend::cpu::vectors::{prefetch, prefetch_to_write};
use crate::op::{Product, Slot};
use crate::tensor::DType;
use crate::tensor::convert::{Floats, FloatsMut};

/// The side of the blocks in which a triangle is mirrored.
const MIRROR: usize = 48;

/// The rows and columns of the result that a swapped product finishes at a time.
const TURNED: [usize; 2] = [32, 64];

type Transposed = [f32; MIRROR * MIRROR];
thread_local!(static TRANSPOSED: RefCell<Transposed> = const { RefCell::new([0.0; MIRROR * MIRROR]) });

pub(super) struct Output<'a> {
    level: Level,
    product: &'a Product,
    addends: Vec<(Floats<'a>, f64)>,
    bias: Option<Floats<'a>>,
    out: Disjoint<'a>,
    /// Whether the accumulators are the result as they stand.
    is_copy: bool,
}

impl<'a> Output<'a> {
    pub fn new<'r: 'a>(
        level: Level,
        product: &'a Product,
        read: impl Fn(Slot) -> Floats<'r>,
        out: FloatsMut<'a>,
    ) -> Self {
        let addends = product.addends.iter().map(|&(slot, weight)| (read(slot), weight)).collect();
        let bias = product.bias.map(read);
        let is_copy = out.dtype() == out.dtype().compute()
            && (product.alpha, product.diagonal) == (1.0, 0.0)
            && !(product.relu || product.symmetric || bias.is_some())
            && product.addends.is_empty();
        Self { level, product, addends, bias, out: Disjoint::new(out), is_copy }
    }

    /// Where a tile's first sum belongs, if the accumulators are the result as they stand.
    pub fn accumulators_in_place<W>(&self, tile: &OutputTile) -> Option<*mut W> {
        let first = self.position(tile.matrix, tile.rows.start, tile.cols.start);
        self.is_copy.then(|| self.out.address(first).cast())
    }

    /// Finishes and stores some rows of a tile. Of a symmetric result it takes what lies on and
    /// below the diagonal, and stores the mirror image too.
    ///
    /// # Safety
    /// No other thread may be writing a tile that overlaps these rows of this one.
    pub unsafe fn write<W: Word>(
        &self,
        tile: &OutputTile,
        rows: Range<usize>,
        acc: &mut [W],
        pitch: usize,
    ) {
        if self.is_copy {
            for (row, sums) in rows.zip(acc.chunks(pitch)) {
                let (first, length) =
                    (self.position(tile.matrix, row, tile.cols.start), tile.cols.len());
                // SAFETY: the range lies in the caller's rows of its tile.
                unsafe { self.out.values(first, length) }.copy_from_slice(&sums[..length]);
            }
            return;
        }
        let compute = self.product.shape.types().compute;
        // SAFETY: the caller's promise.
        dispatch!(self.level, simd => unsafe {
            if compute == DType::F32 {
                self.write_rows(simd, tile, rows, bytemuck::cast_slice_mut(acc), pitch)
            } else {
                self.write_through_f64(tile, rows, Floats::new(compute, bytemuck::cast_slice(acc)), pitch)
            }
        });
    }

    /// The same for some rows of a tile of the result's transpose.
    ///
    /// # Safety
    /// No other thread may be writing a tile that overlaps these rows of this one.
    pub unsafe fn write_transposed<W: Word>(
        &self,
        tile: &OutputTile,
        rows: Range<usize>,
        acc: &[W],
        pitch: usize,
    ) {
        let mut turned = [W::zeroed(); TURNED[0] * TURNED[1]];
        for left in rows.clone().step_by(TURNED[1]) {
            for top in tile.cols.clone().step_by(TURNED[0]) {
                let own = OutputTile {
                    rows: top..tile.cols.end.min(top + TURNED[0]),
                    cols: left..rows.end.min(left + TURNED[1]),
                    ..tile.clone()
                };
                let acc = &acc[(left - rows.start) * pitch + top - tile.cols.start..];
                let (mn, words) = (0..own.cols.len(), 0..own.rows.len());
                if size_of::<W>() == size_of::<f32>() {
                    let of = Operand::of_accumulators(bytemuck::cast_slice(acc), pitch);
                    OperandBlock { of, mn, words }.transpose(
                        self.level,
                        bytemuck::cast_slice_mut(&mut turned),
                        TURNED[1],
                    );
                } else {
                    itertools::iproduct!(mn, words).for_each(|(col, row)| {
                        turned[row * TURNED[1] + col] = acc[col * pitch + row]
                    });
                }
                // SAFETY: this is part of the transpose of what the caller owns.
                unsafe { self.write(&own, own.rows.clone(), &mut turned, TURNED[1]) };
            }
        }
    }

    /// For accumulators that f32 cannot hold. f64 holds each i32, and their sums too.
    #[inline(always)]
    unsafe fn write_through_f64(
        &self,
        tile: &OutputTile,
        rows: Range<usize>,
        acc: Floats,
        pitch: usize,
    ) {
        let Product { alpha, diagonal, relu, symmetric, .. } = *self.product;
        let (left, mut sums) = (tile.cols.start, vec![0.0; tile.cols.len()]);
        let mut spare = sums.clone();
        for (index, row) in rows.enumerate() {
            let end = if symmetric { tile.cols.end.min(row + 1) } else { tile.cols.end };
            let (sums, first) =
                (&mut sums[..end.saturating_sub(left)], self.position(tile.matrix, row, left));
            acc.from(index * pitch).read_f64(sums);
            sums.iter_mut().for_each(|sum| *sum *= alpha);
            let addends = self.addends.iter().map(|&(addend, weight)| (addend.from(first), weight));
            for (addend, weight) in addends.chain(self.bias.map(|bias| (bias.from(left), 1.0))) {
                addend.read_f64(&mut spare[..sums.len()]);
                sums.iter_mut().zip(&spare).for_each(|(sum, term)| *sum += weight * term);
            }
            if (left..end).contains(&row) {
                sums[row - left] += diagonal;
            }
            if relu {
                // Not `max`, which would swallow a NaN.
                sums.iter_mut().for_each(|sum| *sum = if *sum < 0.0 { 0.0 } else { *sum });
            }
            // SAFETY: the range lies in the caller's rows of its tile.
            unsafe { self.out.floats(first, sums.len()) }.write_f64(0, sums);
            for (col, &sum) in (left..row).zip(&*sums).filter(|_| symmetric) {
                // SAFETY: as in `mirror`. Only a result in f64 is both symmetric and written here.
                (unsafe { self.out.values(self.position(tile.matrix, col, row), 1) })[0] = sum;
            }
        }
    }

    #[inline(always)]
    unsafe fn write_rows<S: Simd>(
        &self,
        simd: S,
        tile: &OutputTile,
        rows: Range<usize>,
        acc: &mut [f32],
        pitch: usize,
    ) {
        let (n, left) = (self.product.shape.n, tile.cols.start);
        let corner = self.position(tile.matrix, rows.start, left);
        let mut band =
            Accumulators { values: acc, pitch, rows: rows.clone(), tile, product: self.product };
        let addends =
            self.addends.iter().map(|&(addend, weight)| (addend.from(corner), n, weight as f32));
        let mut addends = addends.chain(self.bias.map(|bias| (bias.from(left), 0, 1.0)));
        match addends.next() {
            Some(first) => band.add(simd, self.product.alpha as f32, first),
            None => band.scale(),
        }
        for addend in addends {
            band.add(simd, 1.0, addend);
        }
        band.add_diagonal_and_rectify();
        for index in 0..rows.len() {
            let values = &band.values[index * pitch..][..band.length(index)];
            // SAFETY: the range lies in the caller's rows of its tile.
            unsafe { self.out.floats(corner + index * n, values.len()) }.narrow_row(simd, values);
        }
        if self.product.symmetric {
            TRANSPOSED.with_borrow_mut(|transposed| {
                // SAFETY: the caller's promise.
                simd.vectorize(
                    #[inline(always)]
                    || unsafe { self.mirror(simd, &band, transposed) },
                )
            });
        }
    }

    /// # Safety
    /// No other thread may be writing a tile that overlaps the band.
    #[inline(always)]
    unsafe fn mirror<S: Simd>(&self, simd: S, band: &Accumulators, transposed: &mut [f32]) {
        let Accumulators { rows, tile, .. } = band;
        let of = Operand::of_accumulators(band.values, band.pitch);
        for top in rows.clone().step_by(MIRROR) {
            let bottom = rows.end.min(top + MIRROR);
            for left in (tile.cols.start..tile.cols.end.min(bottom)).step_by(MIRROR) {
                let right = tile.cols.end.min(left + MIRROR);
                let mn = top - rows.start..bottom - rows.start;
                let words = left - tile.cols.start..right - tile.cols.start;
                OperandBlock { of, mn, words }.transpose(self.level, transposed, MIRROR);
                for (col, values) in (left..right.min(bottom)).zip(transposed.chunks(MIRROR)) {
                    let first = top.max(col + 1);
                    let values = &values[first - top..bottom - top];
                    // SAFETY: this is the mirror image of elements that the caller owns strictly
                    // below the diagonal, and nothing else is written above it.
                    unsafe {
                        self.out.floats(self.position(tile.matrix, col, first), values.len())
                    }
                    .narrow_row(simd, values);
                }
            }
        }
    }

    /// Asks for the memory that `write` will need for a register tile. A tile's rows are too short
    /// for the hardware to follow, and another core may hold them.
    pub fn prefetch(&self, matrix: usize, rows: Range<usize>, cols: Range<usize>) {
        let (n, corner) = (self.product.shape.n, self.position(matrix, rows.start, cols.start));
        let walk =
            |(start, size): (*const u8, usize), corner: usize, height: usize, width: usize| {
                let first = start.wrapping_add(corner * size);
                cache_lines(first, n * size, height, width * size)
            };
        let out = self.out.start_and_size();
        walk(out, corner, rows.len(), cols.len()).for_each(prefetch_to_write);
        for (addend, _) in &self.addends {
            walk(addend.start_and_size(), corner, rows.len(), cols.len()).for_each(prefetch);
        }
        // The mirror images of several register tiles share a cache line.
        let first = rows.start.next_multiple_of(16);
        if self.product.symmetric && first < rows.end {
            let corner = self.position(matrix, cols.start, first);
            walk(out, corner, cols.len(), rows.end - first).for_each(prefetch_to_write);
        }
    }

    fn position(&self, matrix: usize, row: usize, col: usize) -> usize {
        (matrix * self.product.shape.m + row) * self.product.shape.n + col
    }
}

/// An address in each cache line of some rows.
#[inline(always)]
fn cache_lines(
    first: *const u8,
    pitch: usize,
    rows: usize,
    bytes: usize,
) -> impl Iterator<Item = *const u8> {
    let column = move |line: usize| (0..rows).map(move |row| row * pitch + 64 * line);
    (0..bytes.div_ceil(64)).flat_map(column).map(move |offset| first.wrapping_add(offset))
}
