//! Times the kernels that could suit a class of shapes, and keeps the right ones in order.

use std::time::Instant;

use super::{Case, sampling};
use crate::engine::{Device, KernelChoice, Prepared, Ranking, class_of};
use crate::op::{Matmul, Op, Step};
use crate::verify::Verifier;
use crate::{Error, Result};

/// A kernel this many times slower than the best so far is dropped after two runs.
const HOPELESS: f64 = 3.0;
/// A kernel must beat the default by this much to replace it: less is noise.
const MARGIN: f64 = 1.02;
/// Finalists hold their outputs while they are timed in turn, so there are few.
const FINALISTS: usize = 4;
/// A stand-in for a large case is no larger and no longer than these.
const STAND_IN_ELEMENTS: usize = 1 << 26;
const STAND_IN_SECONDS: f64 = 0.15;

/// How hard to tune.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effort {
    /// The most promising kernels, for a second or two, and only for classes with no entry.
    Brief,
    /// Every candidate, whether or not the class has an entry.
    Thorough,
}

/// What became of one kernel.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// Verified, and this is its best time in seconds.
    Timed(f64),
    /// Too slow to be worth verifying.
    Hopeless,
    /// It gave a wrong result or did not run, for this reason.
    Wrong(String),
}

/// One kernel that was tried.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trial {
    /// Its name.
    pub kernel: String,
    /// How it did.
    pub outcome: Outcome,
}

/// The tuning of one class.
#[derive(Clone, Debug)]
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
        let mut timed: Vec<_> = self
            .trials
            .iter()
            .filter_map(|trial| Some((trial.kernel.as_str(), trial.seconds()?)))
            .collect();
        let handicapped = |&(kernel, seconds): &(&str, f64)| {
            if kernel == self.trials[0].kernel { seconds } else { seconds * MARGIN }
        };
        timed.sort_by(|a, b| handicapped(a).total_cmp(&handicapped(b)));
        timed
    }
}

impl Trial {
    /// Its best time, if it was verified.
    pub fn seconds(&self) -> Option<f64> {
        if let Outcome::Timed(seconds) = self.outcome { Some(seconds) } else { None }
    }
}

/// Tunes each class of step in `op`, and saves the winners in the device's cache.
pub fn tune(device: &Device, op: &Op, effort: Effort) -> Result<Vec<Tuned>> {
    let mut done: Vec<Tuned> = Vec::new();
    for step in op.recipe()?.steps() {
        let Some(class) = class_of(step) else { continue };
        let known = done.iter().any(|tuned| tuned.class == class)
            || (effort == Effort::Brief && device.ranking(&class).is_some());
        let candidates = if known { vec![] } else { device.candidates(step) };
        if candidates.len() < 2 {
            continue;
        }
        let tuned =
            Tuned { class, trials: race(device, &stand_in(device, step)?, candidates, effort)? };
        let kernels: Vec<String> =
            tuned.ranked().into_iter().map(|(kernel, _)| kernel.into()).collect();
        // If nothing was right, the device is at fault and there is nothing to remember.
        if !kernels.is_empty() {
            let mut wrong = Vec::new();
            for Trial { kernel, outcome } in &tuned.trials {
                if let Outcome::Wrong(reason) = outcome {
                    device.note(format!(
                        "{kernel} is not used for {} on {}: {reason}",
                        tuned.class,
                        device.info().id
                    ));
                    wrong.push(kernel.clone());
                }
            }
            device.record_ranking(tuned.class.clone(), Ranking { kernels, wrong });
        }
        done.push(tuned);
    }
    Ok(done)
}

