//! The five operators, on eight lanes at once.

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, i32x8, u32x8};

use super::math::{exp, log};

pub(super) const LANES: usize = 8;
/// With fewer lines side by side than this, lanes would idle, so each line is gathered instead.
pub(super) const FEW_LINES: usize = 2 * LANES;

/// What stands for a run of elements in each lane. Each operator says what `extra` holds.
#[derive(Clone, Copy)]
pub(super) struct State<S: Simd> {
    pub value: f32x8<S>,
    pub extra: f32x8<S>,
}

/// One lane of a [`State`].
pub(super) type Scalar = [f32; 2];

impl<S: Simd> State<S> {
    #[inline(always)]
    pub fn splat(simd: S, [value, extra]: Scalar) -> Self {
        Self { value: f32x8::splat(simd, value), extra: f32x8::splat(simd, extra) }
    }

    #[inline(always)]
    pub fn first_lane(self) -> Scalar {
        // If the compiler sees the lane being read, it keeps that lane apart in the whole loop
        // before, which makes a running sum three times slower.
        let state = std::hint::black_box(self);
        [state.value[0], state.extra[0]]
    }
}

/// The operators whose blocks have a loop of their own.
pub(super) enum Stretch {
    Logs,
    Products,
}

pub(super) trait Operator {
    /// Leaves a state unchanged when it comes before it.
    const IDENTITY: Scalar;
    /// Whether it picks one of its operands, and `extra` holds that one's index.
    const INDEXED: bool = false;
    /// Whether `combine` is so short that doing it twice beats waiting for it.
    const CHEAP: bool = false;
    const STRETCH: Option<Stretch> = None;

    #[inline(always)]
    fn lift<S: Simd>(simd: S, value: f32x8<S>, _index: u32x8<S>) -> State<S> {
        State { value, extra: f32x8::splat(simd, 0.0) }
    }

    fn combine<S: Simd>(simd: S, earlier: State<S>, later: State<S>) -> State<S>;

    /// What each element adds to `extra`, if that is all that any of them does to `carry`.
    #[inline(always)]
    fn as_terms<S: Simd>(_simd: S, _carry: State<S>, _values: f32x8<S>) -> Option<f32x8<S>> {
        None
    }

    /// For a product, whether these factors and `carry` are so near 1 that their exponents need no care.
    #[inline(always)]
    fn is_plain<S: Simd>(_carry: State<S>, _values: f32x8<S>) -> bool {
        false
    }

    /// Whether `carry` is also the result at each of these elements.
    #[inline(always)]
    fn outlasts<S: Simd>(_carry: State<S>, _values: f32x8<S>) -> bool {
        false
    }

    /// Keeps a state that goes on being combined within range.
    #[inline(always)]
    fn settle<S: Simd>(_simd: S, state: State<S>) -> State<S> {
        state
    }

    /// Joins a result within a block to everything before that block.
    #[inline(always)]
    fn after<S: Simd>(simd: S, base: State<S>, in_block: State<S>) -> State<S> {
        Self::combine(simd, base, in_block)
    }

    /// Adds the total of a block to everything before it. This runs once per block.
    #[inline(always)]
    fn advance<S: Simd>(simd: S, base: State<S>, total: State<S>) -> State<S> {
        Self::settle(simd, Self::combine(simd, base, total))
    }

    /// The next base, and what the next block starts from, where blocks are scanned in order. Results
    /// are then joined to that base by `combine`.
    #[inline(always)]
    fn restart<S: Simd>(simd: S, base: State<S>, total: State<S>) -> (State<S>, State<S>) {
        (Self::advance(simd, base, total), State::splat(simd, Self::IDENTITY))
    }

    #[inline(always)]
    fn finish<S: Simd>(_simd: S, state: State<S>) -> f32x8<S> {
        state.value
    }
}

/// Across blocks, `extra` keeps what rounding has dropped, so the error does not grow with length.
///
/// Each carry is exactly the last result before it, so a sum of non-negative values never steps down.
pub(super) struct Sum;

