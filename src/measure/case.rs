//! One thing to measure or test, and how a result file names it.

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::backend::backend_of;
use crate::engine::{Device, KernelChoice, Prepared};
use crate::op::{Add, Matmul, NewtonSchulz, NewtonSchulzOptions, Op, ProbeKind, Recipe};
use crate::record::{DeviceInfo, DeviceKind, Operation, Params, Quantity, Row, Schedule};
use crate::tensor::{Array, DType, Spec, memory};
use crate::verify::{Verifier, inputs, working_bytes};

/// An operation, and which kernels run it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Case {
    /// What is computed.
    pub op: Op,
    /// Which kernels compute it.
    pub kernel: KernelChoice,
}

impl Case {
    /// A case that the fastest tuned kernel runs.
    pub fn new(op: Op) -> Self {
        Self { op, kernel: KernelChoice::Fastest }
    }

    /// The same case with a kernel forced.
    pub fn with_kernel(self, name: &str) -> Self {
        Self { kernel: KernelChoice::Named(name.into()), ..self }
    }

    /// Runs the case once on seeded inputs, and returns the error that verification found.
    pub fn verify(&self, device: &Device, seed: u64) -> Result<f64> {
        let arrays = self.inputs(device, seed)?;
        Verifier::default().check(&self.op, &arrays, &self.outputs(device, &arrays)?)
    }

    /// Runs the case once, into poisoned outputs with guard regions, and downloads them.
    pub fn outputs(&self, device: &Device, inputs: &[Array]) -> Result<Vec<Array>> {
        let mut prepared = self.prepare(device, inputs)?;
        prepared.poison()?;
        prepared.run()?;
        prepared.download()
    }

    /// Uploads the inputs and gets the case ready.
    pub fn prepare(&self, device: &Device, inputs: &[Array]) -> Result<Prepared> {
        device.prepare(&self.op, &Vec::from_iter(&device.upload_all(inputs)?), &self.kernel)
    }

    /// The case `copies` times in a row, each time on its own copy of the case's inputs.
    pub(super) fn prepare_copies(
        &self,
        device: &Device,
        inputs: &[Array],
        copies: usize,
    ) -> Result<Prepared> {
        let tensors = device.upload_all((0..copies).flat_map(|_| inputs))?;
        let recipe = self.op.recipe()?.repeated(copies);
        device.prepare_recipe(recipe, &Vec::from_iter(&tensors), &self.kernel)
    }

    /// Seeded inputs, unless the host could not also hold everything else that the case needs.
    pub(super) fn inputs(&self, device: &Device, seed: u64) -> Result<Vec<Array>> {
        device.require_kernels(&self.op)?;
        let recipe = self.op.recipe()?;
        let on_device =
            if device.info().kind == DeviceKind::Discrete { &[] } else { &recipe.tensors[..] };
        let sizes = recipe.interface().chain(on_device).map(Spec::bytes);
        memory::require_free(sizes.fold(working_bytes(&self.op), u64::saturating_add))?;
        inputs(&self.op, seed)
    }

    /// The case's row before anything is measured.
    pub(crate) fn row(&self, device: &DeviceInfo) -> Row {
        let op = match self.op {
            Op::Matmul(_) => Operation::Matmul,
            Op::Scan(_) => Operation::Scan,
            Op::NewtonSchulz(_) => Operation::NewtonSchulz,
            Op::Add(_) => Operation::Add,
            Op::Probe(_) => Operation::Peak,
        };
        let mut row = Row::skipped(&device.id, op, self.op.dtype(), self.params());
        if let Ok(recipe) = self.op.recipe() {
            (row.flops, row.bytes) = (recipe.flops().round() as u64, bytes_on(device, &recipe));
        }
        if let Op::NewtonSchulz(iteration) = &self.op {
            row.nominal_flops = Some(iteration.nominal_flops() as u64);
        }
        row
    }

