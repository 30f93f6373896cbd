//! Two ways to run a kernel: on a device as the library opens it, and planned for other limits.

use tilemark::backend::gpu::kernel::{Choice, Layout, Limits, Variant, plan};
use tilemark::backend::gpu::runtime::{DriverOptions, Gpu, GpuExecutable, adapters};
use tilemark::backend::{Executable, Storage};
use tilemark::measure::Case;
use tilemark::op::{Op, Recipe, Step};
use tilemark::{Array, Device, DeviceInfo, Result};

pub trait Runner {
    /// The names of the kernels for `op`, the default first.
    fn kernels(&self, op: &Op) -> Vec<String>;

    /// Runs once, into poisoned outputs with guard regions.
    fn outputs(&self, op: &Op, kernel: &str, inputs: &[Array]) -> Result<Vec<Array>>;

    /// Uploads an array and downloads it again.
    fn round_trip(&self, array: &Array) -> Result<Array>;
}

impl Runner for Device {
    fn kernels(&self, op: &Op) -> Vec<String> {
        Device::kernels(self, op).unwrap()
    }

    fn outputs(&self, op: &Op, kernel: &str, inputs: &[Array]) -> Result<Vec<Array>> {
        Case::new(op.clone()).with_kernel(kernel).outputs(self, inputs)
    }

    fn round_trip(&self, array: &Array) -> Result<Array> {
        self.upload(array)?.download()
    }
}

/// A GPU's runtime, given programs that were planned for limits other than its own.
pub struct Planned {
    pub gpu: Gpu,
    pub limits: Limits,
}

impl Planned {
    pub fn open(info: &DeviceInfo, change: impl FnOnce(&mut Limits)) -> Self {
        let adapter =
            adapters(info.api().unwrap()).iter().find(|adapter| adapter.info == *info).unwrap();
        let mut limits = adapter.limits.clone();
        change(&mut limits);
        let options = DriverOptions { limits: &limits, timestamps: true, compiling: |_| {} };
        Self { gpu: adapter.open(&options).unwrap(), limits }
    }

    fn choice(&self, step: &Step, kernel: &str) -> Choice {
        let variants = Variant::ranked(step, &self.limits);
        let is_wanted = |variant: &&Variant| {
            kernel == "default" || variants.len() == 1 || variant.name() == kernel
        };
        Choice { variant: *variants.iter().find(is_wanted).unwrap(), rate: 2e9 }
    }
}

impl Runner for Planned {
    fn kernels(&self, op: &Op) -> Vec<String> {
        let recipe = op.recipe().unwrap();
        Variant::ranked(recipe.steps().last().unwrap(), &self.limits)
            .iter()
            .map(Variant::name)
            .collect()
    }

    fn outputs(&self, op: &Op, kernel: &str, inputs: &[Array]) -> Result<Vec<Array>> {
        self.run(&op.recipe()?, kernel, inputs)
    }

    fn round_trip(&self, array: &Array) -> Result<Array> {
        let tensor = self.gpu.allocate(&Layout::new(array.spec(), &self.limits))?;
        let mut returned = Array::zeros(array.shape(), array.dtype())?;
        tensor.write(&array.view())?;
        tensor.read((&mut returned).into()).map(|()| returned)
    }
}

impl Planned {
    pub fn run(&self, recipe: &Recipe, kernel: &str, inputs: &[Array]) -> Result<Vec<Array>> {
        let gpu = &self.gpu;
        let choices: Vec<_> = recipe.steps().map(|step| self.choice(step, kernel)).collect();
        let program = plan(recipe, &self.limits, &choices)?;
        let tensors = program
            .layouts
            .iter()
            .map(|layout| gpu.allocate(layout))
            .collect::<Result<Vec<_>>>()?;
        tensors.iter().try_for_each(|tensor| tensor.poison())?;
        recipe
            .inputs
            .iter()
            .zip(inputs)
            .try_for_each(|(&slot, array)| tensors[slot].write(&array.view()))?;
        // SAFETY: the planner made the program, and the tensors have its layouts.
        let mut executable = unsafe { GpuExecutable::new(gpu, &program, tensors.clone()) }?;
        executable.poison_scratch()?;
        executable.launch()?;
        executable.check_guards()?;
        let download = |&slot: &usize| {
            let mut array = Array::zeros(&recipe.tensors[slot].shape, recipe.tensors[slot].dtype)?;
            tensors[slot].read((&mut array).into()).map(|()| array)
        };
        recipe.outputs.iter().map(download).collect()
    }
}
