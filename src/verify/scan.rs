//! Checks every element of a scan against a running f64 reference, which is itself O(n).

use rayon::prelude::*;

use super::reference::Running;
use super::tolerance::{Checked, Roundings, within};
use crate::op::{Scan, ScanOp};
use crate::tensor::Array;

/// Elements that are widened at a time.
const RUN: usize = 4096;

/// The error returned is the largest: against the same scan of the magnitudes for a sum or a recurrence, against the
/// larger of the result and 1 for log-sum-exp, and against the result otherwise. It may be `slack` more
/// than the scan's own rounding explains.
pub(super) fn check(
    scan: &Scan,
    (roundings, slack): (Roundings, f64),
    inputs: &[Array],
    outputs: &[Array],
) -> Checked {
    let [outer, length, inner] = scan.extents();
    let (input, values) = (&inputs[0], &outputs[0]);
    let (slab, indices) = (length * inner, outputs.get(1).and_then(Array::as_i64));
    if slab == 0 {
        return Ok(0.0);
    }
    if let Some((input, values)) = input.as_i64().zip(values.as_i64()) {
        return check_whole(scan, input, values, indices);
    }
    let buffers = || {
        ([(); 3].map(|()| vec![0.0; RUN]), vec![(Running::first(0.0, 0), Sizes::default()); inner])
    };
    let slabs = (0..outer).into_par_iter().map_init(
        buffers,
        |([given, found, gates], lines), slab_index| {
            let mut worst = 0.0f64;
            let (mut step, mut line) = (0, 0);
            let turned =
                |place: usize, all: usize| if scan.reverse { all - 1 - place } else { place };
            for done in (0..slab).step_by(RUN) {
                let count = RUN.min(slab - done);
                let start =
                    slab_index * slab + if scan.reverse { slab - done - count } else { done };
                input.floats().from(start).read_f64(&mut given[..count]);
                values.floats().from(start).read_f64(&mut found[..count]);
                inputs.get(1).inspect(|own| own.floats().from(start).read_f64(&mut gates[..count]));
                for at in (0..count).map(|place| turned(place, count)) {
                    let ((running, sizes), found) = (&mut lines[line], found[at]);
                    let (index, element) = (turned(step, length), [given[at], gates[at]]);
                    (*running, *sizes) = match step {
                        0 => (Running::first(given[at], index), Sizes::default()),
                        _ => (running.then(scan.op, element, index), *sizes),
                    };
                    *sizes = sizes.with(
                        scan,
                        if step == 0 { [given[at], 0.0] } else { element },
                        running.value,
                    );
                    let place = || {
                        format!(
                            "element {index} of line {}",
                            slab_index * inner + turned(line, inner)
                        )
                    };
                    let error = judge(scan, (roundings, slack), step, found, running.value, *sizes);
                    worst = worst.max(error.ok_or_else(|| {
                        format!("{} is {found:e}, not {:.6e}", place(), running.value)
                    })?);
                    if let Some(wrong) = indices
                        .map(|all| all[start + at])
                        .filter(|&own| own != running.index as i64)
                    {
                        return Err(format!(
                            "{} has the index {wrong}, not {}",
                            place(),
                            running.index
                        ));
                    }
                    (step, line) = if line + 1 == inner { (step + 1, 0) } else { (step, line + 1) };
                }
            }
            Ok(worst)
        },
    );
    slabs.try_reduce(|| 0.0, |a, b| Ok(a.max(b)))
}

/// Whole numbers are exact, so each result must follow from the one before it.
fn check_whole(scan: &Scan, input: &[i64], values: &[i64], indices: Option<&[i64]>) -> Checked {
    let [_, length, inner] = scan.extents();
    let fault = |at: usize| {
        let (step, next) = (at / inner % length, i128::from(input[at]));
        let (previous, first) =
            if scan.reverse { (at + inner, length - 1) } else { (at.wrapping_sub(inner), 0) };
        let before = (step != first).then(|| i128::from(values[previous]));
        let expected = before.map_or(next, |before| match scan.op {
            ScanOp::Sum | ScanOp::LogSumExp | ScanOp::Linear => before + next,
            ScanOp::Prod => before * next,
            ScanOp::Max => before.max(next),
            ScanOp::Min => before.min(next),
        });
        let index =
            |indices: &[i64]| if expected == next { step as i64 } else { indices[previous] };
        if expected != values[at].into() {
            return Some(format!("element {at} is {}, not {expected}", values[at]));
        }
        let wrong = indices.filter(|indices| indices[at] != index(indices))?;
        Some(format!("element {at} has the index {}, not {}", wrong[at], index(wrong)))
    };
    (0..input.len()).into_par_iter().with_min_len(RUN).find_map_first(fault).map_or(Ok(0.0), Err)
}

