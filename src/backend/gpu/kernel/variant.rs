//! The variants of every kind of step, and what the engine is told of each.

use super::{Limits, matmul, scan};
use crate::backend::{Eligibility, Family, Feature, Kernel};
use crate::hardware::Mma;
use crate::op::{Probe, ProbeKind, ScanStep, Step, Types};
use crate::tensor::DType;

/// A way to run one kind of step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Variant {
    Matmul(matmul::Variant),
    Scan(scan::Variant),
    /// The peak of matrix units, through one form of an instruction.
    Peak(Mma),
    /// The step has only one shader.
    Only,
}

impl Variant {
    /// Every variant that can run `step` within `limits`, the most promising first.
    pub fn ranked(step: &Step, limits: &Limits) -> Vec<Self> {
        let Types { input, output, .. } = step.types();
        let is_usual = [input, output].iter().all(|dtype| DType::FLOATS.contains(dtype));
        match step {
            Step::Product(product) => {
                matmul::Variant::ranked(product, limits).into_iter().map(Self::Matmul).collect()
            }
            Step::Scan(ScanStep { scan, .. }) if is_usual => {
                scan::Variant::ranked(scan, limits).into_iter().map(Self::Scan).collect()
            }
            &Step::Probe {
                probe: Probe { kind: ProbeKind::Matrix { side, dtype, .. }, .. },
                ..
            } => {
                // A probe needs no extended workgroup memory.
                let plain = limits.mmas_for(dtype).filter(|mma| mma.extended_bytes().is_none());
                plain.filter(|mma| mma.side == side as usize).map(Self::Peak).collect()
            }
            Step::Probe { .. } if limits.multiplies(input) => vec![Self::Only],
            Step::Normalize(_) | Step::Elementwise(_) | Step::Cast { .. } if is_usual => {
                vec![Self::Only]
            }
            Step::Scan(_)
            | Step::Cast { .. }
            | Step::Normalize(_)
            | Step::Elementwise(_)
            | Step::Probe { .. } => {
                vec![]
            }
        }
    }

    /// The name that `--kernel` takes.
    pub fn name(&self) -> String {
        match self {
            Self::Matmul(variant) => variant.to_string(),
            Self::Scan(variant) => variant.to_string(),
            Self::Peak(mma) => format!("peak{}", mma.suffix()),
            Self::Only => "plain".into(),
        }
    }

    /// What the engine needs in order to choose it for `step`.
    pub fn describe(&self, step: &Step, limits: &Limits) -> Kernel {
        let (family, eligibility) = match (self, step) {
            (Self::Matmul(variant), Step::Product(product)) => {
                (variant.family(), variant.eligibility(product, limits))
            }
            (Self::Scan(variant), Step::Scan(ScanStep { scan, .. }))
                if !variant.is_candidate(scan, limits) =>
            {
                (variant.family(), Eligibility::Fallback)
            }
            (Self::Scan(variant), _) => (variant.family(), Eligibility::Candidate),
            _ => (Family::Other("plain"), Eligibility::Candidate),
        };
        let mut kernel = Kernel::new(self.name(), family, *self);
        (kernel.eligibility, kernel.mma, kernel.feature) =
            (eligibility, self.mma(), self.feature());
        match (*self, step) {
            (Self::Matmul(variant), _) => kernel.code = variant.unsplit().to_string(),
            (Self::Scan(variant), Step::Scan(ScanStep { scan, .. }))
                if variant.is_single_pass() =>
            {
                kernel.is_reproducible = false;
                kernel.outruns_default = variant.outruns_default(scan, limits);
            }
            _ => {}
        }
        kernel
    }

    pub fn feature(&self) -> Option<Feature> {
        match self {
            Self::Scan(variant) if variant.subgroups => Some(Feature::Subgroups),
            _ => self.mma().map(Feature::of),
        }
    }

    pub(super) fn mma(&self) -> Option<Mma> {
        match self {
            Self::Matmul(variant) => variant.mma(),
            Self::Peak(mma) => Some(*mma),
            Self::Scan(_) | Self::Only => None,
        }
    }
}
