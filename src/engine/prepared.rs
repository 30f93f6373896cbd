//! An operation bound to its tensors, ready to run any number of times.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use super::{Device, Tensor};
use crate::backend::{Executable, Kernel, Span, Storage, Timing};
use crate::error::{Result, require};
use crate::hardware::Instruction;
use crate::lists::distinct;
use crate::op::{Recipe, Slot, Step, Types};
use crate::record::{Arithmetic, Datapath, NVIDIA, Units};
use crate::tensor::{Array, DType};

/// An operation with its kernels chosen and compiled, and its outputs allocated.
///
/// ```
/// use tilemark::op::{Op, Scan};
/// use tilemark::{Array, DType, Device, KernelChoice, ScanOp};
///
/// let device = Device::open("auto")?;
/// let ones = device.upload(&Array::from_f32(&[1, 1000], &[1.0; 1000])?)?;
/// let op = Op::Scan(Scan::rows(ScanOp::Sum, 1, 1000, DType::F32));
/// let mut prepared = device.prepare(&op, &[&ones], &KernelChoice::Auto)?;
/// println!("{} s a run", prepared.time(100)?.seconds() / 100.0);
/// assert_eq!(prepared.outputs()[0].download()?.to_f32()[999], 1000.0);
/// # Ok::<(), tilemark::Error>(())
/// ```
pub struct Prepared {
    device: Device,
    recipe: Recipe,
    tensors: Vec<Arc<dyn Storage>>,
    /// The kernel of each step.
    kernels: Vec<Kernel>,
    pub(crate) executable: Box<dyn Executable>,
}

impl Prepared {
    pub(super) fn new(
        device: &Device,
        recipe: Recipe,
        inputs: &[&Tensor],
        kernels: Vec<Kernel>,
    ) -> Result<Self> {
        Self::with_outputs(device, recipe, inputs, vec![], kernels)
    }

    /// The back end allocates the outputs that are not given.
    pub(super) fn with_outputs(
        device: &Device,
        recipe: Recipe,
        inputs: &[&Tensor],
        outputs: Vec<Arc<dyn Storage>>,
        kernels: Vec<Kernel>,
    ) -> Result<Self> {
        let mut given = vec![None; recipe.tensors.len()];
        for (&slot, output) in recipe.outputs.iter().zip(outputs) {
            given[slot] = Some(output);
        }
        for (&slot, input) in recipe.inputs.iter().zip(inputs) {
            given[slot] = Some(input.storage.clone());
        }
        let (executable, tensors) = device.context().compile(&recipe, &kernels, given)?;
        Ok(Self { device: device.clone(), recipe, tensors, kernels, executable })
    }

    /// Runs the operation once. On a GPU this returns without waiting.
    pub fn run(&mut self) -> Result<()> {
        self.executable.launch()
    }

    /// Runs the operation `repeats` times in a row, waits, and returns the time of them all.
    pub fn time(&mut self, repeats: usize) -> Result<Timing> {
        require!(repeats > 0, "0 runs cannot be timed; use 1 or more repeats");
        self.executable.time(repeats)
    }

    /// Runs the operation once, and times each dispatch, or on the CPU each step.
    pub fn trace(&mut self) -> Result<Vec<Span>> {
        self.executable.trace()
    }

    /// The device memory of its inputs, outputs and temporaries.
    pub fn memory_bytes(&self) -> u64 {
        self.executable.bytes()
    }

    /// The results, in the order that the operation documents. Each run overwrites them, so
    /// on the CPU it is an error to use them while another thread runs it.
    pub fn outputs(&self) -> Vec<Tensor> {
        let tensor = |&slot: &Slot| Tensor {
            device: self.device.clone(),
            spec: self.recipe.tensors[slot].clone(),
            storage: self.tensors[slot].clone(),
        };
        self.recipe.outputs.iter().map(tensor).collect()
    }

    /// Copies all the outputs to the host, and fails if a kernel wrote outside its buffers.
    pub fn download(&self) -> Result<Vec<Array>> {
        let arrays = self.outputs().iter().map(Tensor::download).collect::<Result<_>>()?;
        self.executable.check_guards().map(|()| arrays)
    }

    /// Fills the outputs and all temporaries with NaN, so that nothing stale can pass for a result.
    pub fn poison(&mut self) -> Result<()> {
        let written: BTreeSet<Slot> = self.recipe.steps().flat_map(Step::writes).collect();
        written.into_iter().try_for_each(|slot| self.tensors[slot].poison())?;
        self.executable.poison_scratch()
    }

    /// The names of the kernels, joined by `+` if the steps use several.
    pub fn kernel(&self) -> String {
        distinct(self.main_steps().map(|(_, kernel)| kernel.name.as_str())).join("+")
    }

    /// What did the work in the last run.
    pub fn arithmetic(&self) -> Result<Arithmetic> {
        let fell_back = self.executable.fell_back()?;
        let datapath = |(step, kernel): (&Step, &Kernel)| {
            let Types { input, compute, .. } = step.types();
            let Some(mma) = kernel.mma else {
                return match input.is_float() || input == compute {
                    true => Datapath::Direct(Units::Vector, compute, None),
                    false => Datapath::Direct(Units::Vector, input, Some(compute)),
                };
            };
            if input.sum_truncation().is_some() && self.device.info().model_id[0] == NVIDIA {
                return Datapath::CutSums;
            }
            // Widening bf16 to f32 is exact, and needs no scales.
            let is_scaled = input != mma.dtype && mma.dtype != compute;
            match (is_scaled, fell_back) {
                (true, true) => Datapath::Unscalable,
                (true, false) => Datapath::Scaled,
                (false, true) => Datapath::Flushed,
                (false, false) => Datapath::Direct(mma.kind.units(), mma.dtype, Some(compute)),
            }
        };
        Ok(Arithmetic { datapaths: vec![distinct(self.main_steps().map(datapath))] })
    }

    /// The type that matrix units multiply, if any step runs on them.
    pub(crate) fn matrix_dtype(&self) -> Option<DType> {
        self.kernels.iter().find_map(|kernel| Some(kernel.mma?.dtype))
    }

    /// The fastest matrix instruction that any step runs on, if the back end chooses it.
    pub(crate) fn instruction(&self) -> Option<&'static Instruction> {
        let all = self.kernels.iter().filter_map(|kernel| kernel.mma?.instruction);
        all.max_by_key(|instruction| instruction.peak_percent)
    }

    /// The steps with their kernels. If there are products, those that only serve them are left out.
    pub(crate) fn main_steps(&self) -> impl Iterator<Item = (&Step, &Kernel)> {
        let is_product = |step: &Step| matches!(step, Step::Product(_));
        let has_products = self.recipe.steps().any(is_product);
        let steps = self.recipe.steps().zip(&self.kernels);
        steps.filter(move |(step, _)| is_product(step) == has_products)
    }
}

impl fmt::Debug for Prepared {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Prepared({} on {})", self.kernel(), self.device.info().id)
    }
}
