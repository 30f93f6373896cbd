//! What to compute: shapes, validation and cost, with no word of any device.
//!
//! An [`Op`] expands into a [`Recipe`], a list of a few kinds of step that every back end runs.

mod add;
mod coefficients;
mod matmul;
mod methods;
mod newton_schulz;
mod probe;
mod recipe;
mod scan;

pub use add::Add;
pub use coefficients::Coefficients;
pub use matmul::{Matmul, MatmulOptions, ProductShape};
pub use newton_schulz::{Method, NewtonSchulz, NewtonSchulzOptions};
pub use probe::{Probe, ProbeKind};
pub use recipe::{Elementwise, Normalize, Product, Recipe, Slot, Step};
pub use scan::{Scan, ScanOp};
use serde::{Deserialize, Serialize};

use crate::error::{Result, require};
use crate::tensor::DType;

/// An operation with its shapes and types.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Op {
    /// A matrix product with an epilogue.
    Matmul(Matmul),
    /// A running sum, product, log-sum-exp, max or min.
    Scan(Scan),
    /// Muon's orthogonalisation.
    NewtonSchulz(NewtonSchulz),
    /// An element-wise sum.
    Add(Add),
    /// A load that measures one of a device's ceilings.
    Probe(Probe),
}

impl Op {
    /// The name used on the command line and in result files.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Matmul(_) => "matmul",
            Self::Scan(_) => "scan",
            Self::NewtonSchulz(_) => "newton-schulz",
            Self::Add(_) => "add",
            Self::Probe(_) => "ceiling",
        }
    }

    /// The type that the operation works in.
    pub fn dtype(&self) -> DType {
        match self {
            Self::Matmul(matmul) => matmul.shape.dtype,
            Self::Scan(scan) => scan.dtype,
            Self::NewtonSchulz(iteration) => iteration.dtype,
            Self::Add(add) => add.dtype,
            Self::Probe(probe) => probe.dtype(),
        }
    }

    /// Validates the operation and expands it into steps.
    pub fn recipe(&self) -> Result<Recipe> {
        require_float(self.dtype())?;
        let recipe = match self {
            Self::Matmul(matmul) => matmul.recipe(),
            Self::Scan(scan) => scan.recipe(),
            Self::NewtonSchulz(iteration) => iteration.recipe(),
            Self::Add(add) => add.recipe(),
            Self::Probe(probe) => probe.recipe(),
        }?;
        recipe.tensors.iter().try_for_each(|spec| spec.validate())?;
        Ok(recipe)
    }
}

fn require_float(dtype: DType) -> Result<()> {
    require!(dtype != DType::I64, "{dtype} is only for indices; use f32, f16 or bf16");
    Ok(())
}
