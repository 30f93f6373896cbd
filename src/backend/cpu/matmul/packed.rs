//! The loop nest for products that arithmetic bounds.
//!
//! A block of B is packed into panels that stay in the L2 cache. Micro-panels of A, packed or in place,
//! sweep across it, each with a tile of accumulators in registers. Between blocks the accumulators wait in their own type, so
//! half types are rounded once.

use std::ops::Range;

use bytemuck::cast_slice_mut;
use fearless_simd::Level;

use super::micro::{MAX_ACCUMULATORS, MicroCall, MicroKernel};
use super::operand::Operand;
use super::output::Output;
use super::pack::OperandBlock;
use super::packing::{Packing, Word};
use super::shared::SharedPanels;
use super::tile::{Emit, OutputTile};
use crate::op::ProductShape;

/// Rows that are transposed, and finished, at a time.
const BAND: usize = 48;
/// A tile's height is a multiple of every micro-kernel's.
const ROW_UNIT: usize = 96;
/// Words in a cache line. One more between rows keeps them in different cache sets.
const LINE: usize = 16;
/// The hardware prefetches a row of A that is read for this many words.
const LONG_RUN: usize = 1024;
/// The bytes of B to which the KC of a narrow block grows.
const NARROW_BLOCK: usize = 256 << 10;

/// A micro-kernel, and the blocks that fit a core's cache.
#[derive(Clone, Copy, Debug)]
pub(in crate::backend::cpu) struct Blocking {
    pub micro: &'static MicroKernel,
    /// The most rows and columns of a tile.
    pub mc: usize,
    pub nc: usize,
    /// The most words in a row of a block.
    kc: usize,
}

/// Where a tile's accumulators go.
pub(super) enum Target<'a, W> {
    /// Rows of the result itself, which the thread has to itself: the first sum, and their pitch.
    Result(*mut W, usize),
    Epilogue(Emit<'a, W>),
}

impl Blocking {
    /// B's block takes a quarter of the cache, since A and the accumulators pass through it as well.
    pub fn new(micro: &'static MicroKernel, l2_bytes: usize) -> Self {
        let l2_bytes = l2_bytes.clamp(256 << 10, 2 << 20);
        let nc =
            (l2_bytes / 4 / (micro.packing.word_bytes() * micro.kc) / 64 * 64).max(micro.least_nc);
        Self { micro, nc, mc: (l2_bytes >> 9).max(1024).next_multiple_of(ROW_UNIT), kc: micro.kc }
    }

    /// Under a narrow result, KC is larger, so that A is read in longer runs.
    pub fn for_shape(micro: &'static MicroKernel, l2_bytes: usize, shape: &ProductShape) -> Self {
        let micro = micro.narrowed_to(shape.n);
        let (blocking, nc) =
            (Self::new(micro, l2_bytes), shape.n.max(1).next_multiple_of(micro.nr));
        let kc =
            (NARROW_BLOCK / micro.packing.word_bytes() / nc / LINE * LINE).min(micro.deepest_kc);
        let is_a_in_place = !shape.transpose_a && micro.packing.is_as_stored(shape.dtype.size());
        if is_a_in_place && kc > micro.kc { Self { nc, kc, ..blocking } } else { blocking }
    }

    fn band(&self) -> usize {
        BAND.next_multiple_of(self.micro.mr)
    }

    fn a_pitch(&self) -> usize {
        self.kc + LINE
    }

    /// A thread's scratch memory, in words.
    pub fn workspace(&self) -> usize {
        self.kc * self.nc
            + self.mc * (self.nc + LINE)
            + self.band() * self.a_pitch()
            + MAX_ACCUMULATORS
    }

    /// Gives the number of blocks in `k` elements, and the KC of all but the last.
    pub fn blocks(&self, k: usize) -> (usize, usize) {
        let words = k.div_ceil(self.micro.packing.k_per_word());
        let kc = words.div_ceil(words.div_ceil(self.kc).max(1)).next_multiple_of(16);
        (words.div_ceil(kc.max(1)).max(1), kc)
    }

