//! How a product is shared among threads: a pure function of its shape and their number.

use std::cmp::Reverse;
use std::ops::Range;

use super::kernel::LoopNest;
use super::skinny;
use super::tile::{FLOPS_PER_THREAD, OutputTile};
use crate::op::{Product, ProductShape};

/// More tiles than threads even out cores of unequal speed. The more cores, the likelier a slow
/// one, so the work that earns a thread another tile is this over their number.
const FLOPS_PER_SPARE_TILE: f64 = 8e8;
const LEAST_FLOPS_PER_SPARE_TILE: f64 = 2e7;
const MAX_TILES_PER_THREAD: usize = 8;
/// Each tile packs its operands again, so only the last in the queue are smaller than this makes them.
const LARGE_TILES_PER_THREAD: usize = 2;
/// A result no larger than this with a long sum is shared along the sum.
const SPLIT_OUTPUT: usize = 96 * 96;
const SPLIT_PART: usize = 2048;
const SHORT_SUM: usize = 512;
/// Tile widths are multiples of this.
const COLUMN_UNIT: usize = 16;
/// Packing B is worth sharing among this many tiles, if they are no taller than that.
const LEAST_SHARERS: usize = 4;
const TALLEST_SHARER: usize = 512;

pub(super) struct Tiling {
    /// The tiles of one matrix, the most work first.
    tiles: Vec<OutputTile>,
    /// How many of the queue come from `tiles`, a matrix after another. `tail` follows them.
    whole: usize,
    tail: Vec<OutputTile>,
    shared_b: bool,
    /// Each tile has one of these.
    pub columns: Vec<Range<usize>>,
    pub threads: usize,
    pub k_parts: usize,
    pub shares_panels: bool,
}

impl Tiling {
    pub fn new(product: &Product, kernel: LoopNest, threads: usize) -> Self {
        let ProductShape { m, n, k, shared_b, .. } = product.shape;
        let matrices = product.shape.count();
        let blocking = kernel.blocking();
        let speed = blocking.map_or(1.0, |blocking| blocking.micro.speed);
        // Moving an element from memory takes about as long as 16 FLOPs.
        let work = product.flops() / speed
            + 16.0 * matrices as f64 * ((m + n) as f64 * k as f64 + (m * n) as f64);
        let threads = threads.min((work / FLOPS_PER_THREAD) as usize).max(1);
        let k_parts =
            if matrices * m * n <= SPLIT_OUTPUT { (k / SPLIT_PART).clamp(1, 64) } else { 1 };
        let spare_tile = (FLOPS_PER_SPARE_TILE / threads as f64).max(LEAST_FLOPS_PER_SPARE_TILE);
        let per_thread = ((work / threads as f64 / spare_tile) as usize)
            .clamp(1, MAX_TILES_PER_THREAD.min(2 * threads));
        // Tiles of a triangle are unequal; with twice as many, a long one pairs with a short one.
        let unit =
            if k_parts > 1 { 1 } else { threads << usize::from(product.symmetric && threads > 1) };
        // Halving a tile's rows reads B again, which only a tall tile repays.
        let tapers = k_parts == 1 && blocking.is_some_and(|blocking| m >= blocking.nc);
        let at_first = if tapers { per_thread.min(LARGE_TILES_PER_THREAD) } else { per_thread };
        let wanted = if k_parts > 1 { 1 } else { unit.max(threads * at_first) };

        let (max_rows, max_cols, row_unit) = match blocking {
            Some(blocking) => (blocking.mc, blocking.nc, blocking.micro.mr),
            None if m >= n => (skinny::MAX_LONG, skinny::MAX_THIN, skinny::ROW_UNIT),
            None => (skinny::MAX_THIN, skinny::MAX_LONG, skinny::ROW_UNIT),
        };
        // A triangle is cut by columns while each tile keeps enough of them for its micro-kernel.
        let narrow = blocking.map_or(n, |blocking| 4 * blocking.micro.nr).min(96);
        let (mut down, mut across) = (m.div_ceil(max_rows), n.div_ceil(max_cols));
        loop {
            let count = matrices * down * across;
            let even = count.is_multiple_of(unit) || count >= MAX_TILES_PER_THREAD * threads;
            let (height, width) = (m / down, n / across);
            if count >= wanted && even || height.max(width) < 4 * COLUMN_UNIT {
                break;
            }
            // A short tile repacks B, which costs about twice what a narrow one spends on A.
            // With short accumulators, writing whole rows of the result makes up for that.
            let repacking = if k <= SHORT_SUM { 1 } else { 2 };
            let by_columns = if product.symmetric {
                width >= narrow || width >= height
            } else {
                repacking * width > height
            };
            *if by_columns && width >= 2 * COLUMN_UNIT { &mut across } else { &mut down } += 1;
        }

        let columns: Vec<_> = cut(0..n, across, COLUMN_UNIT).collect();
        let mut tiles = Vec::new();
        for (panels, cols) in columns.iter().enumerate() {
            let first = if product.symmetric { cols.start } else { 0 };
            let pieces = (down * (m - first)).div_ceil(m);
            let tile = |rows| OutputTile { matrix: 0, rows, cols: cols.clone(), k: 0..k, panels };
            tiles.extend(cut(first..m, pieces, row_unit).map(tile));
        }
        tiles.sort_by_key(|tile| Reverse(tile.rows.len() * tile.cols.len()));
        let sharers = down * if shared_b { matrices } else { 1 };
        let shares_panels = k_parts == 1 && sharers >= LEAST_SHARERS && m / down <= TALLEST_SHARER;
        let whole = matrices * tiles.len();
        let halvings = if tapers { (threads * per_thread / whole).max(1).ilog2() } else { 0 };
        let (threads, tail) = (threads.min(whole), vec![]);
        let mut tiling =
            Self { tiles, whole, tail, shared_b, columns, threads, k_parts, shares_panels };
        for _ in 0..halvings {
            tiling.halve_last_round(row_unit);
        }
        tiling
    }

