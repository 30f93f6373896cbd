//! An operation as Python asks for it, before its shapes are known.

use pyo3::prelude::*;
use tilemark::op::{Matmul, NewtonSchulz, Op, ProductShape, Scan};
use tilemark::{Along, Coefficients, DType, Error, NewtonSchulzOptions, Result, ScanOp, Spec};

use crate::exception;

#[pyclass(frozen, module = "tilemark._native")]
pub struct Request(Kind);

enum Kind {
    Matmul([bool; 2]),
    Scan(ScanOp, Along),
    NewtonSchulz(NewtonSchulzOptions, Option<DType>),
}

#[pymethods]
impl Request {
    #[staticmethod]
    fn matmul(transpose_a: bool, transpose_b: bool) -> Self {
        Self(Kind::Matmul([transpose_a, transpose_b]))
    }

    #[staticmethod]
    fn scan(op: &str, dim: isize, reverse: bool) -> PyResult<Self> {
        Ok(Self(Kind::Scan(op.parse().map_err(exception)?, Along::new(dim, reverse))))
    }

    /// `coefficients` are written as on the command line.
    #[staticmethod]
    fn newton_schulz(
        steps: isize,
        coefficients: &str,
        eps: f32,
        dtype: Option<&str>,
    ) -> PyResult<Self> {
        let parse = || {
            let steps = steps
                .try_into()
                .map_err(|_| Error::Invalid(format!("steps is {steps}; use 0 or more")))?;
            let coefficients = match coefficients.parse()? {
                // Only the named ones get the methods that are known to suit them.
                Coefficients::Custom(triples) if triples == [Coefficients::Standard.at(0)] => {
                    Coefficients::Standard
                }
                other => other,
            };
            let options =
                NewtonSchulzOptions::default().with_steps(steps).with_coefficients(coefficients);
            Ok(Self(Kind::NewtonSchulz(
                options.with_epsilon(eps),
                dtype.map(str::parse).transpose()?,
            )))
        };
        parse().map_err(exception)
    }
}

impl Request {
    /// Several inputs of Newton-Schulz each get a chain, so that threads take whole matrices.
    pub fn op(&self, inputs: &[&Spec]) -> Result<Op> {
        Ok(match (&self.0, inputs) {
            (&Kind::Matmul(transposes), [a, b]) => {
                Matmul::new(ProductShape::of(a, b, transposes)?).into()
            }
            (&Kind::Scan(op, along), [input, ..]) => Scan::of(op, input, along)?.into(),
            (Kind::NewtonSchulz(options, dtype), [input, ..]) => {
                let one = NewtonSchulz::of(input, dtype.unwrap_or(input.dtype), options.clone())?;
                one.with_count(inputs.len()).with_chains(inputs.len()).into()
            }
            _ => return Err(Error::Invalid("an input is missing".into())),
        })
    }
}
