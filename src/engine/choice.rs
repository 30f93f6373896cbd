//! Chooses a kernel for each step: by name, from the tuning cache, or the default.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Device, class_of};
use crate::backend::{Eligibility, Kernel};
use crate::hardware::Mma;
use crate::lists::distinct;
use crate::op::{Matmul, Op, Product, ProductShape, Recipe, Step};
use crate::tensor::DType;
use crate::verify::inputs;
use crate::{Error, Result};

/// Which kernels an operation uses.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum KernelChoice {
    /// The best tuned kernel that gives the same bits every time, or else a default for real GPUs.
    /// A default that relies on matrix units or subgroups first passes a small self-check.
    #[default]
    Auto,
    /// As `Auto`, but a few long rows may get the single-pass scan, whose last bits vary between runs.
    Fastest,
    /// A name from [`Device::kernels`], or `default` for the untuned default with no self-check.
    Named(String),
}

impl KernelChoice {
    /// The name that stands for each step's first kernel.
    pub(crate) const DEFAULT: &str = "default";

    /// The name of the kernel, if it forces one other than the default.
    pub(crate) fn forced(&self) -> Option<&str> {
        let Self::Named(name) = self else { return None };
        (name != Self::DEFAULT).then_some(name)
    }
}

impl Device {
    /// The names of the kernels that can run `op` here, the default first.
    pub fn kernels(&self, op: &Op) -> Result<Vec<String>> {
        Ok(self.kernels_of(op)?.into_iter().map(|kernel| kernel.name).collect())
    }

    /// Fails unless the device gets a small product right.
    pub fn self_check(&self) -> Result<()> {
        let op = Op::Matmul(Matmul::new(ProductShape::new(5, 6, 7, DType::F32)));
        let kernels = self.choose(&op.recipe()?, &KernelChoice::Auto)?;
        self.verified(&op, &inputs(&op, 0)?, kernels).map(drop)
    }

    /// Fails if the device has no kernel for some step of `op`.
    pub(crate) fn require_kernels(&self, op: &Op) -> Result<()> {
        let recipe = op.recipe()?;
        // An iteration has thousands of steps, of two kinds.
        let mut kinds = recipe.steps().unique_by(|step| step.name());
        let lacking = kinds.find(|step| self.context().kernels(step).is_empty());
        lacking.map_or(Ok(()), |step| Err(declined(&self.info().id, step)))
    }

    /// The kernels of the main step of `op`.
    pub(crate) fn kernels_of(&self, op: &Op) -> Result<Vec<Kernel>> {
        let recipe = op.recipe()?;
        let main_step = recipe.steps().find(|step| !matches!(step, Step::Normalize(_)));
        Ok(main_step.map(|step| self.context().kernels(step)).unwrap_or_default())
    }

    /// The kernels that are worth timing on `step`, the most promising first.
    pub(crate) fn candidates(&self, step: &Step) -> Vec<Kernel> {
        let mut kernels = self.context().kernels(step);
        // The forms of one instruction are fallbacks for each other, so only one of them races.
        let mnemonic = |mma: Mma| mma.instruction.map(|own| own.mnemonic);
        let mnemonics = distinct(kernels.iter().filter_map(|kernel| kernel.mma).map(mnemonic));
        let first_form = |own| self.first_mma_to_pass(step, &|mma| mnemonic(mma) == own).ok();
        let forms: Vec<_> = mnemonics.into_iter().filter_map(first_form).collect();
        let has_form = |mma: Mma| {
            forms.iter().any(|form| (form.dtype, form.instruction) == (mma.dtype, mma.instruction))
        };
        kernels.retain(|kernel| {
            kernel.eligibility == Eligibility::Candidate && kernel.mma.is_none_or(has_form)
        });
        kernels
    }

