//! A block of a log-sum-exp or of a product, which arithmetic bounds.
//!
//! Both keep a scale apart from the running value, and it seldom changes. A stretch over which it holds is a plain
//! sum or product, which takes sixteen lanes at a time, and joins the base by factors that are found once.

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, f32x16, u8x64, u32x4, u32x16};

use super::math::{exp_of_16, log_of_16};
use super::operator::{LANES, LogSumExp, Operator, Prod, Scalar, State, Stretch};
use super::sink::{AHEAD, Sink, prefetch_ahead};
use super::vector::{carried, last_lane, load};

/// A row no longer than this has no stretch that repays its start.
pub(super) const SHORT_ROW: usize = 128;
const STEP: usize = 2 * LANES;
const MOST_STEPS: usize = 64;
/// Sixteen factors within this of 1 have the range of eight plain ones.
const MOST_FACTOR: f32 = 16.0;

/// Gives the block's own total. With a base and a sink, it also stores the results.
#[inline(always)]
pub(super) fn scan_block<S: Simd, O: Operator, const BACK: bool>(
    simd: S,
    values: &[f32],
    mut results: Option<(Scalar, &mut Sink)>,
) -> Scalar {
    let (mut carry, mut at) = (State::splat(simd, O::IDENTITY), 0);
    let mut room = [f32x16::splat(simd, 0.0); MOST_STEPS];
    while at < values.len() {
        // Two steps of eight keep each stretch on whole cache lines.
        for _ in 0..2 {
            if at < values.len() {
                let scanned =
                    carried::<S, O>(simd, &mut carry, load::<S, BACK>(simd, values, at), at);
                if let Some((base, sink)) = &mut results {
                    sink.store::<S, O, BACK>(
                        simd,
                        at,
                        O::combine(simd, State::splat(simd, *base), scanned),
                    );
                }
                at = values.len().min(at + LANES);
            }
        }
        let steps = if BACK {
            values[..values.len() - at].as_rchunks().1
        } else {
            values[at..].as_chunks().0
        };
        let own = results.as_mut().map(|(base, sink)| (State::splat(simd, *base), &mut **sink));
        at += STEP
            * match O::STRETCH {
                Some(Stretch::Logs) => logs::<S, BACK>(&mut carry, steps, &mut room, own, at),
                _ => products::<S, BACK>(&mut carry, steps, own, at),
            };
    }
    carry.first_lane()
}

/// Takes steps until an element passes the carry's `value` by the headroom, and gives their number. The exps, the sums
/// and the logs each have a short loop, because a core cannot look ahead over them all.
#[inline(always)]
fn logs<S: Simd, const BACK: bool>(
    carry: &mut State<S>,
    steps: &[[f32; STEP]],
    room: &mut [f32x16<S>],
    results: Option<(State<S>, &mut Sink)>,
    at: usize,
) -> usize {
    let (simd, level, mut count) = (carry.value.simd, twice(carry.value), 0);
    for terms in &mut room[..steps.len().min(MOST_STEPS)] {
        let gaps = step::<S, BACK>(simd, steps, count) - level;
        if !gaps.simd_lt(LogSumExp::HEADROOM).all_true() {
            break;
        }
        (*terms, count) = (exp_of_16(simd, gaps), count + 1);
    }
    let mut sum = twice(carry.extra);
    for terms in &mut room[..count] {
        let own = network(
            *terms,
            0.0,
            #[inline(always)]
            |earlier, later| earlier + later,
        );
        (*terms, sum) = (sum + own, sum + last(own));
    }
    carry.extra = sum.split().0;
    let (Some((base, sink)), 1..) = (results, count) else { return count };
    let (zero, one) = (f32x8::splat(simd, 0.0), f32x8::splat(simd, 1.0));
    let of_base = LogSumExp::combine(simd, base, State { extra: zero, ..*carry });
    let scale =
        LogSumExp::combine(simd, State { extra: zero, ..base }, State { extra: one, ..*carry })
            .extra;
    let (level, before, scale) = (twice(of_base.value), twice(of_base.extra), twice(scale));
    for (step, sums) in room[..count].iter().enumerate() {
        sink.store_16::<S, BACK>(
            at + step * STEP,
            level + log_of_16(simd, sums.mul_add(scale, before)),
        );
    }
    count
}

