//! What a thread is given to compute, and how it hands back the result.

use std::ops::Range;

/// Less work than this does not repay waking a thread.
pub(super) const FLOPS_PER_THREAD: f64 = 1e6;

/// A rectangle of one matrix of the result, and its K range.
#[derive(Clone, Debug)]
pub(super) struct OutputTile {
    pub matrix: usize,
    pub rows: Range<usize>,
    pub cols: Range<usize>,
    pub k: Range<usize>,
    /// The same for all tiles that have the same columns of the same B.
    pub panels: usize,
}

/// Takes the accumulators of some rows of a tile: the first row, their number, the accumulators and their pitch.
pub(super) type Emit<'a, W> = &'a mut dyn FnMut(usize, usize, &mut [W], usize);
