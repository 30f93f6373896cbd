//! Running sums of half types along rows, converted in registers.
//!
//! These have half of f32's bytes, so to keep up with memory they need half of its instructions.
//! Each lane sums four neighbours first, and one network then serves 32 elements. The rest takes the widest vectors.
//!
//! A group's last sum and the next group's start are associated differently. So in a block with no
//! negative value, that start caps the group, and the sums never step down.

use bytemuck::cast_slice_mut;
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x4, f32x8};

use super::operator::{LANES, Operator, Scalar, State, Sum};
use super::sink::AHEAD;
use super::streaming;
use super::vector::{network_in_halves, within_halves};
#[cfg(target_arch = "x86_64")]
use crate::backend::cpu::f16c::F16;
#[cfg(target_arch = "x86_64")]
use crate::backend::cpu::stored::Stored;
use crate::backend::cpu::vectors::prefetch;
use crate::op::{Scan, ScanOp};
use crate::tensor::DType;

/// The groups of four neighbours that are taken at a time, and their elements. Shorter rows are faster when many
/// are widened at once.
const GROUPS: usize = 2 * LANES;
pub(super) const STEP: usize = 4 * GROUPS;
/// Every negative number of either type has higher bits than this.
const NEGATIVE_ZERO: u16 = 0x8000;

type Halves = [u16; STEP];
/// Of each group, the first, the sum of the first two, the third, and the sum of the last two.
type Groups = [[f32; GROUPS]; 4];

#[derive(Clone, Copy)]
pub(super) enum HalfType {
    Bf16,
    #[cfg(target_arch = "x86_64")]
    F16(F16),
}

impl HalfType {
    /// That of a scan which this module suits.
    #[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
    pub fn of(scan: &Scan, level: Level) -> Option<Self> {
        let [_, length, inner] = scan.extents();
        match scan.dtype {
            _ if scan.op != ScanOp::Sum || scan.reverse || inner > 1 || length < STEP => None,
            DType::BF16 => Some(Self::Bf16),
            #[cfg(target_arch = "x86_64")]
            DType::F16 => level.as_avx2().map(F16).map(Self::F16),
            #[cfg(not(target_arch = "x86_64"))]
            DType::F16 => None,
            DType::F32
            | DType::F64
            | DType::TF32
            | DType::FP8
            | DType::I8
            | DType::I32
            | DType::I64 => None,
        }
    }

    /// Also raises `highest` to the bits of the elements.
    #[inline(always)]
    fn load<S: Simd>(self, simd: S, halves: &Halves, highest: &mut S::u16s) -> Groups {
        let (lanes, mut groups) = (S::f32s::LEN, [[0.0; GROUPS]; 4]);
        for at in (0..GROUPS / lanes).map(|vector| vector * lanes) {
            let left = S::u16s::from_slice(simd, &halves[4 * at..][..2 * lanes]);
            let right = S::u16s::from_slice(simd, &halves[4 * at + 2 * lanes..][..2 * lanes]);
            *highest = highest.max(left.max(right));
            let [first, second, third, fourth] = self
                .widen(simd, left.bitcast::<S::u32s>().deinterleave(right.bitcast::<S::u32s>()));
            for (part, vector) in
                groups.iter_mut().zip([first, first + second, third, third + fourth])
            {
                vector.store_slice(&mut part[at..][..lanes]);
            }
        }
        groups
    }

    /// Adds each group's start, and puts the results in order. The last start is the next step's first.
    #[inline(always)]
    fn finish<S: Simd, const CAPPED: bool>(
        self,
        simd: S,
        groups: &Groups,
        starts: &[f32],
    ) -> Halves {
        let (lanes, mut results) = (S::f32s::LEN, [0u32; STEP / 2]);
        for at in (0..GROUPS / lanes).map(|vector| vector * lanes) {
            let part = |index: usize| &groups[index][at..][..lanes];
            let before = S::f32s::from_slice(simd, &starts[at..][..lanes]);
            let after = S::f32s::from_slice(simd, &starts[at + 1..][..lanes]);
            let first = before + S::f32s::from_slice(simd, part(0));
            let second = before + S::f32s::from_slice(simd, part(1));
            let third = second + S::f32s::from_slice(simd, part(2));
            let sums = if CAPPED {
                [
                    at_most::<S>(first, after),
                    at_most::<S>(second, after),
                    at_most::<S>(third, after),
                    after,
                ]
            } else {
                [first, second, third, second + S::f32s::from_slice(simd, part(3))]
            };
            let (front, back) = self.narrow(simd, sums);
            let (left, right) = front.interleave(back);
            left.store_slice(&mut results[2 * at..][..lanes]);
            right.store_slice(&mut results[2 * at + lanes..][..lanes]);
        }
        bytemuck::cast(results)
    }