    /// Cuts the last tile for each thread in two, so that the threads end close together.
    fn halve_last_round(&mut self, row_unit: usize) {
        let first = self.whole + self.tail.len() - self.threads;
        let last_round = Vec::from_iter((first..).map_while(|index| self.tile(index)));
        self.whole = self.whole.min(first);
        self.tail.truncate(first - self.whole);
        for tile in last_round {
            let halves = cut(tile.rows.clone(), 2, row_unit);
            self.tail.extend(halves.map(|rows| OutputTile { rows, ..tile.clone() }));
        }
    }

    pub fn tile(&self, index: usize) -> Option<OutputTile> {
        if index >= self.whole {
            return self.tail.get(index - self.whole).cloned();
        }
        let (matrix, tile) = (index / self.tiles.len(), &self.tiles[index % self.tiles.len()]);
        let panels = tile.panels + if self.shared_b { 0 } else { matrix * self.columns.len() };
        Some(OutputTile { matrix, panels, ..tile.clone() })
    }
}

/// Cuts a range into nearly equal pieces that start at multiples of `unit` within it.
fn cut(range: Range<usize>, pieces: usize, unit: usize) -> impl Iterator<Item = Range<usize>> {
    let units = range.len().div_ceil(unit);
    let edge = move |piece: usize| (range.start + units * piece / pieces * unit).min(range.end);
    (0..pieces).map(move |piece| edge(piece)..edge(piece + 1)).filter(|piece| !piece.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::DType;
    use crate::backend::cpu::matmul::micro::table;
    use crate::backend::cpu::matmul::packed::Blocking;

    #[test]
    fn a_large_product_starts_with_large_tiles_and_ends_with_small_ones() {
        let product = Product::plain(ProductShape::new(3072, 2048, 4096, DType::F32), 0, 1, 2);
        let tiling = Tiling::new(
            &product,
            LoopNest::Packed(Blocking::new(table().next().unwrap(), 2 << 20)),
            4,
        );
        let tiles = (0..).map_while(|index| tiling.tile(index));
        let shares = tiles.map(|tile| 3072 * 2048 / (tile.rows.len() * tile.cols.len()));
        assert_eq!(Vec::from_iter(shares), [&[8; 4][..], &[16; 4], &[32; 8]].concat());
    }

    /// Threads write through raw pointers, so this is what makes that sound.
    #[test]
    fn tiles_cover_the_result_once_and_fit_their_kernel_for_any_number_of_threads() {
        let shapes =
            [(1, 1), (5, 3000), (3000, 5), (97, 97), (257, 257), (1100, 1100), (2047, 515)];
        for (m, n) in shapes {
            let nests = table().zip([0, 1 << 20, 1280 << 10, usize::MAX].into_iter().cycle());
            let kernels =
                nests.map(|(micro, l2_bytes)| LoopNest::Packed(Blocking::new(micro, l2_bytes)));
            let kernels = kernels.chain([LoopNest::Skinny]);
            for (threads, kernel) in
                kernels.flat_map(|kernel| [1, 2, 3, 12, 64].map(|threads| (threads, kernel)))
            {
                for symmetric in [false, m == n] {
                    let product = Product {
                        symmetric,
                        ..Product::plain(ProductShape::new(m, n, 900, DType::F32), 0, 1, 2)
                    };
                    let mut writes = vec![0u8; m * n];
                    let tiling = Tiling::new(&product, kernel, threads);
                    for tile in (0..).map_while(|index| tiling.tile(index)) {
                        let (rows, cols) = (tile.rows.len(), tile.cols.len());
                        assert!(match kernel.blocking() {
                            Some(blocking) => rows <= blocking.mc && cols <= blocking.nc,
                            None =>
                                rows.max(cols) <= skinny::MAX_LONG
                                    && rows.min(cols) <= skinny::MAX_THIN,
                        });
                        tile.rows.for_each(|row| {
                            writes[row * n..][tile.cols.clone()]
                                .iter_mut()
                                .for_each(|count| *count += 1)
                        });
                    }
                    let right = |(at, &count): (usize, &u8)| {
                        count == 1 || (count == 0 && symmetric && at % n > at / n)
                    };
                    assert!(writes.iter().enumerate().all(right), "{m}x{n} on {threads}");
                }
            }
        }
    }
}
