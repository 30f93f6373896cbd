//! Runs one step on memory that its caller has found.

use super::{elementwise, matmul, normalize, probe, scan};
use crate::Result;
use crate::backend::Kernel;
use crate::op::{Recipe, Slot, Step};
use crate::tensor::View;
use crate::tensor::convert::FloatsMut;

/// A recipe with fewer FLOPs and bytes than this is done before another thread would wake.
const LEAST_SHARED: f64 = 2e6;

pub(super) fn is_small(recipe: &Recipe) -> bool {
    recipe.flops() + (recipe.bytes() as f64) < LEAST_SHARED
}

/// `reads` and `writes` are as the step lists them. Only a product's A and B may have strides.
pub(super) fn run(
    step: &Step,
    kernel: &Kernel,
    reads: &[(Slot, View)],
    writes: Vec<FloatsMut>,
    state: &mut matmul::ChainState,
) -> Result<()> {
    let view =
        |slot| &reads.iter().find(|(held, _)| *held == slot).expect("a step lists what it reads").1;
    let (read, mut writes) = (|slot| view(slot).floats(), writes.into_iter());
    let (out, second) = (writes.next().expect("a step writes a tensor"), writes.next());
    let level = crate::isa::level();
    match step {
        Step::Product(product) => matmul::run(level, kernel.handle(), product, view, out, state)?,
        Step::Normalize(step) => {
            let norms = second.expect("it writes the norms");
            normalize::run(level, step.epsilon, read(step.input), out, norms)
        }
        Step::Elementwise(step) => {
            let terms = step.terms.iter().map(|&(slot, weight)| (read(slot), weight));
            elementwise::run(level, &terms.collect::<Vec<_>>(), step.relu, out);
        }
        Step::Cast { input, .. } => elementwise::cast(read(*input), out),
        Step::Scan(step) => {
            let tensors = scan::Tensors {
                input: read(step.input),
                gates: step.gates.map(read),
                values: out,
                indices: second,
            };
            scan::run(level, kernel.handle(), &step.scan, tensors)?
        }
        Step::Probe { probe, input, .. } => probe::run(level, probe, read(*input), out),
    }
    Ok(())
}
