//! What the engine asks of a back end.

use std::any::Any;
use std::sync::Arc;

use super::{Feature, Kernel, OpenOptions, Span, Timing};
use crate::Result;
use crate::op::{Product, Recipe, Step};
use crate::record::DeviceInfo;
use crate::tensor::{Array, DType, SliceMut, Spec, View};

/// How long a submission should take. Watchdogs fire after a few hundred milliseconds.
pub const SUBMISSION_SECONDS: f64 = 0.05;

/// One way to reach devices.
pub trait Backend: Sync {
    /// The part of its devices' ids before the colon.
    fn name(&self) -> &'static str;

    /// This changes whenever its kernels do, which makes their tuning stale.
    fn version(&self) -> &'static str;

    /// Its devices, in an order that holds for the life of the process.
    fn devices(&self) -> Vec<DeviceInfo>;

    fn open(&self, info: &DeviceInfo, options: &OpenOptions) -> Result<Box<dyn Context>>;

    /// Whether listing its devices runs a driver, which may crash.
    fn loads_driver(&self) -> bool {
        true
    }

    /// The bytes of one element in its devices' memory.
    fn element_bytes(&self, dtype: DType) -> usize {
        dtype.size()
    }
}

/// For each slot of a recipe, its tensor if that is an input.
pub type Given = Vec<Option<Arc<dyn Storage>>>;
/// An executable, and a tensor for each slot of its recipe.
pub type Compiled = (Box<dyn Executable>, Vec<Arc<dyn Storage>>);

/// An open device.
pub trait Context: Send + Sync {
    /// The kernels that can run `step`, the likeliest to be fastest first. None declines the step.
    fn kernels(&self, step: &Step) -> Vec<Kernel>;

    /// A tensor of zeros.
    fn allocate(&self, spec: &Spec) -> Result<Arc<dyn Storage>>;

    /// Binds a recipe, with a kernel for each step. It allocates the tensors that are not given.
    fn compile(&self, recipe: &Recipe, kernels: &[Kernel], given: Given) -> Result<Compiled>;

    /// About how many FLOP/s a kernel reaches on a product.
    fn product_rate(&self, product: &Product, kernel: &Kernel) -> Result<f64>;

    /// What else it can do if it computes in the host's memory.
    fn host(&self) -> Option<&dyn Host> {
        None
    }

    /// The device memory that is still free, if its driver says.
    fn free_bytes(&self) -> Option<u64> {
        None
    }

    /// The features that the driver listed, and would not open the device with.
    fn refused_features(&self) -> &[Feature] {
        &[]
    }

    /// A note for the user if each kernel takes seconds to compile, so that few are tried.
    fn slow_compiler(&self) -> Option<&'static str> {
        None
    }
}

/// A device that needs no copies.
pub trait Host {
    /// A tensor of these elements, whatever shape the array has. It copies them before it writes to them,
    /// if they are still shared.
    fn adopt(&self, array: Arc<Array>) -> Arc<dyn Storage>;

    /// The elements of one of its tensors, which later writes leave as they are. Their shape means nothing.
    fn share(&self, tensor: &Arc<dyn Storage>) -> Result<Arc<Array>>;

    /// Runs a recipe once on memory that fits it. Outputs past those given are dropped.
    fn run(
        &self,
        recipe: &Recipe,
        kernels: &[Kernel],
        inputs: &[View],
        outputs: Vec<SliceMut>,
    ) -> Result<()>;
}

/// The memory of one tensor. What it is given is dense, and has its type and its number of elements.
pub trait Storage: Any + Send + Sync {
    fn write(&self, from: &View) -> Result<()>;

    /// Copies the contents, after all the work submitted so far.
    fn read(&self, to: SliceMut) -> Result<()>;

    /// Sets every bit, which makes a NaN in each float type and no valid index.
    fn poison(&self) -> Result<()>;
}

impl dyn Storage {
    /// The tensor as the type that its back end allocated.
    pub fn downcast<T: Storage>(self: Arc<Self>) -> Arc<T> {
        Arc::downcast(self).expect("a tensor is used only on its own device")
    }
}

/// A recipe that is ready to run.
pub trait Executable: Send + Sync {
    /// Runs `repeats` times in a row, waits, and returns the time of them all.
    fn time(&mut self, repeats: usize) -> Result<Timing>;

    /// Runs once, and times each dispatch or step.
    fn trace(&mut self) -> Result<Vec<Span>>;

    /// The device memory of its tensors and scratch.
    fn bytes(&self) -> u64;

    /// Runs once, and need not wait.
    fn launch(&mut self) -> Result<()> {
        self.time(1).map(drop)
    }

    /// The better of two runs, because the first may also compile a shader or zero the buffers.
    fn time_once_warm(&mut self) -> Result<f64> {
        Ok(self.time(1)?.seconds().min(self.time(1)?.seconds()))
    }

    /// The most repeats that are worth timing together.
    fn most_repeats(&self) -> usize {
        1 << 20
    }

    /// Fills whatever memory it has beyond the recipe's tensors with NaN.
    fn poison_scratch(&self) -> Result<()> {
        Ok(())
    }

    /// Fails if a kernel wrote past the end of any buffer.
    fn check_guards(&self) -> Result<()> {
        Ok(())
    }

    /// Whether, in the last run, a bf16 product left the matrix units, whose range it did not fit.
    fn fell_back(&self) -> Result<bool> {
        Ok(false)
    }
}

/// Runs ever larger `sizes`, of which there is at least one, until a time `is_enough`. It gives that
/// size or else the last, with its executable and its seconds.
pub(crate) fn sized<Size>(
    sizes: impl IntoIterator<Item = Size>,
    compile: impl Fn(&Size) -> Result<Box<dyn Executable>>,
    is_enough: impl Fn(&Size, f64) -> bool,
) -> Result<(Size, Box<dyn Executable>, f64)> {
    let mut sizes = sizes.into_iter().peekable();
    loop {
        let size = sizes.next().expect("there is a first size");
        let mut executable = compile(&size)?;
        let seconds = executable.time_once_warm()?;
        if is_enough(&size, seconds) || sizes.peek().is_none() {
            return Ok((size, executable, seconds));
        }
    }
}
