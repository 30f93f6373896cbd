//! The Newton-Schulz methods, each written once as products with epilogues.
//!
//! The formulas are for a wide X. For a tall one every product is transposed, not the data.
//! The `a` term is always added in the epilogue: bf16 would store 3.4445 as 3.4375.

use super::{
    Coefficients, Method, NewtonSchulz, NewtonSchulzOptions, Normalize, Product, ProductShape,
    Recipe, Slot, Step, Types,
};
use crate::error::{Result, require};
use crate::tensor::Spec;

/// `gram` lets rounding give `XXᵀ` negative eigenvalues, which each step multiplies by about a².
/// Recomputing it from X after these many steps keeps them harmless.
const FIRST_GRAM_RUN: usize = 2;
const LATER_GRAM_RUNS: usize = 3;
/// In bf16, a run of three has up to three times the error of single steps. A pair of the second and
/// third steps has up to five times, and these pairs add about a tenth.
const PAIRED_RUNS: [usize; 2] = [2, 1];

/// With the built-in coefficients no singular value of X passes 2, so none of `XXᵀ` passes 4, and none
/// of the other factors of a step passes 9. An entry is no larger than the largest singular value.
const BOUND: f32 = 16.0;

/// The most steps, summed over separate matrices, in one operation. It bounds the plan's memory.
const MAX_STEPS: usize = 100_000;

impl NewtonSchulz {
    pub(super) fn recipe(&self) -> Result<Recipe> {
        let NewtonSchulzOptions { steps, ref coefficients, epsilon, .. } = self.options;
        require!(self.count > 0 && self.chains > 0, "count and chains must be at least 1");
        require!(
            steps.max(1).saturating_mul(self.count) <= MAX_STEPS,
            "{steps} steps on {} separate inputs are more than the limit of {MAX_STEPS} in all; use fewer, or a batch",
            self.count
        );
        require!(
            epsilon.is_normal() && epsilon > 0.0,
            "epsilon is {epsilon}; use a positive number such as 1e-7"
        );
        require!(
            (0..steps)
                .flat_map(|step| coefficients.at(step))
                .all(|value| (value as f32).is_finite()),
            "the coefficients '{coefficients}' must be at least one triple of finite numbers"
        );
        let mut recipe = Recipe::default();
        let mut chains: Vec<_> =
            (0..self.chains.min(self.count)).map(|_| ChainBuilder::new(self)).collect();
        for index in 0..self.count {
            chains[index % self.chains].orthogonalise(&mut recipe);
        }
        recipe.chains = chains.into_iter().map(ChainBuilder::into_steps).collect();
        Ok(recipe)
    }
}

#[derive(Default)]
struct Epilogue<'a> {
    addends: &'a [(Slot, f64)],
    diagonal: f64,
}

fn plus(addends: &[(Slot, f64)]) -> Epilogue<'_> {
    Epilogue { addends, diagonal: 0.0 }
}

/// Records the steps for matrices that are taken one after another and share temporaries.
struct ChainBuilder<'a> {
    iteration: &'a NewtonSchulz,
    steps: Vec<Step>,
    /// Temporaries whose contents are no longer needed.
    free: Vec<Slot>,
}

impl<'a> ChainBuilder<'a> {
    pub fn new(iteration: &'a NewtonSchulz) -> Self {
        Self { iteration, steps: vec![], free: vec![] }
    }

    pub fn into_steps(self) -> Vec<Step> {
        self.steps
    }

    /// Adds one input with its outputs to `recipe`, and its steps to this chain.
    pub fn orthogonalise(&mut self, recipe: &mut Recipe) {
        let iteration = self.iteration;
        let NewtonSchulz { rows, cols, input_dtype, dtype, ref options, .. } = *iteration;
        let input = recipe.input(iteration.spec(rows, cols, input_dtype));
        let result = recipe.output(iteration.spec(rows, cols, dtype));
        let norms = recipe.output(iteration.spec(1, 1, dtype.compute()));
        let triples: Vec<_> =
            (0..options.steps).map(|step| options.coefficients.at(step)).collect();
        let method = iteration.method();
        let run_length = |run: usize| match (method, run) {
            (Method::Gram, 0) => FIRST_GRAM_RUN,
            (Method::Gram, _) => LATER_GRAM_RUNS,
            (Method::Paired, _) => PAIRED_RUNS[run % PAIRED_RUNS.len()],
            _ => 1,
        };
        let (mut runs, mut rest) = (Vec::new(), &triples[..]);
        while !rest.is_empty() {
            let (run, later) = rest.split_at(run_length(runs.len()).min(rest.len()));
            runs.push(run);
            rest = later;
        }

        // X alternates between two tensors, starting so that it ends in the result.
        let spare = self.take(recipe, iteration.spec(rows, cols, dtype));
        let (mut x, mut next) =
            if runs.len().is_multiple_of(2) { (result, spare) } else { (spare, result) };
        let (types, epsilon) = (Types::new(input_dtype, dtype), options.epsilon);
        self.steps.push(Step::Normalize(Normalize { input, output: x, norms, types, epsilon }));
        for run in runs {
            if method == Method::Original {
                self.original(recipe, run[0], x, next);
            } else {
                self.polynomials(recipe, run, x, next);
            }
            (x, next) = (next, x);
        }
        self.free.push(spare);
    }

