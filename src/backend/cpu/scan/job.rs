//! One scan as its threads see it, a block at a time.

use fearless_simd::Level;

use super::halves::{self, HalfType};
use super::sink::Sink;
use super::streaming;
use crate::backend::cpu::disjoint::Disjoint;
use crate::backend::cpu::vectors::prefetch;
use crate::tensor::convert::{Floats, FloatsMut};
use crate::workers;

/// Elements that are widened and scanned at a time.
pub(super) const BLOCK: usize = 1024;
/// Elements that are worth handing to another thread.
pub(super) const SHARE: usize = 1 << 15;

pub(in crate::backend::cpu) struct Tensors<'a> {
    pub input: Floats<'a>,
    pub gates: Option<Floats<'a>>,
    pub values: FloatsMut<'a>,
    pub indices: Option<FloatsMut<'a>>,
}

pub(super) struct ScanJob<'a> {
    pub level: Level,
    /// Only for a scan that can stream. Each thread then ends with a fence.
    pub streams: bool,
    /// For a running sum that needs no widening in memory.
    pub halves: Option<HalfType>,
    pub reverse: bool,
    pub elements: usize,
    /// That of the last element of a line.
    pub last_index: usize,
    pub input: Floats<'a>,
    pub values: Disjoint<'a>,
    pub indices: Option<Disjoint<'a>>,
}

/// Room for one block of input and one of results, where they are not f32 in memory.
#[repr(align(64))]
pub(super) struct Spare(pub [f32; BLOCK], pub [f32; BLOCK]);

/// Runs tasks on all threads, `least` or more at a time. It is not generic, so that the code that
/// shares them out is compiled once and not for each operator.
pub(super) fn in_parallel(tasks: usize, least: usize, run: &(dyn Fn(&mut Spare, usize) + Sync)) {
    workers::share(tasks, least, &|tasks| {
        let mut spare = Spare([0.0; BLOCK], [0.0; BLOCK]);
        tasks.for_each(|task| run(&mut spare, task));
        streaming::fence();
    });
}

impl ScanJob<'_> {
    #[inline(always)]
    pub fn half_block(&self, start: usize, length: usize) -> Option<halves::HalfRun<'_>> {
        let input = || &self.input.from(start).stored::<u16>()[..length];
        self.halves.map(|format| halves::HalfRun { format, input: input() })
    }

    /// Where a run of positions starts in memory.
    #[inline(always)]
    fn stored_at(&self, start: usize, length: usize) -> usize {
        if self.reverse { self.elements - start - length } else { start }
    }

    /// The index that is reported for a step of a line.
    #[inline(always)]
    pub fn index_of(&self, step: usize) -> usize {
        if self.reverse { self.last_index - step } else { step }
    }

    /// The positions from `start` up to the next cache line of results, in a tensor that starts at one.
    pub fn until_aligned(&self, start: usize) -> usize {
        (if self.reverse { self.elements - start } else { start.wrapping_neg() }) % 16
    }

    /// As many elements of the input or the gates as `spare` has, as f32 and in the order of memory.
    #[inline(always)]
    pub fn read<'s>(&self, from: Floats<'s>, start: usize, spare: &'s mut [f32]) -> &'s [f32] {
        let (at, length) = (self.stored_at(start, spare.len()), spare.len());
        let values = from.from(at).widened(spare);
        if from.as_f32().is_none() {
            // Widening comes in a burst, so the next block must be on its way already.
            let next = if self.reverse { at.saturating_sub(length) } else { at + length };
            from.from(next).cache_lines(length).for_each(prefetch);
        }
        values
    }

    /// Gives `scan` up to a block of elements as f32, and the place for their results, in the order of memory.
    ///
    /// # Safety
    /// No other thread may be working on these elements.
    #[inline(always)]
    pub unsafe fn with_block(
        &self,
        start: usize,
        length: usize,
        spare: &mut Spare,
        scan: impl FnOnce(&[f32], &mut Sink),
    ) {
        let input = self.read(self.input, start, &mut spare.0[..length]);
        let start = self.stored_at(start, length);
        // SAFETY: the caller's promise.
        let (mut values, indices) = unsafe {
            (
                self.values.floats(start, length),
                self.indices.as_ref().map(|indices| indices.values(start, length)),
            )
        };
        values.write(
            0,
            &mut spare.1[..length],
            #[inline(always)]
            |values| {
                scan(
                    input,
                    &mut Sink {
                        values,
                        indices: indices.unwrap_or_default(),
                        streams: self.streams,
                        last_index: self.last_index as u32,
                    },
                )
            },
        );
    }
}