    /// The four elements of each group, from its first pair and its second.
    #[inline(always)]
    #[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
    fn widen<S: Simd>(self, simd: S, (front, back): (S::u32s, S::u32s)) -> [S::f32s; 4] {
        match self {
            Self::Bf16 => [
                (front << 16).bitcast(),
                (front & 0xffff_0000).bitcast(),
                (back << 16).bitcast(),
                (back & 0xffff_0000).bitcast(),
            ],
            #[cfg(target_arch = "x86_64")]
            Self::F16(f16) => {
                let (even, odd) =
                    front.bitcast::<S::u16s>().deinterleave(back.bitcast::<S::u16s>());
                let (first, third) = bytemuck::cast_slice(even.as_slice()).split_at(S::f32s::LEN);
                let (second, fourth) = bytemuck::cast_slice(odd.as_slice()).split_at(S::f32s::LEN);
                [
                    f16.vector(simd, first),
                    f16.vector(simd, second),
                    f16.vector(simd, third),
                    f16.vector(simd, fourth),
                ]
            }
        }
    }

    #[inline(always)]
    #[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
    fn narrow<S: Simd>(
        self,
        simd: S,
        [first, second, third, fourth]: [S::f32s; 4],
    ) -> (S::u32s, S::u32s) {
        match self {
            Self::Bf16 => (
                rounded::<S>(first.bitcast(), second.bitcast()),
                rounded::<S>(third.bitcast(), fourth.bitcast()),
            ),
            #[cfg(target_arch = "x86_64")]
            Self::F16(f16) => {
                let (lanes, mut halves) = (S::f32s::LEN, [0; STEP]);
                for (vector, halves) in
                    [first, third, second, fourth].into_iter().zip(halves.chunks_exact_mut(lanes))
                {
                    f16.narrow(simd, vector, halves);
                }
                let even = S::u16s::from_slice(simd, &halves[..2 * lanes]);
                let (front, back) =
                    even.interleave(S::u16s::from_slice(simd, &halves[2 * lanes..4 * lanes]));
                (front.bitcast(), back.bitcast())
            }
        }
    }
}

/// A later NaN must not reach back, so one in `ceiling` leaves the sum as it is.
#[inline(always)]
fn at_most<S: Simd>(sums: S::f32s, ceiling: S::f32s) -> S::f32s {
    ceiling.simd_lt(sums).select(ceiling, sums)
}

/// Rounds to the nearest even bf16s, in pairs. A NaN among sums of bf16s has no lower bits set, so
/// it stays as it is.
#[inline(always)]
fn rounded<S: Simd>(even: S::u32s, odd: S::u32s) -> S::u32s {
    let kept: S::i16s = (even >> 16 | odd & 0xffff_0000).bitcast();
    let lost: S::i16s = (even & 0xffff | odd << 16).bitcast();
    // An odd number's last bit tips a tie over the half.
    let is_over_half = ((lost | kept & 1) ^ i16::MIN).simd_gt(0);
    is_over_half.select(kept + 1, kept).bitcast()
}

pub(super) struct HalfRun<'a> {
    pub format: HalfType,
    pub input: &'a [u16],
}

impl HalfRun<'_> {
    /// Stores the running sums after `base`, and gives the block's own total. Each `spare` must have
    /// room for the block.
    ///
    /// # Safety
    /// If it `streams`, this thread must call [`streaming::fence`] before anything uses `sums`.
    pub unsafe fn scan(
        &self,
        level: Level,
        base: Scalar,
        sums: &mut [u16],
        streams: bool,
        spare: [&mut [f32]; 2],
    ) -> Scalar {
        // In each arm the format is a constant, so no loop branches on it.
        dispatch!(level, simd => match self.format {
            HalfType::Bf16 => self.scan_as(simd, HalfType::Bf16, base, sums, streams, spare),
            #[cfg(target_arch = "x86_64")]
            HalfType::F16(avx2) => self.scan_as(simd, HalfType::F16(avx2), base, sums, streams, spare),
        })
    }

    #[inline(always)]
    fn scan_as<S: Simd>(
        &self,
        simd: S,
        format: HalfType,
        base: Scalar,
        sums: &mut [u16],
        streams: bool,
        spare: [&mut [f32]; 2],
    ) -> Scalar {
        let (base, mut carry) = (State::splat(simd, base), f32x4::splat(simd, -0.0));
        let (whole, rest) = self.input.as_chunks::<STEP>();
        let [groups, starts] = spare;
        let groups: &mut [Groups] = &mut cast_slice_mut(groups)[..self.input.len().div_ceil(STEP)];
        let mut highest = S::u16s::splat(simd, 0);
        // Three short loops: one step's chain is longer than a core can look ahead.
        for (groups, halves) in groups.iter_mut().zip(whole) {
            prefetch_step(halves);
            *groups = format.load(simd, halves, &mut highest);
        }
        if !rest.is_empty() {
            let mut padded = [0; STEP];
            padded[..rest.len()].copy_from_slice(rest);
            groups[whole.len()] = format.load(simd, &padded, &mut highest);
        }
        let lanes: &mut [[[f32; LANES]; 2]] = cast_slice_mut(starts);
        for (starts, groups) in lanes.iter_mut().zip(&*groups) {
            starts[0] = after_base(base, before_groups(groups, 0, &mut carry));
            starts[1] = after_base(base, before_groups(groups, LANES, &mut carry));
        }
        lanes[groups.len()][0] = after_base(base, carry.combine(carry));
        if highest.simd_gt(NEGATIVE_ZERO).any_true() {
            store::<S, false>(simd, format, groups, starts, sums, streams);
        } else {
            store::<S, true>(simd, format, groups, starts, sums, streams);
        }
        [std::hint::black_box(carry)[0], 0.0]
    }

    /// The total that `scan` gives, bit for bit, if the length is a multiple of [`STEP`].
    #[inline(always)]
    pub fn total<S: Simd>(&self, simd: S) -> Scalar {
        let mut carry = f32x4::splat(simd, -0.0);
        for halves in self.input.as_chunks().0 {
            let groups = self.format.load(simd, halves, &mut S::u16s::splat(simd, 0));
            before_groups(&groups, 0, &mut carry);
            before_groups(&groups, LANES, &mut carry);
        }
        [std::hint::black_box(carry)[0], 0.0]
    }
}