/// The step as an operation of its own, shrunk until it is quick to run and to verify.
fn stand_in(device: &Device, step: &Step) -> Result<Op> {
    match step {
        Step::Product(product) => {
            let mut shape = product.shape.clone();
            shape.batch = vec![shape.count()];
            let elements = |shape: &crate::op::ProductShape| {
                [shape.a(), shape.b(), shape.out()].map(|spec| spec.elements())
            };
            while elements(&shape).iter().any(|&count| count > STAND_IN_ELEMENTS)
                || device.expected_seconds(&shape)? > STAND_IN_SECONDS
            {
                let sides = [&mut shape.batch[0], &mut shape.m, &mut shape.n, &mut shape.k];
                // A batch counts for more than a side: fewer matrices change a kernel's task least.
                let Some((_, side)) = sides.into_iter().enumerate().max_by_key(|(index, side)| {
                    if *index == 0 { (**side - 1) * 256 } else { **side }
                }) else {
                    break;
                };
                if *side == 1 {
                    break;
                }
                *side = side.div_ceil(2);
            }
            Ok(Op::Matmul(Matmul::new(shape)))
        }
        Step::Scan { scan, .. } => {
            let mut scan = scan.clone();
            while scan.shape.iter().product::<usize>() > STAND_IN_ELEMENTS {
                scan.shape.iter_mut().max().into_iter().for_each(|longest| *longest /= 2);
            }
            Ok(Op::Scan(scan))
        }
        _ => unreachable!("only products and scans have classes"),
    }
}

fn race(device: &Device, op: &Op, candidates: Vec<String>, effort: Effort) -> Result<Vec<Trial>> {
    let arrays = Case::new(op.clone()).inputs(device, 0)?;
    let tensors = arrays.iter().map(|array| device.upload(array)).collect::<Result<Vec<_>>>()?;
    let started = Instant::now();
    let mut trials: Vec<Trial> = Vec::new();
    let mut finalists: Vec<(usize, Prepared, usize)> = Vec::new();
    for kernel in candidates {
        let best = trials.iter().filter_map(Trial::seconds).fold(f64::INFINITY, f64::min);
        // Matrix units may be emulated, so even a brief race includes a kernel that avoids them.
        let first_of_its_kind =
            !trials.iter().any(|trial| family(&trial.kernel) == family(&kernel));
        if effort == Effort::Brief
            && !first_of_its_kind
            && (trials.len() >= 6 || started.elapsed().as_secs_f64() > 1.5)
        {
            continue;
        }
        let attempt = || {
            let mut prepared = device.prepare(
                op,
                &tensors.iter().collect::<Vec<_>>(),
                &KernelChoice::Named(kernel.clone()),
            )?;
            prepared.poison()?;
            let once = prepared.time(1)?.seconds().min(prepared.time(1)?.seconds());
            // One short run is mostly latency, so it cannot condemn a kernel.
            if once > HOPELESS * best.max(2e-4) {
                return Ok(None);
            }
            Verifier::default().check(op, &arrays, &prepared.download()?)?;
            let repeats =
                sampling::warm_up(0.0, prepared.most_repeats(), |repeats| prepared.time(repeats))?;
            Ok(Some((
                once.min(prepared.time(repeats)?.seconds() / repeats as f64),
                prepared,
                repeats,
            )))
        };
        let outcome = match attempt() {
            Ok(Some((seconds, prepared, repeats))) => {
                finalists.push((trials.len(), prepared, repeats));
                Outcome::Timed(seconds)
            }
            Ok(None) => Outcome::Hopeless,
            Err(error @ Error::OutOfMemory { .. }) => return Err(error),
            Err(error) => Outcome::Wrong(error.to_string()),
        };
        trials.push(Trial { kernel, outcome });
        // The default stays in, because it was timed first, when the clocks may have been low.
        finalists.sort_by(|a, b| {
            (a.0 > 0, trials[a.0].seconds())
                .partial_cmp(&(b.0 > 0, trials[b.0].seconds()))
                .unwrap_or(std::cmp::Ordering::Equal)
        });
        finalists.truncate(FINALISTS);
    }
    for _ in 0..if effort == Effort::Brief { 2 } else { 8 } {
        for (index, prepared, repeats) in &mut finalists {
            let seconds = prepared.time(*repeats)?.seconds() / *repeats as f64;
            trials[*index].outcome =
                Outcome::Timed(trials[*index].seconds().map_or(seconds, |best| best.min(seconds)));
        }
    }
    Ok(trials)
}

fn family(kernel: &str) -> &str {
    kernel.split('-').next().unwrap_or(kernel)
}