impl Operator for Sum {
    const IDENTITY: Scalar = [-0.0, -0.0];
    const CHEAP: bool = true;

    #[inline(always)]
    fn combine<S: Simd>(_: S, earlier: State<S>, later: State<S>) -> State<S> {
        State { value: earlier.value + later.value, extra: later.extra }
    }

    #[inline(always)]
    fn after<S: Simd>(_: S, base: State<S>, in_block: State<S>) -> State<S> {
        State { value: base.value + (base.extra + in_block.value), extra: in_block.extra }
    }

    /// Knuth's two-sum is exact whichever term is larger, so `value + extra` rounds back to `value`.
    #[inline(always)]
    fn advance<S: Simd>(simd: S, base: State<S>, total: State<S>) -> State<S> {
        let term = base.extra + total.value;
        let value = base.value + term;
        let taken = value - base.value;
        let dropped = (base.value - (value - taken)) + (term - taken);
        State { value, extra: dropped.is_finite().select(dropped, f32x8::splat(simd, 0.0)) }
    }

    /// The block takes what was dropped, which spares each result the addition that `after` makes.
    #[inline(always)]
    fn restart<S: Simd>(simd: S, base: State<S>, total: State<S>) -> (State<S>, State<S>) {
        let (next, none) = (Self::advance(simd, base, total), State::splat(simd, Self::IDENTITY));
        (State { value: next.value, ..none }, State { value: next.extra, ..none })
    }
}

/// `value` is a mantissa and `extra` an exponent. In plain f32 the product of a run could overflow
/// where the running product does not, and turn the zeros that follow a zero into NaN.
pub(super) struct Prod;

impl Prod {
    /// A carry is settled again once its mantissa is this far from 1.
    pub const MOST_MANTISSA: f32 = 16_777_216.0;

    /// A power of two in two factors, because one cannot reach both infinity and zero.
    #[inline(always)]
    pub fn powers<S: Simd>(exponent: f32x8<S>) -> [f32x8<S>; 2] {
        let exponent = exponent.max(-252.0).min(254.0).to_int::<i32x8<S>>();
        let first = exponent >> 1;
        [((first + 127) << 23).bitcast(), ((exponent - first + 127) << 23).bitcast()]
    }
}

impl Operator for Prod {
    const IDENTITY: Scalar = [1.0, 0.0];
    const STRETCH: Option<Stretch> = Some(Stretch::Products);
    const CHEAP: bool = true;

    #[inline(always)]
    fn lift<S: Simd>(simd: S, value: f32x8<S>, _index: u32x8<S>) -> State<S> {
        // A subnormal has no exponent to take until it is scaled.
        let (is_tiny, extra) = (value.is_subnormal(), f32x8::splat(simd, 0.0));
        let scaled = is_tiny.select(value * 16_777_216.0, value);
        Self::settle(simd, State { value: scaled, extra: is_tiny.select(extra - 24.0, extra) })
    }

    #[inline(always)]
    fn combine<S: Simd>(_: S, earlier: State<S>, later: State<S>) -> State<S> {
        State { value: earlier.value * later.value, extra: earlier.extra + later.extra }
    }

    /// Eight such factors leave a mantissa within 2^±88, which `finish` can still take to either end.
    #[inline(always)]
    fn is_plain<S: Simd>(carry: State<S>, values: f32x8<S>) -> bool {
        let within = |values: f32x8<S>, most: f32| {
            values.abs().simd_le(most) & values.abs().simd_ge(1.0 / most)
        };
        (within(values, 256.0) & within(carry.value, Self::MOST_MANTISSA)).all_true()
    }

    #[inline(always)]
    fn settle<S: Simd>(simd: S, state: State<S>) -> State<S> {
        let bits = state.value.bitcast::<i32x8<S>>();
        let shift =
            state.value.is_normal().select(((bits >> 23) & 0xff) - 127, i32x8::splat(simd, 0));
        State {
            value: (bits - (shift << 23)).bitcast(),
            extra: state.extra + shift.to_float::<f32x8<S>>(),
        }
    }

