//! An operation as a list of steps over numbered tensors.
#![doc(hidden)]

use super::{Probe, ProductShape, Scan, Types};
use crate::tensor::{DType, Spec};

/// An index into [`Recipe::tensors`].
pub type Slot = usize;

/// The steps of an operation. A step never writes a tensor that it reads, nor any input.
#[derive(Clone, Debug, Default)]
pub struct Recipe {
    pub tensors: Vec<Spec>,
    /// The tensors that the caller supplies, in order.
    pub inputs: Vec<Slot>,
    /// The tensors that the caller gets, in order.
    pub outputs: Vec<Slot>,
    /// Sequences of steps that share no written tensor, and so may overlap.
    pub chains: Vec<Vec<Step>>,
}

/// The kinds of work that a back end implements.
#[derive(Clone, Debug)]
pub enum Step {
    Product(Product),
    Normalize(Normalize),
    Elementwise(Elementwise),
    Scan(ScanStep),
    /// Copies the elements in row-major order, into any shape and type.
    Cast {
        input: Slot,
        output: Slot,
        types: Types,
    },
    Probe {
        probe: Probe,
        input: Slot,
        output: Slot,
    },
}

/// `out = relu(alpha·A·B + Σ weight·addend + diagonal·I + bias)`, in the compute type and rounded once.
#[derive(Clone, Debug)]
pub struct Product {
    pub shape: ProductShape,
    pub a: Slot,
    pub b: Slot,
    pub out: Slot,
    pub alpha: f64,
    /// At most two tensors shaped like the result, with their weights.
    pub addends: Vec<(Slot, f64)>,
    pub diagonal: f64,
    /// One value per column.
    pub bias: Option<Slot>,
    pub relu: bool,
    /// The result is known to be symmetric: compute its lower triangle and mirror it.
    pub symmetric: bool,
    /// A power of two that no operand's magnitude reaches, where what is under 2^-28 of it cannot matter.
    pub bound: Option<f32>,
}

/// Divides each matrix by its Frobenius norm, or by `epsilon` if that is larger.
#[derive(Clone, Debug)]
pub struct Normalize {
    pub input: Slot,
    /// The scaled matrices, in the working type.
    pub output: Slot,
    /// Each norm, as a matrix of one element in the compute type.
    pub norms: Slot,
    /// The types of the input and of the output.
    pub types: Types,
    /// The least divisor.
    pub epsilon: f32,
}

/// `output = relu(Σ weight·term)`, in the compute type and rounded once.
#[derive(Clone, Debug)]
pub struct Elementwise {
    /// One to three tensors with the output's shape and type, and their weights.
    pub terms: Vec<(Slot, f32)>,
    pub output: Slot,
    /// The type of the terms and of the result.
    pub dtype: DType,
    pub relu: bool,
}

#[derive(Clone, Debug)]
pub struct ScanStep {
    pub scan: Scan,
    pub input: Slot,
    /// For the linear recurrence.
    pub gates: Option<Slot>,
    pub output: Slot,
    /// For max and min.
    pub indices: Option<Slot>,
}

impl Product {
    pub(crate) fn plain(shape: ProductShape, a: Slot, b: Slot, out: Slot) -> Self {
        Self {
            shape,
            a,
            b,
            out,
            alpha: 1.0,
            addends: vec![],
            diagonal: 0.0,
            bias: None,
            relu: false,
            symmetric: false,
            bound: None,
        }
    }

    /// Multiplications and additions, counting one triangle of a symmetric result.
    pub fn flops(&self) -> f64 {
        let n = self.shape.n as f64;
        self.shape.flops() * if self.symmetric && n > 0.0 { (n + 1.0) / (2.0 * n) } else { 1.0 }
    }
}

