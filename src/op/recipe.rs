//! An operation as a list of steps over numbered tensors.

use super::{Probe, ProductShape, Scan};
use crate::tensor::Spec;

/// An index into [`Recipe::tensors`].
pub type Slot = usize;

/// The steps of an operation. A step never writes a tensor that it reads, nor any input.
#[derive(Clone, Debug, Default)]
pub struct Recipe {
    /// Inputs, outputs and temporaries.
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
#[allow(missing_docs)]
pub enum Step {
    Product(Product),
    Normalize(Normalize),
    Scan { scan: Scan, input: Slot, output: Slot, indices: Option<Slot> },
    Probe { probe: Probe, input: Slot, output: Slot },
}

/// `out = relu(alpha·A·B + Σ weight·addend + diagonal·I + bias)`, in f32 and rounded once.
#[derive(Clone, Debug)]
pub struct Product {
    /// Sizes, transposition and type.
    pub shape: ProductShape,
    /// The left operand.
    pub a: Slot,
    /// The right operand.
    pub b: Slot,
    /// The result.
    pub out: Slot,
    /// The weight of the product.
    pub alpha: f32,
    /// At most two tensors shaped like the result, with their weights.
    pub addends: Vec<(Slot, f32)>,
    /// Added to the diagonal.
    pub diagonal: f32,
    /// One value per column.
    pub bias: Option<Slot>,
    /// Whether negative results become zero.
    pub relu: bool,
    /// The result is known to be symmetric: compute its lower triangle and mirror it.
    pub symmetric: bool,
}

/// Divides each matrix by its Frobenius norm, or by `epsilon` if that is larger.
#[derive(Clone, Debug)]
pub struct Normalize {
    /// The matrices, in any floating-point type.
    pub input: Slot,
    /// The scaled matrices, in the working type.
    pub output: Slot,
    /// Each norm, as an f32 matrix of one element.
    pub norms: Slot,
    /// The least divisor.
    pub epsilon: f32,
}

impl Product {
    /// A product with no epilogue.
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
        }
    }

    /// Multiplications and additions, counting one triangle of a symmetric result.
    pub fn flops(&self) -> f64 {
        let n = self.shape.n as f64;
        self.shape.flops() * if self.symmetric && n > 0.0 { (n + 1.0) / (2.0 * n) } else { 1.0 }
    }
}

impl Step {
    /// The kind of work.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Product(_) => "matmul",
            Self::Normalize(_) => "normalize",
            Self::Scan { .. } => "scan",
            Self::Probe { .. } => "probe",
        }
    }

    /// The tensors that the step reads, each once.
    pub fn reads(&self) -> Vec<Slot> {
        let mut slots = match self {
            Self::Product(product) => {
                let addends = product.addends.iter().map(|&(slot, _)| slot);
                [product.a, product.b].into_iter().chain(addends).chain(product.bias).collect()
            }
            Self::Normalize(Normalize { input, .. })
            | Self::Scan { input, .. }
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
            Self::Scan { output, indices, .. } => [*output].into_iter().chain(*indices).collect(),
            Self::Probe { output, .. } => vec![*output],
        }
    }
}

impl Recipe {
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

    /// Every step of every chain.
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.chains.iter().flatten()
    }

    /// The floating-point operations that the steps execute; one per element for a scan.
    pub fn flops(&self) -> f64 {
        let flops = |step: &Step| match step {
            Step::Product(product) => product.flops(),
            Step::Normalize(_) => 0.0,
            Step::Scan { input, .. } => self.tensors[*input].elements() as f64,
            Step::Probe { probe, .. } => probe.flops(),
        };
        self.steps().map(flops).sum()
    }

    /// The inputs and the outputs: what must cross the memory bus at the least.
    pub fn interface(&self) -> impl Iterator<Item = &Spec> {
        self.inputs.iter().chain(&self.outputs).map(|&slot| &self.tensors[slot])
    }
}