    /// Computes a tile. Of a `symmetric` result, the accumulators above the diagonal are left undefined.
    ///
    /// # Safety
    /// The CPU must have the micro-kernel's instructions, and a target in the result must hold the tile.
    pub(super) unsafe fn multiply<W: Word>(
        &self,
        work: &TileWork<W>,
        scratch: &mut [W],
        mut target: Target<W>,
    ) {
        let (micro, tile) = (self.micro, work.tile);
        assert_eq!(size_of::<W>(), micro.packing.word_bytes());
        let [a, b] = work.operands.map(|operand| operand.part(tile.k.clone(), micro.packing));
        let (panels, scratch) = scratch.split_at_mut(self.kc * self.nc);
        let (a_panels, scratch) = scratch.split_at_mut(self.band() * self.a_pitch());
        let (edge, own_acc) = scratch.split_at_mut(MAX_ACCUMULATORS);
        let width = tile.cols.len().next_multiple_of(micro.nr);
        let own_pitch = width + LINE;
        assert!(
            tile.rows.len() <= self.mc && width <= self.nc && own_acc.len() >= self.mc * own_pitch
        );

        let (blocks, kc) = self.blocks(a.k);
        let all_words = a.k.div_ceil(micro.packing.k_per_word()).next_multiple_of(micro.kr);
        let words = |block: usize| block * kc..all_words.min((block + 1) * kc);
        let pack = |block: usize, to: &mut [W]| {
            let block = OperandBlock { of: b, mn: tile.cols.clone(), words: words(block) };
            match micro.packing {
                Packing::F64 => block.pack_f64_panels(work.level, micro.nr, cast_slice_mut(to)),
                _ => block.pack_panels(work.level, micro.nr, cast_slice_mut(to)),
            }
        };
        // SAFETY: the caller's promise of the instructions.
        let hook = |index: usize| micro.enter_and_leave.map(|hooks| unsafe { hooks[index]() });

        hook(0);
        for block in 0..blocks {
            let panels = match work.shared {
                Some(shared) => shared.block(block, pack),
                None => {
                    pack(block, panels);
                    &*panels
                }
            };
            for top in tile.rows.clone().step_by(self.band()) {
                let (rows, offset) =
                    (top..tile.rows.end.min(top + self.band()), top - tile.rows.start);
                // With one block, each band can reuse the accumulators of the last, which are in the cache.
                let own_acc = &mut own_acc[if blocks == 1 { 0 } else { offset * own_pitch }..];
                let (acc, pitch, is_padded) = match target {
                    Target::Result(first, pitch) => {
                        (first.wrapping_add(offset * pitch), pitch, false)
                    }
                    Target::Epilogue(_) => (own_acc.as_mut_ptr(), own_pitch, true),
                };
                let a = OperandBlock { of: a, mn: rows.clone(), words: words(block) };
                let band = Band {
                    blocking: self,
                    work,
                    a,
                    panels,
                    acc,
                    pitch,
                    is_padded,
                    add: block > 0,
                    is_last: block + 1 == blocks,
                };
                // SAFETY: the caller's promises, and the assertion above for the thread's own accumulators.
                unsafe { band.multiply(a_panels, edge) };
                if let (Target::Epilogue(emit), true) = (&mut target, block + 1 == blocks) {
                    emit(top, rows.len(), own_acc, own_pitch);
                }
            }
        }
        hook(1);
    }
}

pub(super) struct TileWork<'a, W> {
    pub level: Level,
    pub operands: [Operand<'a>; 2],
    pub symmetric: bool,
    pub tile: &'a OutputTile,
    /// The result to prefetch, unless the tile is of its transpose.
    pub output: Option<&'a Output<'a>>,
    /// The panels of the tile's columns, if other tiles use them too.
    pub shared: Option<&'a SharedPanels<'a, W>>,
}

/// Some micro-panels of A against one block of B.
struct Band<'a, W> {
    blocking: &'a Blocking,
    work: &'a TileWork<'a, W>,
    a: OperandBlock<'a>,
    panels: &'a [W],
    acc: *mut W,
    pitch: usize,
    /// Whether the accumulators have room for whole register tiles at the edges.
    is_padded: bool,
    add: bool,
    /// Whether the accumulators go to the epilogue after this block.
    is_last: bool,
}

