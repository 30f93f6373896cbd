//! Scans whose lines are contiguous: vectors lie along a row.

use std::ops::Range;
use std::sync::OnceLock;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;

use super::job::{BLOCK, SHARE, ScanJob, Spare, in_parallel};
use super::operator::{Operator, Scalar};
use super::stretch;
use super::vector::{advance, block_total, scan_block, scan_rows};

/// What a thread takes of a shared row at a time: it is still in the cache for the second pass.
const SEGMENT: usize = 128 * BLOCK;

pub(super) fn scan<O: Operator, const BACK: bool>(job: &ScanJob, rows: usize, cols: usize) {
    let threads = rayon::current_num_threads();
    if rows < threads && cols > SEGMENT {
        return in_parallel(rows, 1, &|_, row| {
            scan_shared_row::<O, BACK>(job, row * cols, cols, threads)
        });
    }
    let per_share = SHARE.div_ceil(cols);
    in_parallel(rows.div_ceil(per_share), 1, &|spare, share| {
        let own = share * per_share..rows.min((share + 1) * per_share);
        // SAFETY: each share has its own rows.
        unsafe {
            if cols <= if O::STRETCH.is_some() { stretch::SHORT_ROW } else { BLOCK }
                && job.halves.is_none()
            {
                dispatch!(job.level, simd => scan_short_rows::<_, O, BACK>(simd, job, own, cols, spare));
            } else {
                own.for_each(|row| {
                    scan_span::<O, BACK>(job, row * cols, 0..cols, O::IDENTITY, spare)
                });
            }
        }
    });
}

/// Reduce, then scan: threads total their segments, and each then scans its own from its base.
fn scan_shared_row<O: Operator, const BACK: bool>(
    job: &ScanJob,
    start: usize,
    cols: usize,
    threads: usize,
) {
    let mut base = O::IDENTITY;
    for round in (0..cols).step_by(threads * SEGMENT) {
        let span = |index: usize| round + index * SEGMENT..cols.min(round + (index + 1) * SEGMENT);
        let totals = vec![OnceLock::new(); threads.min((cols - round).div_ceil(SEGMENT))];
        in_parallel(totals.len(), 1, &|_, index| {
            let of = || dispatch!(job.level, simd => block_totals::<_, O, BACK>(simd, job, start, span(index)));
            totals[index].get_or_init(of);
        });
        let mut bases = Vec::new();
        for totals in totals.iter().filter_map(OnceLock::get) {
            bases.push(base);
            for &total in totals {
                base = dispatch!(job.level, simd => advance::<_, O>(simd, base, total));
            }
        }
        // SAFETY: segments do not overlap, and each row has one caller.
        in_parallel(bases.len(), 1, &|spare, index| unsafe {
            scan_span::<O, BACK>(job, start, span(index), bases[index], spare)
        });
    }
}

#[inline(always)]
fn block_totals<S: Simd, O: Operator, const BACK: bool>(
    simd: S,
    job: &ScanJob,
    start: usize,
    span: Range<usize>,
) -> Vec<Scalar> {
    let mut spare = [0.0; BLOCK];
    let mut totals = Vec::with_capacity(span.len().div_ceil(BLOCK));
    for index in span.clone().step_by(BLOCK) {
        let length = BLOCK.min(span.end - index);
        totals.push(if let Some(block) = job.half_block(start + index, length) {
            block.total(simd)
        } else {
            let values = job.read(job.input, start + index, &mut spare[..length]);
            match O::STRETCH.is_some() {
                true => stretch::scan_block::<S, O, BACK>(simd, values, None),
                false => block_total::<S, O, BACK>(simd, values, index),
            }
        });
    }
    totals
}

/// Scans part of the row at `start`, after `base`.
///
/// # Safety
/// No other thread may be working on that part.
unsafe fn scan_span<O: Operator, const BACK: bool>(
    job: &ScanJob,
    start: usize,
    mut span: Range<usize>,
    mut base: Scalar,
    spare: &mut Spare,
) {
    // Picking rounds nothing, so its blocks may start wherever whole cache lines can be streamed.
    if O::INDEXED && job.streams {
        let head = span.start..span.end.min(span.start + job.until_aligned(start + span.start));
        // SAFETY: these lie in the caller's span.
        dispatch!(job.level, simd => unsafe {
            job.with_block(start + head.start, head.len(), spare, #[inline(always)] |values, sink| {
                for (step, index) in head.clone().enumerate() {
                    let at = if BACK { head.len() - 1 - step } else { step };
                    base = advance::<_, O>(simd, base, [values[at], f32::from_bits(index as u32)]);
                    sink.set::<O>(at, base[0], job.index_of(base[1].to_bits() as usize) as i64);
                }
            });
        });
        span.start = head.end;
    }
    for index in span.clone().step_by(BLOCK) {
        let (at, length) = (start + index, BLOCK.min(span.end - index));
        if let Some(block) = job.half_block(at, length) {
            let spare = [&mut spare.0[..], &mut spare.1];
            // SAFETY: the block lies in the caller's span, and its thread ends with a fence.
            let total = unsafe {
                block.scan(job.level, base, job.values.values(at, length), job.streams, spare)
            };
            base = dispatch!(job.level, simd => advance::<_, O>(simd, base, total));
            continue;
        }
        // SAFETY: the block lies in the caller's span.
        dispatch!(job.level, simd => unsafe {
            job.with_block(at, length, spare, #[inline(always)] |values, sink| {
                let total = match O::STRETCH.is_some() {
                    true => stretch::scan_block::<_, O, BACK>(simd, values, Some((base, sink))),
                    false => scan_block::<_, O, BACK>(simd, values, index, base, sink),
                };
                base = advance::<_, O>(simd, base, total);
            });
        });
    }
}

/// # Safety
/// No other thread may be working on these rows.
#[inline(always)]
unsafe fn scan_short_rows<S: Simd, O: Operator, const BACK: bool>(
    simd: S,
    job: &ScanJob,
    rows: Range<usize>,
    cols: usize,
    spare: &mut Spare,
) {
    let (end, step) = (rows.end * cols, BLOCK / cols * cols);
    for start in (rows.start * cols..end).step_by(step) {
        // SAFETY: the block lies in the caller's rows.
        unsafe {
            job.with_block(
                start,
                step.min(end - start),
                spare,
                #[inline(always)]
                |values, sink| scan_rows::<S, O, BACK>(simd, values, cols, sink),
            );
        }
    }
}
