//! Tunes each class of shapes in an operation, and remembers the right kernels in order of speed.

use serde::{Deserialize, Serialize};

use super::experiments::{MATMUL_LADDER, MUON_SHAPE};
use super::race::{Effort, Outcome, Trial, race};
use super::suite::SCAN_LADDER;
use crate::Result;
use crate::engine::{ClassTuning, Device, class_of};
use crate::op::{Matmul, NewtonSchulz, Op, ProductShape, Scan, ScanOp, ScanStep, Step};
use crate::tensor::DType;

/// A kernel must beat the default by this much to replace it: less is noise.
const MARGIN: f64 = 1.02;
/// A proxy for a large case is no larger and no longer than these.
const PROXY_ELEMENTS: usize = 1 << 26;
const PROXY_SECONDS: f64 = 0.15;
/// Far past the last class, a longer side or batch only slows verification.
const PROXY_SIDE: usize = 1 << 20;
const PROXY_BATCH: usize = 1 << 15;

/// The tuning of one class.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tuned {
    /// The class's name in the cache.
    pub class: String,
    /// The kernels tried, the default first.
    pub trials: Vec<Trial>,
}

impl Tuned {
    /// The verified kernels with their times, the winner first.
    pub fn ranked(&self) -> Vec<(&str, f64)> {
        let timed = self.trials.iter().filter_map(|own| Some((&*own.kernel, own.seconds()?)));
        let mut timed: Vec<_> = timed.collect();
        let handicapped = |&(kernel, seconds): &(&str, f64)| {
            if kernel == self.trials[0].kernel { seconds } else { seconds * MARGIN }
        };
        timed.sort_by(|a, b| handicapped(a).total_cmp(&handicapped(b)));
        timed
    }
}

/// Tunes each class of step in `op`, and saves the winners in the device's cache.
pub fn tune(device: &Device, op: &Op, effort: Effort) -> Result<Vec<Tuned>> {
    let mut done: Vec<Tuned> = Vec::new();
    for step in op.recipe()?.steps() {
        let Some(class) = class_of(step) else { continue };
        let known = done.iter().any(|tuned| tuned.class == class)
            || (effort == Effort::Brief && device.ranking(&class).is_some());
        let mut candidates = if known { vec![] } else { device.candidates(step) };
        if candidates.len() < 2 {
            continue;
        }
        // A brief race may end before it reaches the kernel that won before an upgrade.
        let winner = device.earlier_winner(&class);
        candidates[1..].sort_by_key(|kernel| Some(&kernel.name) != winner.as_ref());
        let proxy = proxy(device, step)?;
        // A kernel that cannot run the proxy is not thereby wrong.
        let possible = device.kernels(&proxy)?;
        candidates.retain(|kernel| possible.contains(&kernel.name));
        let tuned = Tuned { class, trials: race(device, &proxy, candidates, effort)? };
        let kernels: Vec<String> =
            tuned.ranked().into_iter().map(|(kernel, _)| kernel.into()).collect();
        // If nothing was right, the device is at fault and there is nothing to remember.
        if !kernels.is_empty() {
            let mut wrong = Vec::new();
            for Trial { kernel, outcome } in &tuned.trials {
                if let Outcome::Wrong(reason) = outcome {
                    let (class, id) = (&tuned.class, &device.info().id);
                    device.note(format!("{kernel} is not used for {class} on {id}: {reason}"));
                    wrong.push(kernel.clone());
                }
            }
            device.record_ranking(tuned.class.clone(), ClassTuning { kernels, wrong });
        }
        done.push(tuned);
    }
    Ok(done)
}