    /// What identifies the case, beside its op and dtype. A forced kernel is part of that.
    pub fn params(&self) -> Params {
        let size = |size: usize| Some(size as u64);
        let unless_one = |count: usize| size(count).filter(|&count| count != 1);
        let mut params = Params::default();
        match &self.op {
            &Op::Matmul(Matmul { ref shape, alpha, beta, bias, relu, unfused }) => {
                [params.m, params.n, params.k] = [shape.m, shape.n, shape.k].map(size);
                params.batch = unless_one(shape.count());
                params.shared_b = shape.shared_b && params.batch.is_some();
                params.broadcast = shape.broadcast.as_ref().map(|[a, b]| format!("{a:?} by {b:?}"));
                (params.transpose_a, params.transpose_b) = (shape.transpose_a, shape.transpose_b);
                (params.alpha, params.beta) = (unless(1.0, alpha), unless(0.0, beta));
                (params.bias, params.relu, params.unfused) = (bias, relu, relu && unfused);
            }
            &Op::Add(Add { ref shape, terms, ref weights, unfused, dtype }) => {
                let (outer, last) = shape.split_at(shape.len().saturating_sub(1));
                [params.rows, params.cols] =
                    [outer, last].map(|part| size(Spec::new(part, dtype).elements()));
                (params.terms, params.unfused) = (size(terms), unfused && terms > 2);
                if weights.iter().any(|&weight| weight != 1.0) {
                    params.weights = weights.iter().copied().map(decimal).collect();
                }
            }
            Op::Scan(scan) => {
                let [rows, cols, inner] = scan.extents();
                (params.op, params.inner, params.reverse) =
                    (Some(scan.op), unless_one(inner), scan.reverse);
                (params.rows, params.cols) = (size(rows), size(cols));
            }
            Op::NewtonSchulz(iteration) => {
                let NewtonSchulz { rows, cols, count, chains, input_dtype, dtype, .. } = *iteration;
                let (options, usual) = (&iteration.options, NewtonSchulzOptions::default());
                [params.rows, params.cols, params.steps] = [rows, cols, options.steps].map(size);
                params.method = Some(options.method);
                params.count = unless_one(iteration.matrices());
                params.schedule = match (count, chains) {
                    _ if params.count.is_none() => None,
                    (1, _) => Some(Schedule::Batched),
                    (_, 1) => Some(Schedule::Sequence),
                    _ => Some(Schedule::Chains),
                };
                params.chains = unless_one(chains.min(count));
                if options.coefficients != usual.coefficients {
                    params.coefficients = Some(options.coefficients.to_string());
                }
                params.epsilon = unless(usual.epsilon, options.epsilon);
                params.input_dtype = (input_dtype != dtype).then_some(input_dtype);
            }
            // A probe's size follows the device, and its rate does not depend on it.
            Op::Probe(probe) => {
                (params.of, params.side) = match probe.kind {
                    ProbeKind::MultiplyAdd { .. } => (Some(Quantity::Vector), None),
                    ProbeKind::Matrix { side, .. } => (Some(Quantity::Matrix), Some(side.into())),
                    ProbeKind::Read => (Some(Quantity::Read), None),
                    ProbeKind::Copy => (Some(Quantity::Copy), None),
                };
            }
        }
        if let KernelChoice::Named(name) = &self.kernel {
            params.kernel = Some(name.clone());
        }
        params
    }
}

fn unless(usual: f32, value: f32) -> Option<f64> {
    (value != usual && value.is_finite()).then(|| decimal(value))
}

/// The number as it was typed: widening would make 0.10000000149011612 of 0.1.
fn decimal(value: f32) -> f64 {
    value.to_string().parse().unwrap_or(value.into())
}

/// The bytes that the device must move. A GPU's indices are half as wide as the CPU's.
fn bytes_on(device: &DeviceInfo, recipe: &Recipe) -> u64 {
    let backend = backend_of(&device.id);
    let size = |dtype: DType| backend.map_or(dtype.size(), |own| own.element_bytes(dtype));
    let bytes = recipe.interface().map(|spec| (spec.elements() * size(spec.dtype)) as u64);
    bytes.fold(0, u64::saturating_add)
}
