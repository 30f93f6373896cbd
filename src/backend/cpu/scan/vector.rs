//! Scans of f32 slices that are in the cache: Sklansky's network in registers, and a carry.

use fearless_simd::prelude::*;
use fearless_simd::{f32x4, f32x8, u8x32, u32x4, u32x8};

use super::operator::{LANES, Operator, PlainProd, Scalar, State, Sum};
use super::sink::{AHEAD, Sink, prefetch_ahead};

/// Earlier in a line of random values, a branch on a new record is mispredicted too often.
const RECORDS_RARE_FROM: usize = 64;

/// Eight values from `at` on, or all that are left and then ones, which no operator is slow on. If `BACK`,
/// they are counted from the end.
#[inline(always)]
pub(super) fn load<S: Simd, const BACK: bool>(simd: S, values: &[f32], at: usize) -> f32x8<S> {
    #[cold]
    fn padded<const BACK: bool>(values: &[f32]) -> [f32; LANES] {
        let place = |lane: usize| if BACK { values.len().wrapping_sub(lane + 1) } else { lane };
        std::array::from_fn(|lane| values.get(place(lane)).copied().unwrap_or(1.0))
    }
    let left = if BACK { &values[..values.len() - at] } else { &values[at..] };
    let Some(whole) = (if BACK { left.last_chunk() } else { left.first_chunk() }) else {
        return f32x8::load_array(simd, padded::<BACK>(left));
    };
    prefetch_ahead::<_, BACK>(whole.as_ptr(), AHEAD);
    let whole = f32x8::load_array(simd, *whole);
    if BACK { whole.reverse() } else { whole }
}

/// The whole vectors of `values`, from whichever end.
#[inline(always)]
fn vectors<T, const BACK: bool>(values: &[T]) -> &[[T; LANES]] {
    if BACK { values.as_rchunks().1 } else { values.as_chunks().0 }
}

/// Within each half, lane `i` takes lane `from[i]`. The indices are constants, so this is one shuffle.
#[inline(always)]
pub(super) fn within_halves<S: Simd>(simd: S, vector: f32x8<S>, from: [u32; 4]) -> f32x8<S> {
    let bytes = u32x8::block_splat(u32x4::load_array(simd, from)) * 0x0404_0404 + 0x0302_0100;
    vector.swizzle_dyn_within_blocks(bytes.bitcast::<u8x32<S>>())
}

/// What each lane takes at a level of the network: in the upper half of every group, the last lane
/// of its lower half; in the lower half, `fill`.
#[inline(always)]
pub(super) fn lower_totals<S: Simd, const LEVEL: u32>(
    simd: S,
    vector: f32x8<S>,
    fill: f32,
) -> f32x8<S> {
    if LEVEL == 2 {
        return f32x4::splat(simd, fill).combine(within_halves(simd, vector, [3; 4]).split().0);
    }
    let is_lower = (lane_numbers(simd) & (1 << LEVEL)).simd_eq(0);
    is_lower.select(
        f32x8::splat(simd, fill),
        within_halves(simd, vector, if LEVEL == 0 { [0, 0, 2, 2] } else { [1; 4] }),
    )
}

#[inline(always)]
pub(super) fn lane_numbers<S: Simd>(simd: S) -> u32x8<S> {
    u32x8::load_array(simd, [0, 1, 2, 3, 4, 5, 6, 7])
}

/// The last lane, in every lane.
#[inline(always)]
pub(super) fn last_lane<S: Simd>(simd: S, vector: f32x8<S>) -> f32x8<S> {
    let quad = within_halves(simd, vector, [3; 4]).split().1;
    quad.combine(quad)
}

#[inline(always)]
pub(super) fn last<S: Simd>(simd: S, state: State<S>) -> State<S> {
    State { value: last_lane(simd, state.value), extra: last_lane(simd, state.extra) }
}

#[inline(always)]
fn level<S: Simd, O: Operator, const LEVEL: u32>(simd: S, state: State<S>) -> State<S> {
    let value = lower_totals::<S, LEVEL>(simd, state.value, O::IDENTITY[0]);
    let extra = lower_totals::<S, LEVEL>(simd, state.extra, O::IDENTITY[1]);
    O::combine(simd, State { value, extra }, state)
}

/// The inclusive scan of eight elements, the first of which has `index` in its line.
#[inline(always)]
fn network<S: Simd, O: Operator>(simd: S, values: f32x8<S>, index: usize) -> State<S> {
    level::<S, O, 2>(simd, network_in_halves::<S, O>(simd, values, index))
}

/// Does that within each group of four lanes.
#[inline(always)]
pub(super) fn network_in_halves<S: Simd, O: Operator>(
    simd: S,
    values: f32x8<S>,
    index: usize,
) -> State<S> {
    let pairs = level::<S, O, 0>(simd, O::lift(simd, values, lane_numbers(simd) + index as u32));
    level::<S, O, 1>(simd, pairs)
}

