//! Small verified cases that a device must get right before a kernel is chosen for real work.

use super::{Device, Prepared};
use crate::backend::{Eligibility, Kernel};
use crate::hardware::Mma;
use crate::locks::unpoisoned;
use crate::op::{Matmul, Op, Probe, ProbeKind, Scan, ScanStep, Step};
use crate::tensor::{Array, DType};
use crate::verify::{Verifier, inputs};
use crate::{Error, Result};

/// These sizes are ragged in every tile, and take several k-steps.
pub(crate) const SMALL_PRODUCT: [usize; 3] = [139, 141, 75];

impl Device {
    /// The first of `kernels` that needs no self-check for `step`, or that passes it.
    pub(super) fn first_to_pass(&self, step: &Step, kernels: Vec<Kernel>) -> Option<Kernel> {
        // After one failure its family is suspect on that instruction, or else subgroups are, and
        // each further try would cost a compilation.
        let mut suspects = Vec::new();
        for kernel in kernels {
            if kernel.feature.is_none() && kernel.is_reproducible {
                return Some(kernel);
            }
            let suspect = kernel.mma.map(|mma| (mma, kernel.family));
            if kernel.eligibility == Eligibility::OnlyByName || suspects.contains(&suspect) {
                continue;
            }
            if self.self_check_fault(step, &kernel).is_none() {
                return Some(kernel);
            }
            suspects.push(suspect);
        }
        None
    }

    /// Why none of the `wanted` matrix units can take the first product of `op`, if none can.
    pub(crate) fn matrix_fault(&self, op: &Op, wanted: &dyn Fn(Mma) -> bool) -> Option<String> {
        let recipe = op.recipe().ok()?;
        let product = recipe.steps().find(|step| matches!(step, Step::Product(_)))?;
        self.first_mma_to_pass(product, wanted).err()
    }

    /// The first of the `wanted` units that passes its self-check for `step`, or else the last fault.
    pub(super) fn first_mma_to_pass(
        &self,
        step: &Step,
        wanted: &dyn Fn(Mma) -> bool,
    ) -> Result<Mma, String> {
        let (mut tried, mut fault) = (Vec::new(), "the driver failed on them".to_owned());
        let Step::Product(mut small) = step.clone() else { return Err(fault) };
        small.shape = small.shape.resized(SMALL_PRODUCT);
        let [ranked, for_small] =
            [step, &Step::Product(small)].map(|step| self.context().kernels(step));
        for best in ranked.iter().filter(|kernel| kernel.eligibility == Eligibility::Candidate) {
            let is_next = |&mma: &Mma| wanted(mma) && !tried.contains(&(mma, best.family));
            let Some(mma) = best.mma.filter(is_next) else { continue };
            // A large tile may fail by itself, for want of registers.
            let is_alike = |own: &&Kernel| (own.mma, own.family) == (Some(mma), best.family);
            let smallest = for_small.iter().find(is_alike);
            for kernel in [best].into_iter().chain(smallest) {
                match self.self_check_fault(step, kernel) {
                    None => return Ok(mma),
                    Some(cause) => fault = cause,
                }
            }
            tried.push((mma, best.family));
        }
        Err(fault)
    }

    /// Why `kernel` fails a small case that compiles to the same code as `step`, if it does.
    fn self_check_fault(&self, step: &Step, kernel: &Kernel) -> Option<String> {
        let op = match step {
            Step::Product(product) => {
                // A k-step holds more values of a narrower type.
                let [m, n, k] = SMALL_PRODUCT;
                let k = if product.shape.dtype.size() == 1 { 4 * k - 1 } else { k };
                Op::Matmul(Matmul::new(product.shape.resized([m, n, k])))
            }
            Step::Scan(ScanStep { scan, .. }) => {
                let length = scan.extents()[1].next_power_of_two();
                let length = if length > 4096 { 13_001 } else { length };
                Op::Scan(Scan::rows(scan.op, 3, length, scan.dtype).with_reverse(scan.reverse))
            }
            Step::Probe { probe, .. } => {
                let ProbeKind::Matrix { side, k, dtype, .. } = probe.kind else { return None };
                let kind = ProbeKind::Matrix { rounds: Probe::ROUND_STEP, side, k, dtype };
                Op::Probe(Probe { kind, rows: 2 })
            }
            _ => return None,
        };
        let key = format!("{} {op:?}", kernel.name);
        if let Some(known) = unpoisoned(self.0.self_checks.lock()).get(&key) {
            return known.clone();
        }
        let fault = match self.try_kernel(&op, kernel) {
            Ok(()) => None,
            // This says nothing lasting of the kernel, so it is not remembered.
            Err(error @ Error::OutOfMemory { .. }) => return Some(error.to_string()),
            Err(Error::Unsupported(cause)) => Some(cause),
            Err(other) => Some(format!("{} failed its self-check: {other}", kernel.name)),
        };
        if let Some(fault) = &fault {
            self.note(format!("{} uses a plainer kernel, because {fault}", self.info().id));
        }
        unpoisoned(self.0.self_checks.lock()).insert(key, fault.clone());
        fault
    }

    fn try_kernel(&self, op: &Op, kernel: &Kernel) -> Result<()> {
        let normal = inputs(op, 0)?;
        self.verified(op, &normal, vec![kernel.clone()])?;
        if kernel.mma.is_none() || !matches!(op, Op::Matmul(_)) || op.dtype() != DType::F16 {
            return Ok(());
        }
        // No driver says whether its units flush subnormals, and normal inputs would hide it.
        let scaled = |array: &Array, factor: f32| {
            let values: Vec<_> = array.to_f32().iter().map(|value| value * factor).collect();
            Array::from_f32(array.shape(), &values)?.to_dtype(DType::F16)
        };
        let subnormal = [scaled(&normal[0], 1e-5)?, scaled(&normal[1], 8.0)?];
        self.verified(op, &subnormal, vec![kernel.clone()]).map(drop).map_err(|error| match error {
            Error::WrongResult(_) => Error::WrongResult("the units lose subnormal operands".into()),
            other => other,
        })
    }

    /// Runs `op` once, and returns it ready to run again if its result was right.
    pub(super) fn verified(
        &self,
        op: &Op,
        arrays: &[Array],
        kernels: Vec<Kernel>,
    ) -> Result<Prepared> {
        let tensors = self.upload_all(arrays)?;
        let mut prepared = Prepared::new(self, op.recipe()?, &Vec::from_iter(&tensors), kernels)?;
        prepared.poison()?;
        prepared.run()?;
        Verifier::default().check(op, arrays, &prepared.download()?).map(|_| prepared)
    }
}