/// Takes steps while the factors and the carry's mantissa stay near 1, and gives their number.
#[inline(always)]
fn products<S: Simd, const BACK: bool>(
    carry: &mut State<S>,
    steps: &[[f32; STEP]],
    mut results: Option<(State<S>, &mut Sink)>,
    at: usize,
) -> usize {
    let (simd, mut product, mut count) = (carry.value.simd, twice(carry.value), 0);
    let base = results.as_ref().map_or(*carry, |(base, _)| *base);
    let [first, second] = Prod::powers(base.extra + carry.extra);
    let (mantissa, first, second) = (twice(base.value), twice(first), twice(second));
    while count < steps.len() {
        let factors = step::<S, BACK>(simd, steps, count);
        let (sizes, size) = (factors.abs(), product.abs());
        let is_near = sizes.simd_le(MOST_FACTOR) & sizes.simd_ge(1.0 / MOST_FACTOR);
        let is_held = size.simd_le(Prod::MOST_MANTISSA)
            & (size.simd_ge(1.0 / Prod::MOST_MANTISSA) | size.simd_eq(0.0));
        if !(is_near & is_held).all_true() {
            break;
        }
        let own = network(
            factors,
            1.0,
            #[inline(always)]
            |earlier, later| earlier * later,
        );
        if let Some((_, sink)) = &mut results {
            sink.store_16::<S, BACK>(
                at + count * STEP,
                mantissa * (product * own) * first * second,
            );
        }
        (product, count) = (product * last(own), count + 1);
    }
    carry.value = product.split().0;
    count
}

#[inline(always)]
fn step<S: Simd, const BACK: bool>(simd: S, steps: &[[f32; STEP]], index: usize) -> f32x16<S> {
    let own = &steps[if BACK { steps.len() - 1 - index } else { index }];
    prefetch_ahead::<_, BACK>(own.as_ptr(), 2 * AHEAD);
    let own = f32x16::load_array(simd, *own);
    if BACK { own.reverse() } else { own }
}

#[inline(always)]
fn twice<S: Simd>(vector: f32x8<S>) -> f32x16<S> {
    vector.combine(vector)
}

/// Sklansky's network on sixteen lanes.
#[inline(always)]
fn network<S: Simd>(
    values: f32x16<S>,
    identity: f32,
    combine: impl Fn(f32x16<S>, f32x16<S>) -> f32x16<S>,
) -> f32x16<S> {
    let values = combine(in_upper(within_quads(values, [0, 0, 2, 2]), 1, identity), values);
    let values = combine(in_upper(within_quads(values, [1; 4]), 2, identity), values);
    let values = combine(
        in_upper(within_quads(values, [3; 4]).shift_elements_right::<4>(identity), 4, identity),
        values,
    );
    combine(
        f32x8::splat(values.simd, identity).combine(last_lane(values.simd, values.split().0)),
        values,
    )
}

/// Keeps the lanes whose number has this bit.
#[inline(always)]
fn in_upper<S: Simd>(vector: f32x16<S>, bit: u32, fill: f32) -> f32x16<S> {
    let lanes =
        u32x16::load_array(vector.simd, [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]);
    (lanes & bit).simd_eq(0).select(f32x16::splat(vector.simd, fill), vector)
}

#[inline(always)]
fn within_quads<S: Simd>(vector: f32x16<S>, from: [u32; 4]) -> f32x16<S> {
    let bytes =
        u32x16::block_splat(u32x4::load_array(vector.simd, from)) * 0x0404_0404 + 0x0302_0100;
    vector.swizzle_dyn_within_blocks(bytes.bitcast::<u8x64<S>>())
}

/// The last lane, in every lane.
#[inline(always)]
fn last<S: Simd>(vector: f32x16<S>) -> f32x16<S> {
    twice(last_lane(vector.simd, vector.split().1))
}
