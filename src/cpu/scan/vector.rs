//! Scans of f32 slices that are in the cache: Sklansky's network in registers, and a carry.

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, u32x8};

use super::operator::{LANES, Operator, Scalar, State};

/// Where results go. `indices` is as long as `values` for max and min, and otherwise unused.
pub(super) struct Sink<'a> {
    pub values: &'a mut [f32],
    pub indices: &'a mut [i64],
}

impl Sink<'_> {
    /// Stores eight results at `at`, or as many as fit.
    #[inline(always)]
    pub fn store<S: Simd, O: Operator>(&mut self, simd: S, at: usize, state: State<S>) {
        store_lanes(&mut self.values[at..], O::finish(simd, state).to_array());
        if O::INDEXED {
            let (low, high) = state.extra.bitcast::<u32x8<S>>().widen();
            store_lanes(&mut self.indices[at..], bytemuck::cast([low.to_array(), high.to_array()]));
        }
    }
}

#[inline(always)]
fn store_lanes<T: Copy>(to: &mut [T], lanes: [T; LANES]) {
    match to.first_chunk_mut() {
        Some(whole) => *whole = lanes,
        None => store_last(to, lanes),
    }
}

#[cold]
fn store_last<T: Copy>(to: &mut [T], lanes: [T; LANES]) {
    to.copy_from_slice(&lanes[..to.len()]);
}

/// The first eight values, or all of them and then ones, which no operator is slow on.
#[inline(always)]
pub(super) fn load<S: Simd>(simd: S, values: &[f32]) -> f32x8<S> {
    #[cold]
    fn padded(values: &[f32]) -> [f32; LANES] {
        std::array::from_fn(|lane| values.get(lane).copied().unwrap_or(1.0))
    }
    match values.first_chunk() {
        Some(&whole) => f32x8::load_array(simd, whole),
        None => f32x8::load_array(simd, padded(values)),
    }
}

/// Marks a lane that takes no other lane.
const NONE: usize = LANES;

/// At each level, the upper half of every group takes the last lane of its lower half.
const LEVELS: [[usize; LANES]; 3] = [
    [NONE, 0, NONE, 2, NONE, 4, NONE, 6],
    [NONE, NONE, 1, 1, NONE, NONE, 5, 5],
    [NONE, NONE, NONE, NONE, 3, 3, 3, 3],
];

#[inline(always)]
fn shuffle<S: Simd>(
    simd: S,
    vector: f32x8<S>,
    [a, b, c, d, e, f, g, h]: [usize; LANES],
    fill: f32,
) -> f32x8<S> {
    let lanes = vector.to_array();
    let pick = |lane: usize| if lane == NONE { fill } else { lanes[lane] };
    f32x8::load_array(
        simd,
        [pick(a), pick(b), pick(c), pick(d), pick(e), pick(f), pick(g), pick(h)],
    )
}

#[inline(always)]
fn level<S: Simd, O: Operator>(simd: S, state: State<S>, sources: [usize; LANES]) -> State<S> {
    let value = shuffle(simd, state.value, sources, O::IDENTITY[0]);
    let extra = shuffle(simd, state.extra, sources, O::IDENTITY[1]);
    O::combine(simd, State { value, extra }, state)
}

/// The inclusive scan of eight elements, the first of which has `index` in its line.
#[inline(always)]
fn network<S: Simd, O: Operator>(simd: S, values: f32x8<S>, index: usize) -> State<S> {
    let indices = u32x8::load_array(simd, [0, 1, 2, 3, 4, 5, 6, 7]) + index as u32;
    let pairs = level::<S, O>(simd, O::lift(simd, values, indices), LEVELS[0]);
    level::<S, O>(simd, level::<S, O>(simd, pairs, LEVELS[1]), LEVELS[2])
}

/// Scans the next eight elements, and moves `carry` past them.
#[inline(always)]
fn carried<S: Simd, O: Operator>(
    simd: S,
    carry: &mut State<S>,
    values: f32x8<S>,
    index: usize,
) -> State<S> {
    let own = network::<S, O>(simd, values, index);
    let scanned = O::combine(simd, *carry, own);
    *carry = if O::CHEAP {
        O::combine(simd, *carry, State::splat(simd, own.lane(LANES - 1)))
    } else {
        State::splat(simd, scanned.lane(LANES - 1))
    };
    scanned
}

/// Scans each of the whole rows in `values`. A row's last vector may run into the next row, whose
/// own results then replace what it stored there.
#[inline(always)]
pub(super) fn scan_rows<S: Simd, O: Operator>(
    simd: S,
    values: &[f32],
    cols: usize,
    sink: &mut Sink,
) {
    let mut start = 0;
    while start < values.len() {
        let first = network::<S, O>(simd, load(simd, &values[start..]), 0);
        sink.store::<S, O>(simd, start, first);
        let mut carry = State::splat(simd, first.lane(LANES - 1));
        let mut index = LANES;
        while index < cols {
            let scanned =
                carried::<S, O>(simd, &mut carry, load(simd, &values[start + index..]), index);
            sink.store::<S, O>(simd, start + index, scanned);
            index += LANES;
        }
        start += cols;
    }
}

/// Scans a block that starts at `index` in its line and follows `base`. Returns the block's own
/// total, which is meaningful only if its length is a multiple of eight.
#[inline(always)]
pub(super) fn scan_block<S: Simd, O: Operator>(
    simd: S,
    values: &[f32],
    index: usize,
    base: Scalar,
    sink: &mut Sink,
) -> Scalar {
    let (base, mut carry) = (State::splat(simd, base), State::splat(simd, O::IDENTITY));
    let (whole, rest) = values.as_chunks::<LANES>();
    for (step, &lanes) in whole.iter().enumerate() {
        let scanned =
            carried::<S, O>(simd, &mut carry, f32x8::load_array(simd, lanes), index + step * LANES);
        sink.store::<S, O>(simd, step * LANES, O::combine(simd, base, scanned));
    }
    if !rest.is_empty() {
        let at = whole.len() * LANES;
        let scanned = carried::<S, O>(simd, &mut carry, load(simd, rest), index + at);
        sink.store::<S, O>(simd, at, O::combine(simd, base, scanned));
    }
    carry.lane(0)
}

/// What [`scan_block`] returns, bit for bit, without the results.
#[inline(always)]
pub(super) fn block_total<S: Simd, O: Operator>(simd: S, values: &[f32], index: usize) -> Scalar {
    let mut carry = State::splat(simd, O::IDENTITY);
    for (step, &lanes) in values.as_chunks::<LANES>().0.iter().enumerate() {
        carried::<S, O>(simd, &mut carry, f32x8::load_array(simd, lanes), index + step * LANES);
    }
    carry.lane(0)
}

#[inline(always)]
pub(super) fn advance<S: Simd, O: Operator>(simd: S, base: Scalar, total: Scalar) -> Scalar {
    O::advance(simd, State::splat(simd, base), State::splat(simd, total)).lane(0)
}
