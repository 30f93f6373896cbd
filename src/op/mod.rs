//! What to compute: shapes, validation and cost, with no word of any device.
//!
//! ```
//! use tilemark::DType;
//! use tilemark::op::{Matmul, Op, ProductShape};
//!
//! let shape = ProductShape::new(8, 16, 32, DType::F16).with_transpose_b(true);
//! let layer = Op::from(Matmul::new(shape).with_bias(true));
//! assert_eq!((layer.inputs()?.len(), layer.flops()?), (3, 8192.0));
//! # Ok::<(), tilemark::Error>(())
//! ```

mod add;
mod coefficients;
mod lowering;
mod matmul;
mod methods;
mod newton_schulz;
mod probe;
mod recipe;
mod scan;
mod types;

pub use add::Add;
pub use coefficients::Coefficients;
pub use matmul::{Matmul, ProductShape};
pub use newton_schulz::{Method, NewtonSchulz, NewtonSchulzOptions};
#[doc(hidden)]
pub use probe::{Probe, ProbeKind};
#[doc(hidden)]
pub use recipe::{Elementwise, Normalize, Product, Recipe, ScanStep, Slot, Step};
pub use scan::{Along, Scan, ScanOp};
use serde::{Deserialize, Serialize};
pub use types::Types;

use crate::error::{Result, require};
use crate::tensor::{DType, Spec};

/// An operation with its shapes and types.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Op {
    /// A matrix product with an epilogue.
    Matmul(Matmul),
    /// A running sum, product, log-sum-exp, max or min, or a linear recurrence.
    Scan(Scan),
    /// Muon's orthogonalisation.
    NewtonSchulz(NewtonSchulz),
    /// An element-wise sum.
    Add(Add),
    /// A load that measures one of a device's peaks.
    #[doc(hidden)]
    Probe(Probe),
}

macro_rules! conversions {
    ($($kind:ident),+) => {
        $(impl From<$kind> for Op {
            fn from(op: $kind) -> Self {
                Self::$kind(op)
            }
        })+
    };
}
conversions!(Matmul, Scan, NewtonSchulz, Add);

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

    /// The types that it reads, accumulates in, and writes.
    pub fn types(&self) -> Types {
        match self {
            Self::Matmul(matmul) => matmul.shape.types(),
            Self::NewtonSchulz(iteration) => Types::new(iteration.input_dtype, iteration.dtype),
            Self::Scan(_) | Self::Add(_) | Self::Probe(_) => Types::new(self.dtype(), self.dtype()),
        }
    }

    /// The tensors that it takes, in order. This fails if the operation is not valid.
    pub fn inputs(&self) -> Result<Vec<Spec>> {
        self.recipe().map(|recipe| recipe.specs(&recipe.inputs))
    }

    /// The tensors that it gives, in order.
    pub fn outputs(&self) -> Result<Vec<Spec>> {
        self.recipe().map(|recipe| recipe.specs(&recipe.outputs))
    }

    /// The floating-point operations that it executes; one per element for a scan.
    pub fn flops(&self) -> Result<f64> {
        self.recipe().map(|recipe| recipe.flops())
    }

    /// Validates the operation, and expands it into the steps that every back end runs.
    #[doc(hidden)]
    pub fn recipe(&self) -> Result<Recipe> {
        self.require_known_types()?;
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

    /// The recipe, if these are its inputs.
    pub(crate) fn recipe_for<'a>(
        &self,
        inputs: impl ExactSizeIterator<Item = &'a Spec>,
    ) -> Result<Recipe> {
        let recipe = self.recipe()?;
        let (name, wanted, given) = (self.name(), recipe.inputs.len(), inputs.len());
        let has_gates = matches!(self, Self::Scan(Scan { op: ScanOp::Linear, .. }));
        require!(
            given != 1 || !has_gates,
            "the linear recurrence also takes gates; use `linear_scan`"
        );
        require!(given == wanted, "this {name} takes {wanted} inputs, not {given}");
        for (index, (given, &slot)) in inputs.zip(&recipe.inputs).enumerate() {
            let wanted = &recipe.tensors[slot];
            require!(
                given == wanted || !has_gates || index == 0,
                "the gates must be {wanted}, as the input is, not {given}"
            );
            require!(given == wanted, "input {index} of this {name} must be {wanted}, not {given}");
        }
        Ok(recipe)
    }

    fn require_known_types(&self) -> Result<()> {
        let floats = DType::FLOATS.into_iter().chain([DType::F64]);
        let known = match self {
            Self::Matmul(_) | Self::Probe(_) => DType::OPERANDS.into(),
            Self::Scan(scan) if scan.op.takes_whole_numbers() => {
                floats.chain([DType::I64]).collect()
            }
            Self::Scan(_) | Self::NewtonSchulz(_) | Self::Add(_) => Vec::from_iter(floats),
        };
        for dtype in [self.dtype(), self.types().input] {
            require!(
                known.contains(&dtype),
                "this {} does not take {dtype}; use one of {}",
                self.name(),
                Vec::from_iter(known.iter().map(|own| own.name())).join(", ")
            );
        }
        Ok(())
    }
}