impl Step {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Product(_) => "matmul",
            Self::Normalize(_) => "normalize",
            Self::Elementwise(_) => "elementwise",
            Self::Scan(_) => "scan",
            Self::Cast { .. } => "cast",
            Self::Probe { .. } => "probe",
        }
    }

    /// The types that it reads, accumulates in, and writes.
    pub fn types(&self) -> Types {
        match *self {
            Self::Product(ref product) => product.shape.types(),
            Self::Normalize(Normalize { types, .. }) | Self::Cast { types, .. } => types,
            Self::Elementwise(Elementwise { dtype, .. })
            | Self::Scan(ScanStep { scan: Scan { dtype, .. }, .. }) => Types::new(dtype, dtype),
            Self::Probe { probe, .. } => Types {
                input: probe.dtype(),
                compute: probe.dtype().compute(),
                output: probe.stored_dtype(),
            },
        }
    }

    /// The tensors that the step reads, each once.
    pub fn reads(&self) -> Vec<Slot> {
        let mut slots = match self {
            Self::Product(product) => {
                let addends = product.addends.iter().map(|&(slot, _)| slot);
                [product.a, product.b].into_iter().chain(addends).chain(product.bias).collect()
            }
            Self::Elementwise(step) => step.terms.iter().map(|&(slot, _)| slot).collect(),
            Self::Scan(step) => [step.input].into_iter().chain(step.gates).collect(),
            Self::Normalize(Normalize { input, .. })
            | Self::Cast { input, .. }
            | Self::Probe { input, .. } => vec![*input],
        };
        slots.sort_unstable();
        slots.dedup();
        slots
    }

    /// The tensors that the step writes, the main one first.
    pub fn writes(&self) -> Vec<Slot> {
        match self {
            Self::Product(product) => vec![product.out],
            Self::Normalize(normalize) => vec![normalize.output, normalize.norms],
            Self::Scan(step) => [step.output].into_iter().chain(step.indices).collect(),
            Self::Elementwise(Elementwise { output, .. })
            | Self::Cast { output, .. }
            | Self::Probe { output, .. } => {
                vec![*output]
            }
        }
    }

    fn slots_mut(&mut self) -> Vec<&mut Slot> {
        match self {
            Self::Product(Product { a, b, out, addends, bias, .. }) => {
                let addends = addends.iter_mut().map(|(slot, _)| slot);
                [a, b, out].into_iter().chain(addends).chain(bias).collect()
            }
            Self::Normalize(Normalize { input, output, norms, .. }) => vec![input, output, norms],
            Self::Elementwise(step) => {
                step.terms.iter_mut().map(|(slot, _)| slot).chain([&mut step.output]).collect()
            }
            Self::Scan(ScanStep { input, gates, output, indices, .. }) => {
                [input, output].into_iter().chain(gates).chain(indices).collect()
            }
            Self::Cast { input, output, .. } | Self::Probe { input, output, .. } => {
                vec![input, output]
            }
        }
    }
}

impl Recipe {
    /// A copy in another shape or type, with as many elements.
    pub fn cast(from: Spec, to: Spec) -> Self {
        assert_eq!(from.elements(), to.elements());
        let (mut recipe, types) = (Self::default(), Types::new(from.dtype, to.dtype));
        let (input, output) = (recipe.input(from), recipe.output(to));
        recipe.chains = vec![vec![Step::Cast { input, output, types }]];
        recipe
    }

    pub(crate) fn temporary(&mut self, spec: Spec) -> Slot {
        self.tensors.push(spec);
        self.tensors.len() - 1
    }

    pub(crate) fn input(&mut self, spec: Spec) -> Slot {
        self.inputs.push(self.tensors.len());
        self.temporary(spec)
    }

    pub(crate) fn output(&mut self, spec: Spec) -> Slot {
        self.outputs.push(self.tensors.len());
        self.temporary(spec)
    }

    pub(super) fn specs(&self, slots: &[Slot]) -> Vec<Spec> {
        slots.iter().map(|&slot| self.tensors[slot].clone()).collect()
    }

    /// The same work `copies` times in a row, each time on tensors of its own.
    pub(crate) fn repeated(&self, copies: usize) -> Self {
        let mut all = Self { chains: vec![vec![]; self.chains.len()], ..Self::default() };
        for _ in 0..copies {
            let first = all.tensors.len();
            all.tensors.extend(self.tensors.iter().cloned());
            all.inputs.extend(self.inputs.iter().map(|slot| first + slot));
            all.outputs.extend(self.outputs.iter().map(|slot| first + slot));
            for (chain, mut steps) in all.chains.iter_mut().zip(self.chains.clone()) {
                steps.iter_mut().flat_map(Step::slots_mut).for_each(|slot| *slot += first);
                chain.extend(steps);
            }
        }
        all
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.chains.iter().flatten()
    }

    /// The floating-point operations that the steps execute; one per element for a scan.
    pub fn flops(&self) -> f64 {
        let flops = |step: &Step| match step {
            Step::Product(product) => product.flops(),
            Step::Normalize(_) | Step::Cast { .. } => 0.0,
            Step::Elementwise(step) => {
                let weighted = step.terms.iter().filter(|term| term.1 != 1.0).count();
                (step.terms.len() - 1 + weighted) as f64
                    * self.tensors[step.output].elements() as f64
            }
            Step::Scan(step) => self.tensors[step.input].elements() as f64,
            Step::Probe { probe, .. } => probe.flops(),
        };
        self.steps().map(flops).sum()
    }

    /// The bytes of all its tensors, saturating.
    pub fn bytes(&self) -> u64 {
        self.tensors.iter().map(Spec::bytes).fold(0, u64::saturating_add)
    }

    /// The inputs and the outputs: what must cross the memory bus at the least.
    pub fn interface(&self) -> impl Iterator<Item = &Spec> {
        self.inputs.iter().chain(&self.outputs).map(|&slot| &self.tensors[slot])
    }
}