impl<W: Word> Band<'_, W> {
    /// # Safety
    /// The micro-kernel must be ready to run, and the accumulators must hold the band's rows of the tile.
    unsafe fn multiply(&self, a_panels: &mut [W], edge: &mut [W]) {
        let (&MicroKernel { mr, nr, multiply, corrections, .. }, tile) =
            (self.blocking.micro, self.work.tile);
        let (rows, kc) = (&self.a.mn, self.a.words.len());
        if !self.a.of.k_major {
            self.pack(rows.clone(), a_panels);
        }
        for top in rows.clone().step_by(mr) {
            let height = mr.min(rows.end - top);
            let (a_panel, a_pitch) = self.a_panel(top..top + height, a_panels);
            // SAFETY: the caller's promise, and the micro-panel is whole.
            let corrections =
                corrections.map(|find| unsafe { find(a_panel, a_pitch, kc) }).unwrap_or_default();
            let end = if self.work.symmetric { tile.cols.end.min(top + mr) } else { tile.cols.end };
            let width = end.saturating_sub(tile.cols.start);
            // Asking for memory past the end of A would walk the page tables each time.
            let (next, next_height) = (top + height, mr.min(tile.rows.end - top - height));
            let next = self.a.of.ahead(next, self.a.words.start);
            // The first panels fetch the next micro-panel between them: all at once would stall the core.
            let rows_ahead = if kc < LONG_RUN { mr.div_ceil(width.div_ceil(nr).max(1)) } else { 0 };
            for (index, col) in (0..width).step_by(nr).enumerate() {
                let acc = self.acc.wrapping_add((top - rows.start) * self.pitch + col);
                let call = MicroCall {
                    a_panel,
                    a_pitch,
                    b_panel: self.panels[col * kc..][..nr * kc].as_ptr().cast(),
                    kc,
                    acc: acc.cast(),
                    acc_pitch: size_of::<W>() * self.pitch,
                    rows: height,
                    cols: nr.min(width - col),
                    add: self.add,
                    corrections,
                    ahead: next.mn(index * rows_ahead..next_height.min((index + 1) * rows_ahead)),
                };
                if let Some(output) = self.work.output.filter(|_| self.is_padded && self.is_last) {
                    let left = tile.cols.start + col;
                    output.prefetch(tile.matrix, top..top + height, left..left + call.cols);
                }
                // SAFETY: the micro-panel and the panel are whole. So are the accumulators, or else `edge` stands
                // in for them, and only what lies in the tile is copied.
                unsafe {
                    if self.is_padded || (height, call.cols) == (mr, nr) {
                        multiply(&call);
                        continue;
                    }
                    let row = |row: usize| (acc.add(row * self.pitch), row * nr);
                    for (acc, at) in (0..height).map(row).filter(|_| self.add) {
                        acc.copy_to_nonoverlapping(edge[at..].as_mut_ptr(), call.cols);
                    }
                    multiply(&MicroCall {
                        acc: edge.as_mut_ptr().cast(),
                        acc_pitch: size_of::<W>() * nr,
                        ..call
                    });
                    for (acc, at) in (0..height).map(row) {
                        acc.copy_from_nonoverlapping(edge[at..].as_ptr(), call.cols);
                    }
                }
            }
        }
    }

    /// A whole micro-panel that starts with `mn`, and its pitch in bytes.
    fn a_panel(&self, mn: Range<usize>, a_panels: &mut [W]) -> (*const f32, usize) {
        let (micro, pitch) = (self.blocking.micro, self.blocking.a_pitch());
        if !self.a.of.k_major {
            return (
                a_panels[(mn.start - self.a.mn.start) * pitch..].as_ptr().cast(),
                size_of::<W>() * pitch,
            );
        }
        // Rows that are a multiple of 4 KiB apart share sets of the L1 cache. That is no loss under
        // a wide panel, which sweeps the micro-panel out of it wherever it lies, and under a few panels it
        // costs less than packing.
        let repays = micro.nr * size_of::<W>() < 256 && self.work.tile.cols.len() >= 8 * micro.nr;
        let is_crowded = |pitch: usize| pitch.is_multiple_of(4096) && repays;
        let in_place = self.a.of.in_place(&mn, &self.a.words);
        in_place.filter(|&(_, pitch)| mn.len() == micro.mr && !is_crowded(pitch)).unwrap_or_else(
            || {
                self.pack(mn, a_panels);
                (a_panels.as_ptr().cast(), size_of::<W>() * pitch)
            },
        )
    }

    /// Packs whole micro-panels. Stale words in the missing rows could be subnormal, and so slow.
    fn pack(&self, mn: Range<usize>, a_panels: &mut [W]) {
        let (count, pitch) = (mn.len(), self.blocking.a_pitch());
        a_panels[count * pitch..count.next_multiple_of(self.blocking.micro.mr) * pitch]
            .fill(W::zeroed());
        let (block, level) = (OperandBlock { mn, ..self.a.clone() }, self.work.level);
        match block.of.packing {
            _ if block.words.is_empty() => {}
            Packing::F64 => block.pack_f64_rows(level, cast_slice_mut(a_panels), pitch),
            _ => block.pack_rows(level, cast_slice_mut(a_panels), pitch),
        }
    }
}