    /// About how long the default kernel takes for a product.
    pub(crate) fn expected_seconds(&self, shape: &ProductShape) -> Result<f64> {
        let recipe = Op::Matmul(Matmul::new(shape.clone())).recipe()?;
        let kernels = self.choose(&recipe, &KernelChoice::Auto)?;
        let product = Product::plain(shape.clone(), 0, 1, 2);
        Ok(shape.flops() / self.context().product_rate(&product, &kernels[0])?)
    }

    pub(super) fn choose(&self, recipe: &Recipe, choice: &KernelChoice) -> Result<Vec<Kernel>> {
        // An iteration repeats the same few products many times.
        let mut known: HashMap<(&ProductShape, bool), Kernel> = HashMap::new();
        let kernels = recipe.steps().map(|step| {
            let Step::Product(product) = step else { return self.kernel_for(step, choice) };
            Ok(match known.entry((&product.shape, product.symmetric)) {
                Entry::Occupied(entry) => entry.get().clone(),
                Entry::Vacant(entry) => entry.insert(self.kernel_for(step, choice)?).clone(),
            })
        });
        kernels.collect()
    }

    fn kernel_for(&self, step: &Step, choice: &KernelChoice) -> Result<Kernel> {
        let (mut kernels, id) = (self.context().kernels(step), &self.info().id);
        let default = kernels.first().cloned().ok_or_else(|| declined(id, step))?;
        let named = |name: &str| kernels.iter().find(|kernel| kernel.name == name).cloned();

        // 1. A name decides, for the steps that have kernels to name.
        let has_choice =
            !matches!(step, Step::Normalize(_) | Step::Elementwise(_) | Step::Cast { .. });
        if let (Some(name), true) = (choice.forced(), has_choice) {
            let names = Vec::from_iter(kernels.iter().map(|kernel| &*kernel.name)).join(", ");
            let cause =
                format!("{id} has no kernel '{name}' for this case; it has default, {names}");
            return named(name).ok_or(Error::Unsupported(cause));
        }
        if matches!(choice, KernelChoice::Named(_)) || kernels.len() == 1 {
            return Ok(default);
        }

        // 2. The fastest that tuning has verified is taken.
        let is_allowed = |kernel: &Kernel| kernel.is_reproducible || *choice != KernelChoice::Auto;
        let ranking = class_of(step).and_then(|class| self.ranking(&class)).unwrap_or_default();
        if let Some(tuned) = ranking.kernels.iter().filter_map(|name| named(name)).find(is_allowed)
        {
            return Ok(tuned);
        }

        // 3. Otherwise the back end's order holds, but for kernels that are wrong here.
        kernels.retain(|kernel| is_allowed(kernel) && !ranking.wrong.contains(&kernel.name));
        kernels.sort_by_key(|kernel| !kernel.outruns_default);
        match self.first_to_pass(step, kernels) {
            Some(kernel) => Ok(kernel),
            // A type that only matrix units take has nothing plainer to fall back on.
            None if default.mma.is_some() && matches!(step, Step::Product(_)) => {
                let fault = self.first_mma_to_pass(step, &|_| true).err().unwrap_or_default();
                let dtype = step.types().input;
                Err(Error::Unsupported(format!(
                    "{id} cannot multiply {dtype}: {fault}; update the driver"
                )))
            }
            None => Ok(default),
        }
    }
}

fn declined(id: &str, step: &Step) -> Error {
    let (work, dtype) = (step.name(), step.types().input);
    Error::Unsupported(match step {
        Step::Product(_) if dtype == DType::F64 => format!("{id} has no f64; use the CPU"),
        Step::Product(_) if dtype.is_optional() => {
            format!(
                "{id} has no {dtype} that tilemark can reach, and it is never emulated; use another type"
            )
        }
        _ if !dtype.fits_f32() => {
            format!("{id} has no kernel for this {work} in {dtype}; use the CPU")
        }
        _ => format!("{id} has no kernel for this {work} in {dtype}"),
    })
}
