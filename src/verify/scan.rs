//! Checks every element of a scan against a running f64 reference, which is itself O(n).

use rayon::prelude::*;

use super::reference::Running;
use super::{Verdict, within};
use crate::op::{Scan, ScanOp};
use crate::tensor::{Array, DType};

/// Elements that are widened at a time.
const RUN: usize = 4096;

/// The error returned is the largest: against the running sum of magnitudes for a sum, against the
/// larger of the result and 1 for log-sum-exp, and against the result otherwise.
pub(super) fn check(
    scan: &Scan,
    input: &Array,
    values: &Array,
    indices: Option<&Array>,
) -> Verdict {
    let [outer, length, inner] = scan.extents();
    let (slab, indices) = (length * inner, indices.and_then(Array::as_i64));
    if slab == 0 {
        return Ok(0.0);
    }
    let buffers = || (vec![0.0; RUN], vec![0.0; RUN], vec![(Running::first(0.0), 0.0); inner]);
    let slabs =
        (0..outer).into_par_iter().map_init(buffers, |(given, found, lines), slab_index| {
            let mut worst = 0.0f64;
            let (mut step, mut line) = (0, 0);
            for start in (slab_index * slab..(slab_index + 1) * slab).step_by(RUN) {
                let count = RUN.min((slab_index + 1) * slab - start);
                let given = input.floats().from(start).widened(&mut given[..count]);
                let found = values.floats().from(start).widened(&mut found[..count]);
                for (at, (&given, &found)) in (start..).zip(given.iter().zip(found)) {
                    let (given, (running, magnitudes)) = (f64::from(given), &mut lines[line]);
                    *running = if step == 0 {
                        Running::first(given)
                    } else {
                        running.then(scan.op, given, step)
                    };
                    *magnitudes = given.abs() + if step == 0 { 0.0 } else { *magnitudes };
                    let place = || format!("element {step} of line {}", slab_index * inner + line);
                    let error = judge(scan, step, f64::from(found), running.value, *magnitudes);
                    worst = worst.max(error.ok_or_else(|| {
                        format!("{} is {found:e}, not {:.6e}", place(), running.value)
                    })?);
                    if let Some(indices) =
                        indices.filter(|indices| indices[at] != running.index as i64)
                    {
                        return Err(format!(
                            "{} has the index {}, not {}",
                            place(),
                            indices[at],
                            running.index
                        ));
                    }
                    (step, line) = if line + 1 == inner { (step + 1, 0) } else { (step, line + 1) };
                }
            }
            Ok(worst)
        });
    slabs.try_reduce(|| 0.0, |a, b| Ok(a.max(b)))
}

/// The relative error of one element, if rounding explains it.
fn judge(scan: &Scan, step: usize, found: f64, expected: f64, magnitudes: f64) -> Option<f64> {
    if !found.is_finite() || !expected.is_finite() {
        let stored = scan.dtype.round(expected);
        return (found == stored || (found.is_nan() && stored.is_nan())).then_some(0.0);
    }
    // Roundings in f32: a few for the network, and a random walk for carries and for products.
    let walk = (step as f64).sqrt();
    let (scale, roundings) = match scan.op {
        ScanOp::Sum => (magnitudes, 16.0),
        ScanOp::Prod => (expected.abs(), 16.0 + 4.0 * walk),
        ScanOp::LogSumExp => (expected.abs().max(1.0), 64.0 + walk / 4.0),
        ScanOp::Max | ScanOp::Min => return (found == expected).then_some(0.0),
    };
    let carries = if scan.op == ScanOp::Sum { walk / 4.0 * expected.abs() } else { 0.0 };
    let allowed =
        scan.dtype.rounding_error(found) + DType::F32.roundoff() * (roundings * scale + carries);
    within(found - expected, allowed)
        .then(|| (found - expected).abs() / scale.max(f64::MIN_POSITIVE))
}
