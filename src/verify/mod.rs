//! Proof that a result is right: f64 references, and checks that cost far less than they do.
//!
//! Nothing here shares arithmetic with a back end.

mod add;
mod inputs;
mod matmul;
mod matrix;
mod newton_schulz;
mod probe;
#[doc(hidden)]
pub mod reference;
mod scan;
mod tolerance;

pub use inputs::inputs;
#[doc(hidden)]
pub use matrix::Matrix;

use self::tolerance::Roundings;
use crate::op::Op;
use crate::tensor::Array;
use crate::{Error, Result};

/// Checks results. It remembers the last Newton-Schulz references, so that methods, dtypes and
/// devices that get the same input share the one expensive computation.
///
/// ```
/// use tilemark::op::{Matmul, Op, ProductShape};
/// use tilemark::verify::{Verifier, inputs};
/// use tilemark::{Array, DType};
///
/// let op = Op::Matmul(Matmul::new(ProductShape::new(8, 8, 8, DType::F32)));
/// let zeros = Array::zeros(&[8, 8], DType::F32)?;
/// assert!(Verifier::default().check(&op, &inputs(&op, 1)?, &[zeros]).is_err());
/// # Ok::<(), tilemark::Error>(())
/// ```
#[derive(Default)]
pub struct Verifier {
    references: newton_schulz::References,
    roundings: Roundings,
}

impl std::fmt::Debug for Verifier {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Verifier").finish_non_exhaustive()
    }
}

impl Verifier {
    /// A verifier for data that may be regular, such as a constant, and not random.
    pub(crate) fn of_any_data() -> Self {
        Self { roundings: Roundings::Alike, ..Self::default() }
    }

    /// Returns the relative error of `outputs`, or [`Error::WrongResult`] if rounding cannot
    /// explain it. Except for a scan, the inputs must be finite.
    pub fn check(&mut self, op: &Op, inputs: &[Array], outputs: &[Array]) -> Result<f64> {
        let recipe = op.recipe()?;
        let given = inputs.iter().chain(outputs).map(Array::spec);
        if inputs.len() != recipe.inputs.len() || !recipe.interface().eq(given) {
            return Err(Error::WrongResult(
                "the tensors do not have the operation's shapes and types".into(),
            ));
        }
        match op {
            Op::Matmul(matmul) => matmul::check(matmul, (self.roundings, 0.0), inputs, &outputs[0]),
            Op::Scan(scan) => scan::check(scan, (self.roundings, 0.0), inputs, outputs),
            Op::NewtonSchulz(iteration) => self.references.check(iteration, inputs, outputs),
            Op::Add(sum) => add::check(sum, inputs, &outputs[0]),
            Op::Probe(probe) => probe::check(probe, &inputs[0], &outputs[0]),
        }
        .map_err(Error::WrongResult)
    }
}

/// The most roundoffs by which a result may be off when its inputs were rounded too. More means that
/// terms cancel or that errors compound.
pub(crate) const MOST_ROUNDOFFS: f64 = 16.0;

/// The relative error of a product or a scan against its inputs as they were before they were rounded
/// to its type, or what is wrong. Indices are checked if `outputs` has them.
pub(crate) fn check_unrounded(op: &Op, inputs: &[Array], outputs: &[Array]) -> Result<f64, String> {
    let roundoff = op.dtype().roundoff();
    let slack = MOST_ROUNDOFFS * roundoff;
    let error = match op {
        Op::Matmul(matmul) => {
            matmul::check(matmul, (Roundings::Alike, roundoff), inputs, &outputs[0])?
        }
        Op::Scan(scan) => {
            let tolerance = (Roundings::Alike, slack);
            return scan::check(scan, tolerance, inputs, outputs);
        }
        _ => unreachable!("no other operation has its inputs rounded"),
    };
    if error <= slack { Ok(error) } else { Err(format!("the relative error is {error:.1e}")) }
}

/// Whether the check repeats the whole operation in f64.
pub(crate) fn recomputes(op: &Op) -> bool {
    matches!(op, Op::NewtonSchulz(_)) || matches!(op, Op::Matmul(matmul) if matmul.relu)
}

/// About the most memory that a check holds beside the tensors. For a thin shape it exceeds theirs.
pub(crate) fn working_bytes(op: &Op) -> u64 {
    let threads = rayon::current_num_threads();
    let bytes = match op {
        Op::Matmul(matmul) => matmul::working_bytes(matmul, threads),
        Op::Scan(scan) => scan::working_bytes(scan, threads),
        Op::NewtonSchulz(iteration) => 7.0 * 8.0 * iteration.rows as f64 * iteration.cols as f64,
        Op::Add(_) | Op::Probe(_) => 0.0,
    };
    bytes as u64
}
