//! The types in which `run` works when none is asked for. They keep the precision of the files.

use super::operand::{InputFile, holding, sizes};
use super::runner::FileRunner;
use crate::cli::print;
use crate::error::{Result, require};
use crate::op::{Matmul, Op, ProductShape, ScanOp};
use crate::tensor::{Array, DType};

/// f64 holds every whole number up to this.
const EXACT_IN_F64: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

pub(super) fn of_scan(op: ScanOp, input: &InputFile, gates: Option<&InputFile>) -> DType {
    let stored = input.array.dtype();
    match gates.map(|gates| gates.array.dtype()) {
        Some(other) if other != stored => {
            let dtype = holding(stored).max(holding(other));
            print::note(format!(
                "the input is {stored} and the gates are {other}, so the scan is in {dtype}"
            ));
            dtype
        }
        _ if stored.is_float() && stored.is_only_multiplied() => DType::F32,
        _ if stored.is_float() => stored,
        _ if op.takes_whole_numbers() => DType::I64,
        _ => DType::F64,
    }
}

pub(super) struct ProductTypes {
    pub operands: DType,
    /// The result's type, if it must be exact.
    pub whole_result: Option<DType>,
}

impl ProductTypes {
    /// For sums of `k` terms.
    pub fn of(
        operands: [&InputFile; 2],
        bias: Option<&InputFile>,
        k: usize,
        asked: Option<DType>,
    ) -> Self {
        let [a, b] = operands.map(|own| own.array.dtype());
        let are_whole = operands.into_iter().chain(bias).all(|own| !own.array.dtype().is_float());
        let (operands, whole_result) = match asked {
            Some(asked) => (asked, (!asked.is_float()).then_some(asked.product())),
            None if are_whole && [a, b] == [DType::I8; 2] => (
                if k <= ProductShape::MOST_INT8_K { DType::I8 } else { DType::F64 },
                Some(DType::I32),
            ),
            None if are_whole => (DType::F64, Some(DType::I64)),
            None if a == b && a.is_float() => (a, None),
            None => {
                let dtype = holding(a).max(holding(b));
                if a != b {
                    print::note(format!("A is {a} and B is {b}, so the product is in {dtype}"));
                }
                (dtype, None)
            }
        };
        Self { operands, whole_result }
    }

    /// Fails if a sum of whole numbers could pass what the working type or the result holds.
    pub fn require_exact(
        &self,
        runner: &FileRunner,
        matmul: &Matmul,
        inputs: &[InputFile],
    ) -> Result<()> {
        let Some(result) = self.whole_result else { return Ok(()) };
        let most = EXACT_IN_F64.min(result.normal_range()[1] + 1.0);
        let largest = |input: usize| inputs.get(input).map_or(0.0, |own| sizes(&own.array)[1]);
        if matmul.shape.k as f64 * largest(0) * largest(1) + largest(2) < most {
            return Ok(());
        }
        // A few large values spoil that bound, and the product of the magnitudes is a tight one.
        let magnitudes = |own: &InputFile| {
            let values = Vec::from_iter(own.array.to_f64().into_iter().map(f64::abs));
            Ok(InputFile::new(&own.name, Array::from_f64(own.array.shape(), &values)?))
        };
        let mut bounding = matmul.clone();
        bounding.shape.dtype = DType::F64;
        let inputs = inputs.iter().map(magnitudes).collect::<Result<_>>()?;
        let bound = sizes(&runner.on_device(&Op::Matmul(bounding), inputs)?[0])[1];
        require!(
            bound < most,
            "the product's sums may reach {bound:.1e}, and it is exact only below {most:.1e}; --dtype f64 rounds them"
        );
        Ok(())
    }
}