/// The step as an operation of its own, shrunk until it is quick to run and to verify.
fn proxy(device: &Device, step: &Step) -> Result<Op> {
    match step {
        Step::Product(product) => {
            let mut shape = product.shape.clone();
            (shape.batch, shape.broadcast) = (vec![shape.count().min(PROXY_BATCH)], None);
            for side in [&mut shape.m, &mut shape.n, &mut shape.k] {
                *side = PROXY_SIDE.min(*side);
            }
            let elements = |shape: &ProductShape| {
                [shape.a(), shape.b(), shape.out()].map(|spec| spec.elements())
            };
            while elements(&shape).iter().any(|&count| count > PROXY_ELEMENTS)
                || device.expected_seconds(&shape)? > PROXY_SECONDS
            {
                let sides = [&mut shape.batch[0], &mut shape.m, &mut shape.n, &mut shape.k];
                // A batch counts for more than a side: fewer matrices change a kernel's task least.
                let Some((_, side)) = sides.into_iter().enumerate().max_by_key(|(index, side)| {
                    if *index == 0 { side.saturating_sub(1).saturating_mul(256) } else { **side }
                }) else {
                    break;
                };
                if *side <= 1 {
                    break;
                }
                *side = side.div_ceil(2);
            }
            Ok(Op::Matmul(Matmul::new(shape)))
        }
        Step::Scan(ScanStep { scan, .. }) => {
            let mut scan = scan.clone();
            while scan.shape.iter().product::<usize>() > PROXY_ELEMENTS {
                // Some kernels exist only for a multiple of eight, so the remainder is kept.
                let half =
                    |side: usize| if side < 32 { side / 2 } else { side / 16 * 8 + side % 8 };
                scan.shape.iter_mut().max().into_iter().for_each(|side| *side = half(*side));
            }
            Ok(Op::Scan(scan))
        }
        _ => unreachable!("only products and scans have classes"),
    }
}

/// Shapes that stand for the classes that people most often meet. `tune` takes these by default.
pub(crate) fn common_ops(dtype: DType) -> Vec<Op> {
    let product = |sizes: [usize; 3], is_layer: bool| {
        let usual = ProductShape::usual(sizes, dtype);
        Op::Matmul(Matmul::new(ProductShape {
            transpose_b: is_layer || usual.transpose_b,
            ..usual
        }))
    };
    let squares = MATMUL_LADDER[..5].iter().map(|&side| product([side; 3], false));
    let thin = [4, 16, 64].map(|n| product([4096, n, 4096], false));
    let layers =
        [[1, 4096, 4096], [16, 4096, 4096], [2048, 8192, 8192]].map(|shape| product(shape, true));
    let muon = Op::NewtonSchulz(NewtonSchulz::new(MUON_SHAPE[0], MUON_SHAPE[1], dtype));
    let scans =
        SCAN_LADDER.map(|[rows, cols]| Op::Scan(Scan::rows(ScanOp::Sum, rows, cols, dtype)));
    let deep = product([64, 64, 65_536], false);
    let others = [muon].into_iter().chain(scans).filter(|_| !dtype.is_only_multiplied());
    squares.chain(thin).chain(layers).chain([deep]).chain(others).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proxy_for_a_thin_product_is_cheap_to_verify() {
        let cpu = Device::open("cpu").unwrap();
        for [m, n, k] in [[1 << 30, 1, 1], [1, 1 << 30, 1], [1, 1, 1 << 30]] {
            let op = Op::Matmul(Matmul::new(ProductShape::new(m, n, k, DType::F32)));
            let small = proxy(&cpu, op.recipe().unwrap().steps().next().unwrap()).unwrap();
            assert!(crate::verify::working_bytes(&small) < 256 << 20, "{small:?}");
        }
    }

    #[test]
    fn a_proxy_is_small_and_has_the_same_kernels() {
        let cpu = Device::open("cpu").unwrap();
        for [rows, cols] in [[8, 100_000_008], [3, 99_999_999], [50_000_008, 8]] {
            let op = Op::Scan(Scan::rows(ScanOp::Sum, rows, cols, DType::F32));
            let small = proxy(&cpu, op.recipe().unwrap().steps().next().unwrap()).unwrap();
            assert!(small.inputs().unwrap()[0].elements() <= PROXY_ELEMENTS);
            assert_eq!(cpu.kernels(&small).unwrap(), cpu.kernels(&op).unwrap());
        }
    }
}