#[inline(always)]
fn prefetch_step(halves: &Halves) {
    halves
        .iter()
        .step_by(32)
        .for_each(|line| prefetch(std::ptr::from_ref(line).wrapping_add(2 * AHEAD)));
}

#[inline(always)]
fn after_base<S: Simd>(base: State<S>, value: f32x8<S>) -> [f32; LANES] {
    Sum::after(value.simd, base, State { value, ..base }).value.to_array()
}

/// Only [`HalfRun::scan`] calls this, with its caller's promise about `streams`.
#[inline(always)]
fn store<S: Simd, const CAPPED: bool>(
    simd: S,
    format: HalfType,
    groups: &[Groups],
    starts: &[f32],
    sums: &mut [u16],
    streams: bool,
) {
    let (sums, last_sums) = sums.as_chunks_mut();
    let starts_of = |step: usize| &starts[step * GROUPS..][..=GROUPS];
    for (step, (sums, groups)) in sums.iter_mut().zip(groups).enumerate() {
        if !streams {
            prefetch_step(sums);
        }
        let results = format.finish::<S, CAPPED>(simd, groups, starts_of(step));
        // SAFETY: the promise made to `scan`.
        unsafe { streaming::store_if(streams, simd, sums, results) };
    }
    if let Some(groups) = groups.get(sums.len()) {
        let results = format.finish::<S, CAPPED>(simd, groups, starts_of(sums.len()));
        last_sums.copy_from_slice(&results[..last_sums.len()]);
    }
}

/// The sum of all that comes before each of eight groups. `carry` has that of the first in every lane, and
/// moves past the last.
#[inline(always)]
fn before_groups<S: Simd>(groups: &Groups, first: usize, carry: &mut f32x4<S>) -> f32x8<S> {
    let simd = carry.simd;
    let totals = f32x8::from_slice(simd, &groups[1][first..][..LANES])
        + f32x8::from_slice(simd, &groups[3][first..][..LANES]);
    let inclusive = network_in_halves::<S, Sum>(simd, totals, 0).value;
    let (low, high) = within_halves(simd, inclusive, [3; 4]).split();
    let in_halves = f32x8::splat(simd, -0.0).slide_within_blocks::<3>(inclusive);
    let before = carry.combine(*carry) + (f32x4::splat(simd, -0.0).combine(low) + in_halves);
    *carry += low + high;
    before
}

#[cfg(test)]
mod tests {
    use half::bf16;

    use super::*;

    fn four_rounded<S: Simd>(simd: S, even: &[u32], odd: &[u32]) -> [u32; 4] {
        let [even, odd] = [even, odd].map(|own| S::u32s::from_fn(simd, |lane| own[lane % 4]));
        rounded::<S>(even, odd).as_slice()[..4].try_into().unwrap()
    }

    #[test]
    fn every_bf16_rounds_as_the_half_crate_does_on_both_sides_of_a_tie() {
        let tails = [0, 1, 0x7fff, 0x8000, 0x8001, 0xfffe, 0xffff, 0x4000];
        for top in (0..=0xffff_u32).filter(|top| top & 0x7f80 != 0x7f80) {
            let [even, odd] = [top, top ^ 0x8001].map(|top| tails.map(|tail| top << 16 | tail));
            let pairs = [0, 4].map(|at| dispatch!(crate::isa::level(), simd => four_rounded(simd, &even[at..], &odd[at..])));
            let pairs: [[u16; 2]; LANES] = bytemuck::cast(pairs);
            let nearest = |bits| bf16::from_f32(f32::from_bits(bits)).to_bits();
            let expected = std::array::from_fn(|lane| [nearest(even[lane]), nearest(odd[lane])]);
            assert_eq!(pairs, expected, "{top:x}");
        }
    }
}