/// Scans the next eight elements, and moves `carry` past them.
#[inline(always)]
pub(super) fn carried<S: Simd, O: Operator>(
    simd: S,
    carry: &mut State<S>,
    values: f32x8<S>,
    index: usize,
) -> State<S> {
    if let Some(terms) = O::as_terms(simd, *carry, values) {
        let sums = network::<S, Sum>(simd, terms, index);
        let scanned = State { extra: carry.extra + sums.value, ..*carry };
        carry.extra += last(simd, sums).value;
        return scanned;
    }
    if O::is_plain(*carry, values) {
        let own = network::<S, PlainProd>(simd, values, index);
        let scanned = State { value: carry.value * own.value, ..*carry };
        carry.value *= last(simd, own).value;
        return scanned;
    }
    if index >= RECORDS_RARE_FROM && O::outlasts(*carry, values) {
        return *carry;
    }
    let own = network::<S, O>(simd, values, index);
    let scanned = O::combine(simd, *carry, own);
    *carry = if O::CHEAP {
        O::settle(simd, O::combine(simd, *carry, last(simd, own)))
    } else {
        last(simd, scanned)
    };
    scanned
}

/// Scans each of the whole rows in `values`. A row's last vector may run into the next row, whose
/// own results then replace what it stored there.
#[inline(always)]
pub(super) fn scan_rows<S: Simd, O: Operator, const BACK: bool>(
    simd: S,
    values: &[f32],
    cols: usize,
    sink: &mut Sink,
) {
    let mut start = 0;
    while start < values.len() {
        let lanes = load::<S, BACK>(simd, values, start);
        let first = match O::is_plain(State::splat(simd, O::IDENTITY), lanes) {
            true => network::<S, PlainProd>(simd, lanes, 0),
            false => network::<S, O>(simd, lanes, 0),
        };
        sink.store::<S, O, BACK>(simd, start, first);
        let mut carry = last(simd, first);
        let mut index = LANES;
        while index < cols {
            let scanned = carried::<S, O>(
                simd,
                &mut carry,
                load::<S, BACK>(simd, values, start + index),
                index,
            );
            sink.store::<S, O, BACK>(simd, start + index, scanned);
            index += LANES;
        }
        start += cols;
    }
}

/// Scans a block that starts at `index` in its line and follows `base`. Returns a total for
/// [`advance`], which is meaningful only if its length is a multiple of eight.
#[inline(always)]
pub(super) fn scan_block<S: Simd, O: Operator, const BACK: bool>(
    simd: S,
    values: &[f32],
    index: usize,
    base: Scalar,
    sink: &mut Sink,
) -> Scalar {
    // Picking rounds nothing, so there the carry can start from the base.
    let mut carry = State::splat(simd, if O::INDEXED { base } else { O::IDENTITY });
    let base = State::splat(simd, base);
    let whole = vectors::<_, BACK>(values);
    let (rest, at) = (values.len() % LANES, whole.len() * LANES);
    let (first, streams, last_index) = (if BACK { rest } else { 0 }, sink.streams, sink.last_index);
    let results = &mut sink.values[first..].as_chunks_mut::<LANES>().0[..whole.len()];
    for step in 0..whole.len() {
        let own = if BACK { whole.len() - 1 - step } else { step };
        let lanes = load::<S, BACK>(simd, &whole[own], 0);
        let scanned = carried::<S, O>(simd, &mut carry, lanes, index + step * LANES);
        let indices =
            if O::INDEXED { &mut sink.indices[first + own * LANES..][..LANES] } else { &mut [] };
        let mut sink = Sink { values: &mut results[own], indices, streams, last_index };
        sink.store::<S, O, BACK>(simd, 0, after::<S, O>(simd, base, scanned));
    }
    if rest > 0 {
        let scanned =
            carried::<S, O>(simd, &mut carry, load::<S, BACK>(simd, values, at), index + at);
        sink.store::<S, O, BACK>(simd, at, after::<S, O>(simd, base, scanned));
    }
    carry.first_lane()
}

#[inline(always)]
fn after<S: Simd, O: Operator>(simd: S, base: State<S>, scanned: State<S>) -> State<S> {
    if O::INDEXED { scanned } else { O::after(simd, base, scanned) }
}

/// A total that advances a base as that of [`scan_block`] does, bit for bit, without the results.
#[inline(always)]
pub(super) fn block_total<S: Simd, O: Operator, const BACK: bool>(
    simd: S,
    values: &[f32],
    index: usize,
) -> Scalar {
    let mut carry = State::splat(simd, O::IDENTITY);
    let whole = vectors::<_, BACK>(values);
    for step in 0..whole.len() {
        let lanes =
            load::<S, BACK>(simd, &whole[if BACK { whole.len() - 1 - step } else { step }], 0);
        carried::<S, O>(simd, &mut carry, lanes, index + step * LANES);
    }
    carry.first_lane()
}

#[inline(always)]
pub(super) fn advance<S: Simd, O: Operator>(simd: S, base: Scalar, total: Scalar) -> Scalar {
    O::advance(simd, State::splat(simd, base), State::splat(simd, total)).first_lane()
}
