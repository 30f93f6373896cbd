//! The linear recurrence `h = a·h + x`.
//!
//! Along a row, Sklansky's network composes eight steps, and the carry is `h` itself. So no product has more
//! than eight gates, and gates that could take even that out of range go through a plain loop. Across rows,
//! each lane runs the loop. A row is never shared among threads, since that takes the product of all its gates.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x8};

use super::across::in_strips;
use super::job::{BLOCK, SHARE, ScanJob, Spare, in_parallel};
use super::operator::{FEW_LINES, LANES, State, Sum};
use super::sink::Sink;
use super::vector::{lane_numbers, last, load, lower_totals};
use crate::tensor::convert::Floats;

/// Eight gates this small have a normal product.
const LEAST_GATE: f32 = 1.0 / 32_768.0;
/// Larger gates would magnify what the network rounds where a loop's terms cancel exactly.
const MOST_GATE: f32 = 4.0;

pub(super) fn scan(job: &ScanJob, gates: Floats, extents: [usize; 3]) {
    let [rows, cols, inner] = extents;
    if inner > 1 {
        // SAFETY: each strip has its own lines.
        return in_strips(extents, &|spare, lines| unsafe {
            dispatch!(job.level, simd => scan_strip(simd, job, gates, lines, extents, spare))
        });
    }
    let per_share = SHARE.div_ceil(cols);
    in_parallel(rows.div_ceil(per_share), 1, &|spare, share| {
        let own = share * per_share * cols..rows.min((share + 1) * per_share) * cols;
        // SAFETY: each share has its own rows.
        dispatch!(job.level, simd => unsafe {
            if job.reverse {
                scan_rows::<_, true>(simd, job, gates, own, cols, spare)
            } else {
                scan_rows::<_, false>(simd, job, gates, own, cols, spare)
            }
        })
    });
}

/// A block is several whole rows, or a part of one.
///
/// # Safety
/// No other thread may be working on these positions.
#[inline(always)]
unsafe fn scan_rows<S: Simd, const BACK: bool>(
    simd: S,
    job: &ScanJob,
    gates: Floats,
    positions: Range<usize>,
    cols: usize,
    spare: &mut Spare,
) {
    let (zero, mut room) = (f32x8::splat(simd, 0.0), [0.0; BLOCK]);
    let (mut start, mut carry) = (positions.start, zero);
    while start < positions.end {
        let col = start % cols;
        let length = if cols <= BLOCK {
            (BLOCK / cols * cols).min(positions.end - start)
        } else {
            BLOCK.min(cols - col)
        };
        let gates = job.read(gates, start, &mut room[..length]);
        // SAFETY: the block lies in the caller's positions.
        unsafe {
            job.with_block(
                start,
                length,
                spare,
                #[inline(always)]
                |terms, sink| {
                    // As in the other scans, a row's last vector may run into the next row.
                    for row in (0..length).step_by(cols) {
                        let mut at = row;
                        if col == 0 {
                            let is_first = lane_numbers(simd).simd_eq(0);
                            let gates = is_first.select(zero, load::<S, BACK>(simd, gates, at));
                            carry = zero;
                            store::<S, BACK>(
                                sink,
                                at,
                                carried(&mut carry, gates, load::<S, BACK>(simd, terms, at)),
                            );
                            at += LANES;
                        }
                        while at < length.min(row + cols) {
                            let (gates, terms) = (
                                load::<S, BACK>(simd, gates, at),
                                load::<S, BACK>(simd, terms, at),
                            );
                            store::<S, BACK>(sink, at, carried(&mut carry, gates, terms));
                            at += LANES;
                        }
                    }
                },
            );
        }
        start += length;
    }
}

#[inline(always)]
fn store<S: Simd, const BACK: bool>(sink: &mut Sink, at: usize, value: f32x8<S>) {
    sink.store::<S, Sum, BACK>(value.simd, at, State { value, extra: value });
}

/// Takes eight steps, and moves `carry`, which has `h` in every lane, past them.
#[inline(always)]
fn carried<S: Simd>(carry: &mut f32x8<S>, gates: f32x8<S>, terms: f32x8<S>) -> f32x8<S> {
    let (simd, sizes) = (gates.simd, gates.abs());
    let is_tame = sizes.simd_le(MOST_GATE) & (sizes.simd_ge(LEAST_GATE) | sizes.simd_eq(0.0));
    if !is_tame.all_true() {
        let results = looped(carry.to_array(), gates.to_array(), terms.to_array());
        *carry = f32x8::splat(simd, results[LANES - 1]);
        return f32x8::load_array(simd, results);
    }
    // `extra` is the product of a run's gates, and `value` its last result if it starts from zero.
    let own = level::<S, 2>(level::<S, 1>(level::<S, 0>(State { value: terms, extra: gates })));
    let (results, total) = (own.extra.mul_add(*carry, own.value), last(simd, own));
    *carry = total.extra.mul_add(*carry, total.value);
    results
}

#[inline(always)]
fn level<S: Simd, const LEVEL: u32>(state: State<S>) -> State<S> {
    let simd = state.value.simd;
    State {
        value: state.extra.mul_add(lower_totals::<S, LEVEL>(simd, state.value, 0.0), state.value),
        extra: state.extra * lower_totals::<S, LEVEL>(simd, state.extra, 1.0),
    }
}

#[cold]
#[inline(never)]
fn looped([mut state, ..]: [f32; LANES], gates: [f32; LANES], terms: [f32; LANES]) -> [f32; LANES] {
    std::array::from_fn(|lane| {
        state = gates[lane] * state + terms[lane];
        state
    })
}

/// Runs the lines that start at the positions `lines`, one to a lane.
///
/// # Safety
/// No other thread may be working on these lines.
#[inline(always)]
unsafe fn scan_strip<S: Simd>(
    simd: S,
    job: &ScanJob,
    gates: Floats,
    lines: Range<usize>,
    [_, length, inner]: [usize; 3],
    spare: &mut Spare,
) {
    let (width, mut room) = (lines.len(), [0.0; BLOCK]);
    let mut states = vec![f32x8::splat(simd, 0.0); width.div_ceil(LANES)];
    // A block of a few lines holds many steps.
    let at_once = if inner < FEW_LINES { BLOCK / inner } else { 1 };
    for first in (0..length).step_by(at_once) {
        let (start, count) = (lines.start + first * inner, at_once.min(length - first));
        let gates = job.read(gates, start, &mut room[..count * width]);
        // SAFETY: these are some steps of the caller's lines.
        unsafe {
            job.with_block(
                start,
                count * width,
                spare,
                #[inline(always)]
                |terms, sink| {
                    for step in 0..count {
                        let row = width * if job.reverse { count - 1 - step } else { step };
                        for (vector, state) in states.iter_mut().enumerate() {
                            let at = row + vector * LANES;
                            let (gates, terms) = (
                                load::<S, false>(simd, gates, at),
                                load::<S, false>(simd, terms, at),
                            );
                            *state = if first + step == 0 {
                                terms
                            } else {
                                gates.mul_add(*state, terms)
                            };
                            // What runs past a row is replaced by the next, unless that came before.
                            let end = if job.reverse { row + width } else { count * width };
                            let mut sink =
                                Sink { values: &mut sink.values[..end], indices: &mut [], ..*sink };
                            store::<S, false>(&mut sink, at, *state);
                        }
                    }
                },
            );
        }
    }
}
