//! Validates each simple operation and expands it into steps. Newton-Schulz is in `methods`.

use super::{
    Add, Elementwise, Matmul, Probe, ProbeKind, Product, ProductShape, Recipe, Scan, ScanOp,
    ScanStep, Step,
};
use crate::error::{Result, require};
use crate::tensor::{DType, Spec};

impl Matmul {
    pub(super) fn recipe(&self) -> Result<Recipe> {
        let Self { ref shape, alpha, beta, bias, relu, unfused } = *self;
        require!(alpha.is_finite() && beta.is_finite(), "alpha and beta must be finite");
        shape.validate()?;
        if shape.dtype == DType::I8 {
            require!(
                shape.k <= ProductShape::MOST_INT8_K,
                "an int8 sum of {} terms could overflow i32; use a k of at most {}, or f64",
                shape.k,
                ProductShape::MOST_INT8_K
            );
            require!(
                [alpha, beta].iter().all(|weight| [-1.0, 0.0, 1.0].contains(weight)),
                "an int8 product is exact, so alpha and beta must each be -1, 0 or 1; scale its result"
            );
        }
        let alpha = f64::from(alpha);
        let (mut recipe, dtype) = (Recipe::default(), shape.types().output);
        let (a, b) = (recipe.input(shape.a()), recipe.input(shape.b()));
        let addends =
            (beta != 0.0).then(|| (recipe.input(shape.out()), beta.into())).into_iter().collect();
        let bias = bias.then(|| recipe.input(Spec::new(&[shape.n], dtype)));
        let (output, apart) = (recipe.output(shape.out()), relu && unfused);
        let sums = if apart { recipe.temporary(shape.out()) } else { output };
        let plain = Product::plain(shape.clone(), a, b, sums);
        let mut steps =
            vec![Step::Product(Product { alpha, addends, bias, relu: relu && !apart, ..plain })];
        if apart {
            steps.push(Step::Elementwise(Elementwise {
                terms: vec![(sums, 1.0)],
                output,
                dtype,
                relu,
            }));
        }
        recipe.chains = vec![steps];
        Ok(recipe)
    }
}

impl Scan {
    pub(super) fn recipe(&self) -> Result<Recipe> {
        let spec = Spec::new(&self.shape, self.dtype);
        Self::of(self.op, &spec, isize::try_from(self.dim).unwrap_or(isize::MAX))?;
        let mut recipe = Recipe::default();
        let input = recipe.input(spec.clone());
        let gates = (self.op == ScanOp::Linear).then(|| recipe.input(spec.clone()));
        let output = recipe.output(spec);
        let indices =
            self.op.has_indices().then(|| recipe.output(Spec::new(&self.shape, DType::I64)));
        recipe.chains =
            vec![vec![Step::Scan(ScanStep { scan: self.clone(), input, gates, output, indices })]];
        Ok(recipe)
    }
}

impl Add {
    pub(super) fn recipe(&self) -> Result<Recipe> {
        let Self { terms, ref weights, dtype, .. } = *self;
        require!((1..=3).contains(&terms), "a sum takes 1 to 3 tensors, not {terms}");
        require!(
            [0, terms].contains(&weights.len()) && weights.iter().all(|weight| weight.is_finite()),
            "a sum of {terms} tensors takes as many finite weights, not {weights:?}"
        );
        let spec = Spec::new(&self.shape, self.dtype);
        let mut recipe = Recipe::default();
        let mut terms: Vec<_> =
            (0..terms).map(|term| (recipe.input(spec.clone()), self.weight(term))).collect();
        let sum =
            |terms, output| Step::Elementwise(Elementwise { terms, output, dtype, relu: false });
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

impl Probe {
    pub(super) fn recipe(&self) -> Result<Recipe> {
        require!(
            self.rounds() <= self.most_rounds() && self.rounds().is_multiple_of(Self::ROUND_STEP),
            "a probe's rounds must be a multiple of {} up to {}",
            Self::ROUND_STEP,
            self.most_rounds()
        );
        let mut recipe = Recipe::default();
        let input = recipe.input(Spec::new(&[self.rows, Self::COLS], self.stored_dtype()));
        let cols = if self.kind == ProbeKind::Read { 1 } else { Self::COLS };
        let output = recipe.output(Spec::new(&[self.rows, cols], self.stored_dtype()));
        recipe.chains = vec![vec![Step::Probe { probe: *self, input, output }]];
        Ok(recipe)
    }
}
