//! Runs a recipe once, on the caller's own memory.

use super::{matmul, step};
use crate::Result;
use crate::backend::Kernel;
use crate::op::{Recipe, Slot, Step};
use crate::tensor::convert::FloatsMut;
use crate::tensor::{Array, SliceMut, View};
use crate::workers;

pub(super) fn run(
    recipe: &Recipe,
    kernels: &[Kernel],
    inputs: &[View],
    outputs: Vec<SliceMut>,
) -> Result<()> {
    let given = || recipe.inputs.iter().copied().zip(inputs);
    let copy = |(slot, view): (Slot, &View)| {
        (!is_read_in_place(recipe, slot, view)).then(|| view.to_array()).transpose()
    };
    let copies = given().map(copy).collect::<Result<Vec<_>>>()?;
    let mut read_only = vec![None; recipe.tensors.len()];
    for ((slot, view), copy) in given().zip(&copies) {
        read_only[slot] = Some(copy.as_ref().map_or_else(|| view.clone(), Array::view));
    }

    let mut written = Vec::from_iter(recipe.tensors.iter().map(|_| None));
    for (&slot, output) in recipe.outputs.iter().zip(outputs) {
        written[slot] = Some(output.0);
    }
    // Chains share no written tensor, so each takes its own.
    let (mut chains, mut kernels) = (Vec::new(), kernels);
    for steps in &recipe.chains {
        let own = steps
            .iter()
            .flat_map(Step::writes)
            .filter_map(|slot| Some((slot, written[slot].take()?)));
        let kernels = kernels.split_off(..steps.len()).expect("each step has a kernel");
        chains.push(Chain {
            recipe,
            steps,
            kernels,
            read_only: &read_only,
            outputs: own.collect(),
        });
    }
    if chains.len() == 1 || step::is_small(recipe) {
        chains.into_iter().try_for_each(Chain::run)
    } else {
        workers::try_each(chains, |_, chain| chain.run())
    }
}

/// Packing takes the rows of A and of B from wherever they lie.
fn is_read_in_place(recipe: &Recipe, slot: Slot, view: &View) -> bool {
    let is_packed = |step: &Step| matches!(step, Step::Product(product) if [product.a, product.b].contains(&slot));
    view.is_dense()
        || view.has_whole_rows()
            && recipe.steps().filter(|step| step.reads().contains(&slot)).all(is_packed)
}

struct Chain<'a, 'out> {
    recipe: &'a Recipe,
    steps: &'a [Step],
    kernels: &'a [Kernel],
    read_only: &'a [Option<View<'a>>],
    outputs: Vec<(Slot, FloatsMut<'out>)>,
}

impl Chain<'_, '_> {
    fn run(self) -> Result<()> {
        let specs = &self.recipe.tensors;
        let mut temporaries = Vec::from_iter(specs.iter().map(|_| None));
        let mut written = Vec::from_iter(specs.iter().map(|_| None));
        for (slot, output) in self.outputs {
            written[slot] = Some(output);
        }
        for slot in self.steps.iter().flat_map(Step::writes) {
            if written[slot].is_none() && temporaries[slot].is_none() {
                temporaries[slot] = Some(Array::zeros(&specs[slot].shape, specs[slot].dtype)?);
            }
        }
        for (place, temporary) in written.iter_mut().zip(&mut temporaries) {
            *place = place.take().or(temporary.as_mut().map(Array::floats_mut));
        }

        let mut state = matmul::ChainState::default();
        for (step, kernel) in self.steps.iter().zip(self.kernels) {
            let lend = |slot: Slot| (slot, written[slot].take().expect("it is this chain's"));
            let mut lent = Vec::from_iter(step.writes().into_iter().map(lend));
            let view = |slot: Slot| match &written[slot] {
                Some(own) => View::dense(&specs[slot], own.as_floats()),
                None => {
                    self.read_only[slot].clone().expect("what a chain does not write is an input")
                }
            };
            let reads = Vec::from_iter(step.reads().into_iter().map(|slot| (slot, view(slot))));
            let writes = lent.iter_mut().map(|(_, own)| own.reborrow()).collect();
            step::run(step, kernel, &reads, writes, &mut state)?;
            lent.into_iter().for_each(|(slot, own)| written[slot] = Some(own));
        }
        Ok(())
    }
}
