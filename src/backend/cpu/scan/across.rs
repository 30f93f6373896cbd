//! Scans along an outer dimension: neighbours in memory belong to different lines.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, u32x8};

use super::job::{BLOCK, SHARE, ScanJob, Spare, in_parallel};
use super::operator::{FEW_LINES, LANES, Operator, State};
use super::sink::Sink;
use super::vector::{advance, load, scan_block};

/// Steps in a block when each lane has its own line.
const STEPS: usize = 128;

pub(super) fn scan<O: Operator>(job: &ScanJob, outer: usize, length: usize, inner: usize) {
    // SAFETY: each strip has its own lines.
    in_strips([outer, length, inner], &|spare, lines| unsafe {
        if inner < FEW_LINES {
            dispatch!(job.level, simd => scan_gathered::<_, O>(simd, job, lines.start, length, inner, spare));
        } else {
            dispatch!(job.level, simd => scan_strip::<_, O>(simd, job, lines, length, inner, spare));
        }
    });
}

/// Shares out strips of at most a block of neighbouring lines, each given by where its lines start.
pub(super) fn in_strips(
    [outer, length, inner]: [usize; 3],
    run: &(dyn Fn(&mut Spare, Range<usize>) + Sync),
) {
    let per_thread = inner.div_ceil(rayon::current_num_threads().div_ceil(outer));
    let width = per_thread.next_multiple_of(4 * LANES).min(BLOCK);
    let strips = inner.div_ceil(width);
    let least = SHARE.div_ceil(length * inner.min(width));
    in_parallel(outer * strips, least, &|spare, task| {
        let (start, first) = (task / strips * length * inner, task % strips * width);
        run(spare, start + first..start + inner.min(first + width))
    });
}

/// Scans the lines that start at the positions `lines`, one to a lane.
///
/// # Safety
/// No other thread may be working on these lines.
#[inline(always)]
unsafe fn scan_strip<S: Simd, O: Operator>(
    simd: S,
    job: &ScanJob,
    lines: Range<usize>,
    length: usize,
    stride: usize,
    spare: &mut Spare,
) {
    let identity = State::splat(simd, O::IDENTITY);
    let mut states = vec![(identity, identity); lines.len().div_ceil(LANES)];
    for step in 0..length {
        let index = u32x8::splat(simd, job.index_of(step) as u32);
        // SAFETY: these are the caller's lines at one step.
        unsafe {
            job.with_block(
                lines.start + step * stride,
                lines.len(),
                spare,
                #[inline(always)]
                |values, sink| {
                    for (vector, (base, block)) in states.iter_mut().enumerate() {
                        let at = vector * LANES;
                        *block = O::settle(
                            simd,
                            O::combine(
                                simd,
                                *block,
                                O::lift(simd, load::<S, false>(simd, values, at), index),
                            ),
                        );
                        sink.store::<S, O, false>(simd, at, O::combine(simd, *base, *block));
                    }
                },
            );
        }
        if (step + 1) % STEPS == 0 {
            for (base, block) in &mut states {
                (*base, *block) = O::restart(simd, *base, *block);
            }
        }
    }
}

/// Scans the `lines` interleaved lines at `start`, copying a block of each to be contiguous.
///
/// # Safety
/// No other thread may be working on these lines.
#[inline(always)]
unsafe fn scan_gathered<S: Simd, O: Operator>(
    simd: S,
    job: &ScanJob,
    start: usize,
    length: usize,
    lines: usize,
    spare: &mut Spare,
) {
    const MOST: usize = BLOCK / FEW_LINES;
    let mut bases = [O::IDENTITY; FEW_LINES];
    let (mut line, mut values, mut indices) = ([0.0; MOST], [0.0; MOST], [0; MOST]);
    for first in (0..length).step_by(MOST) {
        let count = MOST.min(length - first);
        // SAFETY: these are some steps of the caller's lines.
        unsafe {
            job.with_block(
                start + first * lines,
                count * lines,
                spare,
                #[inline(always)]
                |input, sink| {
                    let row =
                        |step: usize| lines * if job.reverse { count - 1 - step } else { step };
                    for (offset, base) in bases[..lines].iter_mut().enumerate() {
                        for step in 0..count {
                            line[step] = input[row(step) + offset];
                        }
                        let scanned = &mut Sink {
                            values: &mut values,
                            indices: &mut indices,
                            streams: false,
                            last_index: 0,
                        };
                        let total = scan_block::<S, O, false>(
                            simd,
                            &line[..count.next_multiple_of(LANES)],
                            first,
                            *base,
                            scanned,
                        );
                        *base = advance::<S, O>(simd, *base, total);
                        for step in 0..count {
                            let index =
                                if O::INDEXED { job.index_of(indices[step] as usize) } else { 0 };
                            sink.set::<O>(row(step) + offset, values[step], index as i64);
                        }
                    }
                },
            );
        }
    }
}
