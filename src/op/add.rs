//! Element-wise sums.

use serde::{Deserialize, Serialize};

use super::{Elementwise, Recipe, Step};
use crate::error::{Result, require};
use crate::setters::setters;
use crate::tensor::{DType, Spec};

/// The weighted sum of one to three tensors of one shape.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Add {
    /// The shape of each input and of the result.
    pub shape: Vec<usize>,
    /// The number of inputs.
    pub terms: usize,
    /// One for each input, or none for a plain sum.
    pub weights: Vec<f32>,
    /// Add three in two kernels, through a temporary, and so round twice.
    pub unfused: bool,
    /// The type of the inputs and of the result.
    pub dtype: DType,
}

setters!(Add { with_weights => weights: Vec<f32>, with_unfused => unfused: bool });

impl Add {
    /// A plain sum in one kernel.
    pub fn new(shape: &[usize], terms: usize, dtype: DType) -> Self {
        Self { shape: shape.to_vec(), terms, weights: vec![], unfused: false, dtype }
    }

    pub(crate) fn weight(&self, term: usize) -> f32 {
        self.weights.get(term).copied().unwrap_or(1.0)
    }

    pub(super) fn recipe(&self) -> Result<Recipe> {
        let Self { terms, ref weights, .. } = *self;
        require!((1..=3).contains(&terms), "a sum takes 1 to 3 tensors, not {terms}");
        require!(
            [0, terms].contains(&weights.len()) && weights.iter().all(|weight| weight.is_finite()),
            "a sum of {terms} tensors takes as many finite weights, not {weights:?}"
        );
        let spec = Spec::new(&self.shape, self.dtype);
        let mut recipe = Recipe::default();
        let mut terms: Vec<_> =
            (0..terms).map(|term| (recipe.input(spec.clone()), self.weight(term))).collect();
        let sum = |terms, output| Step::Elementwise(Elementwise { terms, output, relu: false });
        let mut steps = Vec::new();
        if self.unfused && self.terms == 3 {
            let partial = recipe.temporary(spec.clone());
            steps.push(sum(terms.splice(..2, [(partial, 1.0)]).collect(), partial));
        }
        steps.push(sum(terms, recipe.output(spec)));
        recipe.chains = vec![steps];
        Ok(recipe)
    }
}
