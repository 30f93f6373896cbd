//! Plans a [`Recipe`] as a [`Program`]: buffers and dispatches, as plain data.
//!
//! Planning is a pure function of the recipe, the device's [`Limits`] and the chosen variants, so
//! it is tested for any vendor's limits with no device.

mod cast;
mod chip;
mod compose;
mod element;
mod elementwise;
mod interface;
mod layout;
mod limits;
pub mod matmul;
mod normalize;
mod probe;
mod program;
pub mod scan;
mod shader;
mod variant;

pub use chip::Chip;
pub use element::element_bytes;
pub use interface::{Binding, BufferId, Interface};
pub use layout::{Layout, Piece};
pub use limits::Limits;
pub use probe::trial_of;
pub use program::{Dispatch, Program};
pub use shader::Shader;
pub use variant::Variant;

use self::program::Builder;
use crate::op::{Recipe, Step};
use crate::{Error, Result};

/// The variant for one step, and the FLOP/s that it reaches on the device.
#[derive(Clone, Copy, Debug)]
pub struct Choice {
    pub variant: Variant,
    /// Long products are cut by this.
    pub rate: f64,
}

/// Plans a recipe. `choices` has one entry for each of [`Recipe::steps`].
pub fn plan(recipe: &Recipe, limits: &Limits, choices: &[Choice]) -> Result<Program> {
    let mut builder = Builder::new(recipe, limits);
    let mut choices = choices.iter();
    for chain in &recipe.chains {
        builder.start_chain();
        for step in chain {
            let choice = choices.next().map(|choice| (choice.variant, choice.rate));
            builder.variant = choice.map(|(variant, _)| variant.name()).unwrap_or_default();
            match (step, choice) {
                (Step::Product(product), Some((Variant::Matmul(variant), rate))) => {
                    matmul::plan(&mut builder, product, variant, rate)
                }
                (Step::Scan(step), Some((Variant::Scan(variant), _))) => {
                    scan::plan(&mut builder, step, variant)
                }
                (&Step::Cast { input, output, types }, _) => {
                    cast::plan(&mut builder, input, output, types)
                }
                (Step::Normalize(normalize), _) => normalize::plan(&mut builder, normalize),
                (Step::Elementwise(step), _) => elementwise::plan(&mut builder, step),
                (&Step::Probe { ref probe, input, output }, Some((variant, _))) => {
                    probe::plan(&mut builder, probe, variant.mma(), input, output)
                }
                _ => Err(Error::Invalid("a step has no variant of its own kind".into())),
            }?;
        }
    }
    Ok(builder.finish())
}
