//! A block of a log-sum-exp, which arithmetic bounds.
//!
//! Until an element passes the carry's `value` by the headroom, the scan is a running sum of `e^(x − value)`, and
//! joining it to the base is one multiply-add. Such a stretch takes two short loops, one for the exps and one for the
//! logs, because a core cannot look ahead over both.

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, f32x16};

use super::math::{exp_of_16, log_of_16};
use super::operator::{LANES, LogSumExp, Operator, Scalar, State, Sum};
use super::sink::{AHEAD, Sink, prefetch_ahead};
use super::vector::{carried, last, load, network};

/// A row no longer than this has no stretch that repays its start.
pub(super) const SHORT_ROW: usize = 128;
const STEP: usize = 2 * LANES;
const MOST_STEPS: usize = 32;

/// Gives the block's own total. With a base and a sink, it also stores the results.
#[inline(always)]
pub(super) fn scan_block<S: Simd, const BACK: bool>(
    simd: S,
    values: &[f32],
    mut results: Option<(Scalar, &mut Sink)>,
) -> Scalar {
    let (mut carry, mut at) = (State::splat(simd, LogSumExp::IDENTITY), 0);
    let mut sums = [f32x16::splat(simd, 0.0); MOST_STEPS];
    while at < values.len() {
        let scanned =
            carried::<S, LogSumExp>(simd, &mut carry, load::<S, BACK>(simd, values, at), at);
        if let Some((base, sink)) = &mut results {
            let joined = LogSumExp::combine(simd, State::splat(simd, *base), scanned);
            sink.store::<S, LogSumExp, BACK>(simd, at, joined);
        }
        at = values.len().min(at + LANES);
        let count = sum_terms::<S, BACK>(&mut carry, values, at, &mut sums);
        if let (Some((base, sink)), 1..) = (&mut results, count) {
            store_logs::<S, BACK>(State::splat(simd, *base), carry.value, &sums[..count], sink, at);
        }
        at += count * STEP;
    }
    carry.first_lane()
}

/// Fills `sums` with the carry's `extra` at each element from `at` on, for as many steps as it can.
#[inline(always)]
fn sum_terms<S: Simd, const BACK: bool>(
    carry: &mut State<S>,
    values: &[f32],
    at: usize,
    sums: &mut [f32x16<S>],
) -> usize {
    let (simd, level) = (carry.value.simd, carry.value.combine(carry.value));
    let steps: &[[f32; STEP]] =
        if BACK { values[..values.len() - at].as_rchunks().1 } else { values[at..].as_chunks().0 };
    let count = steps.len().min(sums.len());
    for step in 0..count {
        let own = &steps[if BACK { steps.len() - 1 - step } else { step }];
        prefetch_ahead::<_, BACK>(own.as_ptr(), 2 * AHEAD);
        let gaps = f32x16::load_array(simd, *own) - level;
        if !gaps.simd_lt(LogSumExp::HEADROOM).all_true() {
            return step;
        }
        let (low, high) = exp_of_16(simd, if BACK { gaps.reverse() } else { gaps }).split();
        let (low, high) = (network::<S, Sum>(simd, low, 0), network::<S, Sum>(simd, high, 0));
        let high = State { value: last(simd, low).value + high.value, ..high };
        sums[step] = carry.extra.combine(carry.extra) + low.value.combine(high.value);
        carry.extra += last(simd, high).value;
    }
    count
}

/// `sums` are of `e^(x − level)`.
#[inline(always)]
fn store_logs<S: Simd, const BACK: bool>(
    base: State<S>,
    level: f32x8<S>,
    sums: &[f32x16<S>],
    sink: &mut Sink,
    at: usize,
) {
    let simd = level.simd;
    let (zero, one) = (f32x8::splat(simd, 0.0), f32x8::splat(simd, 1.0));
    let of_base = LogSumExp::combine(simd, base, State { value: level, extra: zero });
    let scale =
        LogSumExp::combine(simd, State { extra: zero, ..base }, State { value: level, extra: one })
            .extra;
    let (level, before, scale) = (
        of_base.value.combine(of_base.value),
        of_base.extra.combine(of_base.extra),
        scale.combine(scale),
    );
    for (step, sums) in sums.iter().enumerate() {
        let (low, high) = (level + log_of_16(simd, sums.mul_add(scale, before))).split();
        sink.store::<S, Sum, BACK>(simd, at + step * STEP, State { value: low, extra: low });
        sink.store::<S, Sum, BACK>(
            simd,
            at + step * STEP + LANES,
            State { value: high, extra: high },
        );
    }
}