    #[inline(always)]
    fn finish<S: Simd>(_: S, state: State<S>) -> f32x8<S> {
        let [first, second] = Self::powers(state.extra);
        state.value * first * second
    }
}

/// A product whose caller keeps it in range. `extra` is unused.
pub(super) struct PlainProd;

impl Operator for PlainProd {
    const IDENTITY: Scalar = Prod::IDENTITY;

    #[inline(always)]
    fn combine<S: Simd>(_: S, earlier: State<S>, later: State<S>) -> State<S> {
        State { value: earlier.value * later.value, ..later }
    }
}

/// `value` is an element near the largest, and `extra` is `Σ e^(x − value)`: one exp to combine, no overflow.
pub(super) struct LogSumExp;

impl LogSumExp {
    /// An element replaces `value` only if it is this much larger. A result loses as many roundoffs.
    pub const HEADROOM: f32 = 4.0;
}

impl Operator for LogSumExp {
    const IDENTITY: Scalar = [f32::NEG_INFINITY, 0.0];
    const STRETCH: Option<Stretch> = Some(Stretch::Logs);

    #[inline(always)]
    fn lift<S: Simd>(simd: S, value: f32x8<S>, _index: u32x8<S>) -> State<S> {
        State { value, extra: f32x8::splat(simd, 1.0) }
    }

    #[inline(always)]
    fn combine<S: Simd>(simd: S, earlier: State<S>, later: State<S>) -> State<S> {
        // Equal infinities have no difference. A NaN reaches `extra` through the exp.
        let gap = earlier
            .value
            .simd_eq(later.value)
            .select(f32x8::splat(simd, 0.0), earlier.value - later.value);
        let falls = earlier.value.simd_gt(later.value);
        let (high, low) =
            (falls.select(earlier.extra, later.extra), falls.select(later.extra, earlier.extra));
        State {
            value: falls.select(earlier.value, later.value),
            extra: low.mul_add(exp(simd, -gap.abs()), high),
        }
    }

    /// New records are rare, and without one a single exp serves the whole network.
    #[inline(always)]
    fn as_terms<S: Simd>(simd: S, carry: State<S>, values: f32x8<S>) -> Option<f32x8<S>> {
        let gaps = values - carry.value;
        if gaps.simd_lt(Self::HEADROOM).all_true() { Some(exp(simd, gaps)) } else { None }
    }

    #[inline(always)]
    fn finish<S: Simd>(simd: S, state: State<S>) -> f32x8<S> {
        state.value + log(simd, state.extra)
    }
}

/// Max or min. `extra` holds the bits of the index.
pub(super) struct Extreme<const MAX: bool>;

impl<const MAX: bool> Operator for Extreme<MAX> {
    const IDENTITY: Scalar = [if MAX { f32::NEG_INFINITY } else { f32::INFINITY }, 0.0];
    const INDEXED: bool = true;

    #[inline(always)]
    fn lift<S: Simd>(_: S, value: f32x8<S>, index: u32x8<S>) -> State<S> {
        State { value, extra: index.bitcast() }
    }

    /// New records are rare, except in sorted data.
    #[inline(always)]
    fn outlasts<S: Simd>(carry: State<S>, values: f32x8<S>) -> bool {
        if MAX { values.simd_lt(carry.value) } else { values.simd_gt(carry.value) }.all_true()
    }

    #[inline(always)]
    fn combine<S: Simd>(_: S, earlier: State<S>, later: State<S>) -> State<S> {
        let reaches = if MAX {
            later.value.simd_ge(earlier.value)
        } else {
            later.value.simd_le(earlier.value)
        };
        let wins = reaches | later.value.is_nan();
        State {
            value: wins.select(later.value, earlier.value),
            extra: wins.select(later.extra, earlier.extra),
        }
    }
}
