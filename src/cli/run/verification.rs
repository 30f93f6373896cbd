//! `--verify`: holds a result to the files' own values, and tells a type's limits from a device's faults.
//!
//! The device is checked tightly on the values that it got. If those were rounded, a second check
//! finds how far the result is from that of the files.

use super::operand::{InputFile, holding, is_finite, sizes};
use crate::error::{Error, Result, require};
use crate::op::{Op, ScanOp};
use crate::tensor::{Array, DType, memory};
use crate::verify::{MOST_ROUNDOFFS, Verifier, check_unrounded, working_bytes};

/// What is kept of the inputs until there is a result.
pub(super) struct Verification<'a> {
    op: &'a Op,
    /// These are the inputs as the device gets them.
    working: Vec<Array>,
    /// As the files hold them, if that is different.
    unrounded: Option<Vec<Array>>,
    /// What the working type could not hold.
    losses: Vec<String>,
}

impl<'a> Verification<'a> {
    /// Fails if no result could be verified.
    pub fn begin(op: &'a Op, operands: &[InputFile]) -> Result<Self> {
        for operand in operands {
            let InputFile { name, array, unrounded } = operand;
            if unrounded.as_ref().is_some_and(|(_, loss)| loss.overflowed > 0) {
                return Err(Error::WrongResult(operand.beyond_rounding().unwrap_or_default()));
            }
            require!(
                matches!(op, Op::Scan(_)) || is_finite(array),
                "{name}: --verify needs finite inputs, and this holds a NaN or an infinity; leave the flag out"
            );
        }
        let own = |operand: &InputFile| {
            operand.unrounded.as_ref().map_or(&operand.array, |own| &own.0).try_clone()
        };
        let is_rounded = operands.iter().any(|operand| operand.unrounded.is_some());
        Ok(Self {
            op,
            working: operands.iter().map(|own| own.array.try_clone()).collect::<Result<_>>()?,
            unrounded: is_rounded.then(|| operands.iter().map(own).collect()).transpose()?,
            losses: operands.iter().filter_map(InputFile::beyond_rounding).collect(),
        })
    }

    /// The relative error. Only the first `written` outputs are held to the files' values.
    pub fn finish(&self, outputs: &[Array], written: usize) -> Result<f64> {
        memory::require_free(working_bytes(self.op))?;
        let dtype = self.op.dtype();
        let error = match Verifier::of_any_data().check(self.op, &self.working, outputs) {
            Err(Error::WrongResult(fault)) => {
                return Err(Error::WrongResult(self.explained(fault)));
            }
            other => other?,
        };
        // The checks allow any error below the type's range, so a result that lies there passes them.
        let is_vanishing = |array: &Array| sizes(array)[1] < array.dtype().normal_range()[0];
        let result = outputs[0].dtype();
        let is_off = error > MOST_ROUNDOFFS * result.roundoff();
        if is_vanishing(&outputs[0]) && is_off && self.least_term() < result.normal_range()[0] {
            let cure = cure(result, "up");
            return Err(Error::WrongResult(format!("it is too small for {result}; {cure}")));
        }
        let Some(unrounded) = &self.unrounded else { return Ok(error) };
        let losses = self.losses.join("; ");
        // The iteration has no check but against the values that it got.
        if matches!(self.op, Op::NewtonSchulz(_)) {
            return if losses.is_empty() { Ok(error) } else { Err(Error::WrongResult(losses)) };
        }
        let wider = unrounded.iter().map(|own| holding(own.dtype())).max().unwrap_or_default();
        let is_lost = matches!(self.op, Op::Scan(_)) && is_vanishing(&self.working[0]);
        match check_unrounded(self.op, unrounded, &outputs[..written]) {
            Ok(error) if losses.is_empty() || !is_lost => Ok(error),
            Ok(_) => Err(losses),
            Err(fault) if losses.is_empty() => Err(format!(
                "{fault}, because the inputs were rounded to {dtype}; use --dtype {wider}"
            )),
            Err(fault) => Err(format!("{fault}, and {losses}")),
        }
        .map_err(Error::WrongResult)
    }

    /// A fault, with any cause that lies in the data. Devices may flush subnormals, whatever they sum in.
    fn explained(&self, fault: String) -> String {
        let compute = self.op.types().compute;
        let [least, most] = compute.normal_range();
        if self.greatest_sum() > most {
            format!(
                "{fault}; sums of values this large overflow {compute} on the way, so scale the inputs down"
            )
        } else if self.least_term() < least {
            format!(
                "{fault}; some values or products are subnormal, under {least:.1e}, and may be flushed to zero, so scale the inputs up"
            )
        } else {
            fault
        }
    }

    /// The least value or product that is not zero.
    fn least_term(&self) -> f64 {
        let least = Vec::from_iter(self.working.iter().map(|input| sizes(input)[0]));
        let product = matches!(self.op, Op::Matmul(_)).then(|| least[0] * least[1]);
        least.into_iter().chain(product).fold(f64::INFINITY, f64::min)
    }

    /// A bound on every partial sum.
    fn greatest_sum(&self) -> f64 {
        let most = |input: usize| sizes(&self.working[input])[1];
        match self.op {
            Op::Matmul(matmul) => matmul.shape.k as f64 * most(0) * most(1),
            Op::Scan(scan) if matches!(scan.op, ScanOp::Sum | ScanOp::Linear) => {
                scan.extents()[1] as f64 * most(0)
            }
            _ => 0.0,
        }
    }
}

/// For a result that is outside the range of its type.
pub(super) fn cure(dtype: DType, direction: &str) -> String {
    match dtype {
        DType::F16 => "use --dtype f32 or --dtype bf16".into(),
        DType::F32 | DType::BF16 | DType::TF32 | DType::FP8 => {
            format!("use --dtype f64, or scale the inputs {direction}")
        }
        DType::F64 | DType::I8 | DType::I32 | DType::I64 => {
            format!("no --dtype has a wider range, so scale the inputs {direction}")
        }
    }
}
