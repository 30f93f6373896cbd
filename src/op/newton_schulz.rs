//! Muon's orthogonalisation: normalise, then repeat `X ← aX + (bA + cA²)X` with `A = XXᵀ`.

use serde::{Deserialize, Serialize};

use super::Coefficients;
use super::matmul::matrices;
use crate::Result;
use crate::names::named;
use crate::setters::setters;
use crate::tensor::{DType, Spec};

/// How the iteration is arranged. All give the same result in exact arithmetic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Method {
    /// The fastest that is accurate for the shape and the dtype.
    #[default]
    Auto,
    /// `B = AX`, then `X ← aX + bB + cAB`: three large products a step.
    Original,
    /// `S = bA + cA²`, then `X ← SX + aX`, as `torch.optim.Muon` does.
    Polynomial,
    /// As `Polynomial`, computing one triangle of `A` and of `A²`.
    Symmetric,
    /// Iterates on `XXᵀ` alone, and returns to `X` after two steps and then every three.
    Gram,
    /// As `Gram` for two steps, then one of `Symmetric`, and so on. In bf16 it loses far less than `Gram`.
    Paired,
}

named!(Method, "method", {
    Auto => "auto",
    Original => "original",
    Polynomial => "polynomial",
    Symmetric => "symmetric",
    Gram => "gram",
    Paired => "paired",
});

/// The settings of the iteration. The defaults are those of `torch.optim.Muon`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NewtonSchulzOptions {
    /// How often the polynomial is applied.
    pub steps: usize,
    /// How the products are arranged.
    pub method: Method,
    /// The polynomial of each step.
    pub coefficients: Coefficients,
    /// A matrix is divided by the larger of its norm and this.
    pub epsilon: f32,
}

setters!(NewtonSchulzOptions {
    with_steps => steps: usize,
    with_method => method: Method,
    with_coefficients => coefficients: Coefficients,
    with_epsilon => epsilon: f32,
});

impl Default for NewtonSchulzOptions {
    fn default() -> Self {
        Self { steps: 5, method: Method::Auto, coefficients: Coefficients::Standard, epsilon: 1e-7 }
    }
}

/// The iteration on `count` separate inputs. Each gives two outputs: the result, then its norms.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NewtonSchulz {
    /// The leading dimensions of each input: matrices that go through the steps together.
    pub batch: Vec<usize>,
    /// Rows of a matrix.
    pub rows: usize,
    /// Columns of a matrix.
    pub cols: usize,
    /// The number of separate inputs.
    pub count: usize,
    /// The inputs are dealt to this many independent chains; 1 takes them in sequence.
    pub chains: usize,
    /// The type of the inputs. They are normalised before they are rounded to `dtype`.
    pub input_dtype: DType,
    /// The working type, and that of the results.
    pub dtype: DType,
    /// Steps, method, coefficients and epsilon.
    pub options: NewtonSchulzOptions,
}

setters!(NewtonSchulz {
    with_batch => batch: Vec<usize>,
    with_count => count: usize,
    with_chains => chains: usize,
    with_options => options: NewtonSchulzOptions,
});

impl NewtonSchulz {
    /// The iteration on one matrix, with the default options.
    pub fn new(rows: usize, cols: usize, dtype: DType) -> Self {
        let options = NewtonSchulzOptions::default();
        Self { batch: vec![], rows, cols, count: 1, chains: 1, input_dtype: dtype, dtype, options }
    }

    /// The iteration on a matrix or a batch of them, working in `dtype`.
    pub fn of(input: &Spec, dtype: DType, options: NewtonSchulzOptions) -> Result<Self> {
        let (batch, rows, cols) = matrices("the input", input, false)?;
        Ok(Self {
            batch: batch.to_vec(),
            input_dtype: input.dtype,
            options,
            ..Self::new(rows, cols, dtype)
        })
    }

    /// The method that runs: never [`Method::Auto`].
    pub fn method(&self) -> Method {
        let (short, long) = (self.rows.min(self.cols), self.rows.max(self.cols));
        // `gram` saves nothing on a square. In bf16 it doubles the error on ill-conditioned
        // matrices, which real weights and gradients are.
        let is_precise = self.dtype.roundoff() <= DType::F16.roundoff();
        let gram_pays = long.saturating_mul(4) >= short.saturating_mul(5);
        // A pair of steps can double the error with steeper polynomials, or with few singular values.
        let is_gentle = self.options.coefficients == Coefficients::Standard && short >= 128;
        match self.options.method {
            Method::Auto if gram_pays && is_precise => Method::Gram,
            Method::Auto if gram_pays && is_gentle => Method::Paired,
            Method::Auto => Method::Symmetric,
            chosen => chosen,
        }
    }

    /// The FLOPs of the `polynomial` method: the usual yardstick, whatever method runs.
    pub fn nominal_flops(&self) -> f64 {
        let (short, long) = (self.rows.min(self.cols) as f64, self.rows.max(self.cols) as f64);
        self.matrices() as f64
            * self.options.steps as f64
            * 2.0
            * short
            * short
            * (2.0 * long + short)
    }

    /// The number of matrices in all inputs.
    pub fn matrices(&self) -> usize {
        Spec::new(&self.batch, self.dtype).elements().saturating_mul(self.count)
    }

    /// A batch of `rows`×`cols` matrices.
    pub(super) fn spec(&self, rows: usize, cols: usize, dtype: DType) -> Spec {
        Spec::new(&[&self.batch[..], &[rows, cols]].concat(), dtype)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_method_executes_the_published_number_of_flops() {
        let published = [
            (Method::Original, 54.4),
            (Method::Polynomial, 40.8),
            (Method::Symmetric, 29.4),
            (Method::Gram, 17.2),
            (Method::Paired, 21.3),
        ];
        for (method, gigaflops) in published {
            for (rows, cols) in [(768, 3072), (3072, 768)] {
                let mut iteration = NewtonSchulz::new(rows, cols, DType::BF16);
                iteration.options.method = method;
                let executed = iteration.recipe().unwrap().flops() / 1e9;
                assert!((executed - gigaflops).abs() < 0.1, "{method}: {executed}");
                assert!((iteration.nominal_flops() / 1e9 - 40.8).abs() < 0.1);
            }
        }
    }

    #[test]
    fn no_step_writes_an_input_or_what_it_reads_and_temporaries_are_reused() {
        for &method in Method::ALL {
            let options = NewtonSchulzOptions { steps: 11, method, ..Default::default() };
            let iteration = NewtonSchulz {
                count: 7,
                chains: 2,
                options,
                ..NewtonSchulz::new(4, 9, DType::F32)
            };
            let recipe = iteration.recipe().unwrap();
            for step in recipe.steps() {
                assert!(
                    step.writes()
                        .iter()
                        .all(|slot| !step.reads().contains(slot) && !recipe.inputs.contains(slot))
                );
            }
            assert!(recipe.tensors.len() <= 7 * 3 + 2 * 8, "{method}: {}", recipe.tensors.len());
        }
    }
}
