//! Scans of f64 and of i64, one element after another, so that sums and products have NumPy's very bits.
//!
//! An addition takes about as long as memory needs for eight bytes, so vectors would gain little.

use bytemuck::Pod;

use super::job::{SHARE, Tensors};
use crate::error::{Result, require};
use crate::op::{Scan, ScanOp};
use crate::workers;

pub(super) fn run(scan: &Scan, tensors: Tensors) -> Result<()> {
    let gates: &[f64] = tensors.gates.map(|gates| gates.stored()).unwrap_or_default();
    match (scan.op, scan.dtype.is_float()) {
        (ScanOp::Sum, true) => fold(scan, tensors, |sum: f64, next, _| Some(sum + next)),
        (ScanOp::Sum, false) => fold(scan, tensors, |sum: i64, next, _| sum.checked_add(next)),
        (ScanOp::Prod, true) => fold(scan, tensors, |product: f64, next, _| Some(product * next)),
        (ScanOp::Prod, false) => {
            fold(scan, tensors, |product: i64, next, _| product.checked_mul(next))
        }
        (ScanOp::LogSumExp, _) => fold(scan, tensors, |sum, next, _| Some(log_add_exp(sum, next))),
        (ScanOp::Linear, _) => {
            fold(scan, tensors, |state: f64, next, at| Some(gates[at] * state + next))
        }
        (ScanOp::Max, true) => {
            records(scan, tensors, |next: f64, best| next >= best || next.is_nan())
        }
        (ScanOp::Min, true) => {
            records(scan, tensors, |next: f64, best| next <= best || next.is_nan())
        }
        (ScanOp::Max, false) => records(scan, tensors, |next: i64, best| next >= best),
        (ScanOp::Min, false) => records(scan, tensors, |next: i64, best| next <= best),
    }
}

fn log_add_exp(a: f64, b: f64) -> f64 {
    let (high, low) = if a < b { (b, a) } else { (a, b) };
    // Equal infinities have no difference.
    high + (if high == low { 0.0 } else { low - high }).exp().ln_1p()
}

/// Where the steps of the lines of a slab lie, and how many elements a thread takes at a time.
#[derive(Clone, Copy)]
struct Walk {
    length: usize,
    inner: usize,
    reverse: bool,
    share: usize,
}

impl Walk {
    fn of(scan: &Scan) -> Self {
        let [_, length, inner] = scan.extents();
        Self { length, inner, reverse: scan.reverse, share: SHARE.next_multiple_of(length * inner) }
    }

    fn index(self, step: usize) -> usize {
        if self.reverse { self.length - 1 - step } else { step }
    }

    fn row(self, slab: usize, step: usize) -> usize {
        slab + self.index(step) * self.inner
    }

    fn slabs(self, elements: usize) -> impl Iterator<Item = usize> {
        (0..elements).step_by(self.length * self.inner)
    }
}

/// `combine` also gets the element's position, and has no result if it overflows.
fn fold<T: Pod + Send + Sync>(
    scan: &Scan,
    tensors: Tensors,
    combine: impl Fn(T, T, usize) -> Option<T> + Sync,
) -> Result<()> {
    let (walk, input) = (Walk::of(scan), tensors.input.stored::<T>());
    let fold_share = |start: usize, to: &mut [T]| {
        let from = &input[start..][..to.len()];
        for slab in walk.slabs(to.len()) {
            let first = walk.row(slab, 0);
            to[first..][..walk.inner].copy_from_slice(&from[first..][..walk.inner]);
            if walk.inner == 1 {
                // This keeps the running value in a register.
                let mut running = from[first];
                for at in (1..walk.length).map(|step| slab + walk.index(step)) {
                    running = combine(running, from[at], start + at)?;
                    to[at] = running;
                }
                continue;
            }
            for step in 1..walk.length {
                for (at, before) in
                    (walk.row(slab, step)..).zip(walk.row(slab, step - 1)..).take(walk.inner)
                {
                    to[at] = combine(to[before], from[at], start + at)?;
                }
            }
        }
        Some(())
    };
    workers::try_each(tensors.values.stored().chunks_mut(walk.share), |share, to| {
        let is_in_range = fold_share(share * walk.share, to).is_some();
        require!(is_in_range, "the running {} overflows int64; use f64, which rounds it", scan.op);
        Ok(())
    })
}

/// A running max or min, which is always in range.
fn records<T: Pod + Send + Sync>(
    scan: &Scan,
    tensors: Tensors,
    wins: impl Fn(T, T) -> bool + Sync,
) -> Result<()> {
    let (walk, input) = (Walk::of(scan), tensors.input.stored::<T>());
    let indices = tensors.indices.expect("its recipe has them").stored::<i64>();
    let shares =
        tensors.values.stored::<T>().chunks_mut(walk.share).zip(indices.chunks_mut(walk.share));
    workers::each(shares, |share, (to, indices)| {
        let from = &input[share * walk.share..][..to.len()];
        for slab in walk.slabs(to.len()) {
            for step in 0..walk.length {
                let [row, previous] =
                    [step, step.saturating_sub(1)].map(|step| walk.row(slab, step));
                for (at, before) in (row..row + walk.inner).zip(previous..) {
                    (to[at], indices[at]) = if step == 0 || wins(from[at], to[before]) {
                        (from[at], walk.index(step) as i64)
                    } else {
                        (to[before], indices[before])
                    };
                }
            }
        }
    });
    Ok(())
}