    /// `B = AX`, then `next = aX + bB + cAB`.
    fn original(&mut self, recipe: &mut Recipe, [a, b, c]: [f64; 3], x: Slot, next: Slot) {
        let gram = self.gram_matrix(recipe, x);
        let cubic = self.take(recipe, recipe.tensors[x].clone());
        self.apply(1.0, gram, x, &[], cubic);
        self.apply(c, gram, cubic, &[(x, a), (cubic, b)], next);
        self.free.extend([gram, cubic]);
    }

    /// `next = P₁P₂…X`, where `P = aI + Z`, `Z = bR + cR²`, and `R` starts as `XXᵀ` and becomes
    /// `PRP`. With one triple this is a step of `polynomial` or `symmetric`.
    fn polynomials(&mut self, recipe: &mut Recipe, triples: &[[f64; 3]], x: Slot, next: Slot) {
        let mut r = self.gram_matrix(recipe, x);
        // The product so far is `Q + shift·I`. The first factor keeps its `a` as the shift.
        let mut product: Option<(Slot, Option<f64>)> = None;
        for (index, &[a, b, c]) in triples.iter().enumerate() {
            let z = self.small(recipe, c, r, r, plus(&[(r, b)]));
            if index + 1 < triples.len() {
                let rp = self.small(recipe, 1.0, r, z, plus(&[(r, a)]));
                self.free.push(r);
                r = self.small(recipe, 1.0, z, rp, plus(&[(rp, a)]));
                self.free.push(rp);
            }
            product = Some(match product {
                None => (z, Some(a)),
                Some((q, shift)) => {
                    let addends: Vec<_> =
                        [(q, a)].into_iter().chain(shift.map(|shift| (z, shift))).collect();
                    let terms = Epilogue { addends: &addends, diagonal: shift.unwrap_or(0.0) * a };
                    let longer = self.small(recipe, 1.0, q, z, terms);
                    self.free.extend([q, z]);
                    (longer, None)
                }
            });
        }
        if let Some((q, shift)) = product {
            self.apply(1.0, q, x, shift.map(|shift| (x, shift)).as_slice(), next);
            self.free.push(q);
        }
        self.free.push(r);
    }

    fn gram_matrix(&mut self, recipe: &mut Recipe, x: Slot) -> Slot {
        let NewtonSchulz { rows, cols, .. } = *self.iteration;
        let tall = rows > cols;
        let shape = self.shape([rows.min(cols), rows.min(cols), rows.max(cols)], [tall, !tall]);
        let out = self.take(recipe, shape.out());
        self.steps.push(Step::Product(Product {
            symmetric: self.triangles(),
            bound: self.bound(),
            ..Product::plain(shape, x, x, out)
        }));
        out
    }

    /// `alpha·left·right + terms`, for symmetric matrices that commute.
    fn small(
        &mut self,
        recipe: &mut Recipe,
        alpha: f64,
        left: Slot,
        right: Slot,
        terms: Epilogue,
    ) -> Slot {
        let shape = self.shape([self.iteration.rows.min(self.iteration.cols); 3], [false; 2]);
        let out = self.take(recipe, shape.out());
        let (addends, diagonal, symmetric) =
            (terms.addends.to_vec(), terms.diagonal, self.triangles());
        self.steps.push(Step::Product(Product {
            alpha,
            addends,
            diagonal,
            symmetric,
            bound: self.bound(),
            ..Product::plain(shape, left, right, out)
        }));
        out
    }

    /// `out = alpha·small·x + addends`.
    fn apply(&mut self, alpha: f64, small: Slot, x: Slot, addends: &[(Slot, f64)], out: Slot) {
        let NewtonSchulz { rows, cols, .. } = *self.iteration;
        let (a, b) = if rows > cols { (x, small) } else { (small, x) };
        let plain = Product::plain(self.shape([rows, cols, rows.min(cols)], [false; 2]), a, b, out);
        self.steps.push(Step::Product(Product {
            alpha,
            addends: addends.to_vec(),
            bound: self
                .bound()
                .filter(|_| !addends.is_empty() || self.iteration.method() == Method::Original),
            ..plain
        }));
    }

    /// Where X is tiny, so that its products are lost below the bound, `aX` in the epilogue is all that
    /// counts. A run of several steps has that term inside its last product, and its factors grow: the
    /// standard ones to 12 in a pair.
    fn bound(&self) -> Option<f32> {
        let is_bounded = match (self.iteration.method(), &self.iteration.options.coefficients) {
            (Method::Gram, _) | (_, Coefficients::Custom(_)) => false,
            (Method::Paired, coefficients) => *coefficients == Coefficients::Standard,
            _ => true,
        };
        is_bounded.then_some(BOUND)
    }

    fn triangles(&self) -> bool {
        matches!(self.iteration.method(), Method::Symmetric | Method::Gram | Method::Paired)
    }

    fn shape(&self, [m, n, k]: [usize; 3], [transpose_a, transpose_b]: [bool; 2]) -> ProductShape {
        let batch = self.iteration.batch.clone();
        ProductShape {
            batch,
            transpose_a,
            transpose_b,
            ..ProductShape::new(m, n, k, self.iteration.dtype)
        }
    }

    /// A temporary: a free one if any fits.
    fn take(&mut self, recipe: &mut Recipe, spec: Spec) -> Slot {
        match self.free.iter().rposition(|&slot| recipe.tensors[slot] == spec) {
            Some(index) => self.free.remove(index),
            None => recipe.temporary(spec),
        }
    }
}