pub(super) fn working_bytes(scan: &Scan, threads: usize) -> f64 {
    let [outer, _, inner] = scan.extents();
    (outer.min(threads) * size_of::<(Running, Sizes)>()) as f64 * inner as f64
}

/// How large a line's elements and results have been so far. In a linear recurrence, each counts as the later
/// gates have scaled it.
#[derive(Clone, Copy, Default)]
struct Sizes {
    magnitudes: f64,
    squares: f64,
    largest_result: f64,
    /// Each step of a recurrence may round the largest result. These are the sum of those, and their norm.
    rounded: [f64; 2],
}

impl Sizes {
    fn with(self, scan: &Scan, [element, gate]: [f64; 2], result: f64) -> Self {
        if scan.op == ScanOp::Linear {
            let scaled = |size: f64| if gate == 0.0 { 0.0 } else { gate.abs() * size };
            let largest_result = scaled(self.largest_result).max(result.abs());
            // An underflow loses no more than rounding this would.
            let step = largest_result
                + scan.dtype.compute().normal_range()[0] / scan.dtype.compute().roundoff();
            let rounded = [scaled(self.rounded[0]) + step, scaled(self.rounded[1]).hypot(step)];
            return Self {
                magnitudes: scaled(self.magnitudes) + element.abs(),
                largest_result,
                rounded,
                ..self
            };
        }
        Self {
            magnitudes: self.magnitudes + element.abs(),
            squares: self.squares + element * element,
            largest_result: self.largest_result.max(result.abs()),
            ..self
        }
    }
}

/// The relative error of one element, if rounding explains it.
fn judge(
    scan: &Scan,
    (roundings, slack): (Roundings, f64),
    step: usize,
    found: f64,
    expected: f64,
    sizes: Sizes,
) -> Option<f64> {
    if !found.is_finite() || !expected.is_finite() {
        let stored = scan.dtype.round(expected);
        // After an infinite gate, the order of the work decides between an infinity and NaN.
        let are_both_lost = scan.op == ScanOp::Linear && !found.is_finite() && !stored.is_finite();
        return (found == stored || are_both_lost || (found.is_nan() && stored.is_nan()))
            .then_some(0.0);
    }
    // There is one rounding in f32 for each factor of a product, and otherwise one for each carry.
    // Carries come every few elements only on the first stretch of a row.
    let linear = if roundings == Roundings::Alike { step as f64 / 4.0 } else { 0.0 };
    let walk = (step as f64).sqrt().max(linear);
    let carries = 16.0 + (1.5 * walk).min(600.0) + walk / 16.0;
    let (scale, rounded) = match scan.op {
        // Far tighter than a part of the magnitudes, which would hide a lost tile of a long line.
        ScanOp::Sum => {
            (sizes.magnitudes, 16.0 * sizes.squares.sqrt() + carries * sizes.largest_result)
        }
        ScanOp::Prod => (expected.abs(), (16.0 + 4.0 * walk) * expected.abs()),
        ScanOp::Linear => {
            // A loop that stalls short of its fixed point loses both roundings of every step.
            let alike = if roundings == Roundings::Alike { 2.0 * sizes.rounded[0] } else { 0.0 };
            (sizes.magnitudes, 12.0 * sizes.rounded[1] + alike)
        }
        ScanOp::LogSumExp => (expected.abs().max(1.0), 64.0 * expected.abs().max(1.0) + carries),
        ScanOp::Max | ScanOp::Min if slack == 0.0 => return (found == expected).then_some(0.0),
        ScanOp::Max | ScanOp::Min => (expected.abs(), 0.0),
    };
    // The reference rounds a log-sum-exp at every step, which shows beside a result in f64.
    let allowed = scan.dtype.rounding_error(found)
        + scan.dtype.compute().roundoff() * rounded
        + (slack + 2.0 * f64::EPSILON * walk * f64::from(scan.op == ScanOp::LogSumExp)) * scale;
    // A result that rightly underflows has no error relative to its own size.
    let least_scale = scan.dtype.rounding_error(0.0) / scan.dtype.roundoff();
    within(found - expected, allowed).then(|| (found - expected).abs() / scale.max(least_scale))
}
