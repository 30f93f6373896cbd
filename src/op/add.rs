//! Element-wise sums.

use serde::{Deserialize, Serialize};

use super::{Elementwise, Recipe, Step};
use crate::error::{Result, require};
use crate::tensor::{DType, Spec};

/// The sum of two or three tensors of one shape.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Add {
    /// The shape of each input and of the result.
    pub shape: Vec<usize>,
    /// The number of inputs.
    pub terms: usize,
    /// Add three in two kernels, through a temporary, and so round twice.
    pub unfused: bool,
    /// The type of the inputs and of the result.
    pub dtype: DType,
}

impl Add {
    /// A sum in one kernel.
    pub fn new(shape: &[usize], terms: usize, dtype: DType) -> Self {
        Self { shape: shape.to_vec(), terms, unfused: false, dtype }
    }

    pub(super) fn recipe(&self) -> Result<Recipe> {
        require!((2..=3).contains(&self.terms), "a sum takes 2 or 3 tensors, not {}", self.terms);
        let spec = Spec::new(&self.shape, self.dtype);
        let mut recipe = Recipe::default();
        let mut terms: Vec<_> = (0..self.terms).map(|_| recipe.input(spec.clone())).collect();
        let sum = |terms, output| Step::Elementwise(Elementwise { terms, output, relu: false });
        let mut steps = Vec::new();
        if self.unfused && self.terms == 3 {
            let partial = recipe.temporary(spec.clone());
            steps.push(sum(terms.splice(..2, [partial]).collect(), partial));
        }
        steps.push(sum(terms, recipe.output(spec)));
        recipe.chains = vec![steps];
        Ok(recipe)
    }
}
