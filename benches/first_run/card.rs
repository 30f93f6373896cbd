//! A back end whose device has an H100's kernels and about its speed, and costs the host nothing.
//!
//! The results come from the CPU, once, and are remembered. Running and compiling are sleeps.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use tilemark::backend::gpu::kernel::{Choice, Limits, Shader, Variant, plan};
use tilemark::backend::{Backend, Compiled, Context, Executable, Given, Kernel, Storage};
use tilemark::op::{Matmul, Op, Product, Recipe, Step};
use tilemark::{
    Array, DeviceInfo, DeviceKind, Error, OpenOptions, Result, SliceMut, Span, Spec, Timing, View,
};

/// NVIDIA's front end and `ptxas` take 0.3 to 1.5 s for a shader on a Zen 4, and this on average.
pub const COMPILE_SECONDS: f64 = 0.6;
const MATRIX_FLOPS: f64 = 7e14;
const VECTOR_FLOPS: f64 = 5e13;
const BYTES_PER_SECOND: f64 = 3e12;
const DISPATCH_SECONDS: f64 = 3e-6;

#[derive(Default)]
pub struct Ledger {
    pub shaders: HashSet<Shader>,
    pub busy_seconds: f64,
    /// The CPU had to work a result out, so the time of this run says nothing.
    pub has_computed: bool,
}

pub static LEDGER: LazyLock<Mutex<Ledger>> = LazyLock::new(Mutex::default);
/// The outputs, by recipe and inputs.
static RESULTS: LazyLock<Mutex<HashMap<String, Vec<Array>>>> = LazyLock::new(Mutex::default);

pub struct Modelled(pub fn() -> Limits);

impl Backend for Modelled {
    fn name(&self) -> &'static str {
        "modelled"
    }

    fn version(&self) -> &'static str {
        "1"
    }

    fn devices(&self) -> Vec<DeviceInfo> {
        vec![DeviceInfo::new("modelled:0", "Modelled card", DeviceKind::Discrete)]
    }

    fn open(&self, _: &DeviceInfo, _: &OpenOptions) -> Result<Box<dyn Context>> {
        Ok(Box::new(Card(self.0())))
    }
}

struct Card(Limits);

impl Card {
    /// Pays for the new shaders of a plan, and returns the number of its dispatches.
    fn build(&self, recipe: &Recipe, variants: impl Iterator<Item = Variant>) -> Result<usize> {
        let choices: Vec<_> =
            variants.map(|variant| Choice { variant, rate: VECTOR_FLOPS }).collect();
        let program = plan(recipe, &self.0, &choices)?;
        for shader in program.shaders {
            if LEDGER.lock().unwrap().shaders.insert(shader) {
                std::thread::sleep(Duration::from_secs_f64(COMPILE_SECONDS));
            }
        }
        Ok(program.chains.iter().flatten().count())
    }
}

fn rate(kernel: &Kernel) -> f64 {
    if kernel.mma.is_some() { MATRIX_FLOPS } else { VECTOR_FLOPS }
}

impl Context for Card {
    fn kernels(&self, step: &Step) -> Vec<Kernel> {
        Variant::ranked(step, &self.0).iter().map(|own| own.describe(step, &self.0)).collect()
    }

    fn allocate(&self, _: &Spec) -> Result<Arc<dyn Storage>> {
        Ok(Arc::new(Memory(Mutex::new(Contents::Filled(0)))))
    }

    fn compile(&self, recipe: &Recipe, kernels: &[Kernel], given: Given) -> Result<Compiled> {
        let mut seconds = 0.0;
        for (step, kernel) in recipe.steps().zip(kernels) {
            let arithmetic = match step {
                Step::Product(product) => product.flops() / self.product_rate(product, kernel)?,
                Step::Probe { probe, .. } => Op::Probe(*probe).flops()? / rate(kernel),
                _ => 0.0,
            };
            let slots = step.reads().into_iter().chain(step.writes());
            let bytes: u64 = slots.map(|slot| recipe.tensors[slot].bytes()).sum();
            seconds += arithmetic.max(bytes as f64 / BYTES_PER_SECOND);
        }
        seconds +=
            DISPATCH_SECONDS * self.build(recipe, kernels.iter().map(Kernel::handle))? as f64;
        let slots = given.into_iter().zip(&recipe.tensors);
        let tensors = slots.map(|(given, spec)| given.map_or_else(|| self.allocate(spec), Ok));
        let tensors = tensors.collect::<Result<Vec<_>>>()?;
        let own = tensors.iter().map(|tensor| tensor.clone().downcast()).collect();
        Ok((Box::new(Job { recipe: recipe.clone(), tensors: own, seconds }), tensors))
    }

    /// A GPU's context compiles a plain product to measure this, unless the product is short.
    fn product_rate(&self, product: &Product, kernel: &Kernel) -> Result<f64> {
        if let (Variant::Matmul(variant), 1e8..) = (kernel.handle(), product.shape.flops()) {
            let mut shape = product.shape.clone();
            (shape.m, shape.n, shape.k) = (512, 512, 512);
            let trial = Op::Matmul(Matmul::new(shape)).recipe()?;
            self.build(&trial, [Variant::Matmul(variant.pacemaker(product))].into_iter())?;
        }
        Ok(rate(kernel))
    }
}

#[derive(Clone)]
enum Contents {
    Filled(u8),
    Written(Arc<Array>),
    /// An output, by its number, of a recipe on some inputs.
    Computed(Arc<(Recipe, Vec<Arc<Array>>)>, usize),
}

struct Memory(Mutex<Contents>);

impl Storage for Memory {
    fn write(&self, array: &View) -> Result<()> {
        *self.0.lock().unwrap() = Contents::Written(Arc::new(array.to_array()?));
        Ok(())
    }

    fn read(&self, mut array: SliceMut) -> Result<()> {
        match &*self.0.lock().unwrap() {
            Contents::Filled(byte) => array.bytes_mut().fill(*byte),
            Contents::Written(own) => array.bytes_mut().copy_from_slice(own.bytes()),
            Contents::Computed(work, output) => {
                let (recipe, inputs) = &**work;
                let starts: Vec<_> =
                    inputs.iter().map(|own| own.bytes().first_chunk::<64>()).collect();
                let (key, mut results) =
                    (format!("{recipe:?} {starts:?}"), RESULTS.lock().unwrap());
                if !results.contains_key(&key) {
                    results.insert(key.clone(), on_cpu(recipe, inputs)?);
                }
                array.bytes_mut().copy_from_slice(results[&key][*output].bytes());
            }
        }
        Ok(())
    }

    fn poison(&self) -> Result<()> {
        *self.0.lock().unwrap() = Contents::Filled(0xff);
        Ok(())
    }
}

fn on_cpu(recipe: &Recipe, inputs: &[Arc<Array>]) -> Result<Vec<Array>> {
    LEDGER.lock().unwrap().has_computed = true;
    let backends = tilemark::backend::backends();
    let cpu = backends.iter().find(|backend| backend.name() == "cpu").expect("it is built in");
    let cpu = cpu.open(&cpu.devices()[0], &OpenOptions::default())?;
    let mut given: Given = vec![None; recipe.tensors.len()];
    for (&slot, array) in recipe.inputs.iter().zip(inputs) {
        given[slot].insert(cpu.allocate(array.spec())?).write(&array.view())?;
    }
    let kernels: Vec<_> = recipe.steps().map(|step| cpu.kernels(step).remove(0)).collect();
    let (mut executable, tensors) = cpu.compile(recipe, &kernels, given)?;
    executable.time(1)?;
    let output = |&slot: &usize| {
        let mut array = Array::zeros(&recipe.tensors[slot].shape, recipe.tensors[slot].dtype)?;
        tensors[slot].read((&mut array).into()).map(|()| array)
    };
    recipe.outputs.iter().map(output).collect()
}

struct Job {
    recipe: Recipe,
    tensors: Vec<Arc<Memory>>,
    /// Of one execution.
    seconds: f64,
}

impl Executable for Job {
    fn time(&mut self, repeats: usize) -> Result<Timing> {
        let input = |&slot: &usize| match self.tensors[slot].0.lock().unwrap().clone() {
            Contents::Written(array) => Ok(array),
            _ => Err(Error::Unsupported("the model runs only on uploaded inputs".into())),
        };
        let inputs = self.recipe.inputs.iter().map(input).collect::<Result<_>>()?;
        let work = Arc::new((self.recipe.clone(), inputs));
        for (output, &slot) in self.recipe.outputs.iter().enumerate() {
            *self.tensors[slot].0.lock().unwrap() = Contents::Computed(work.clone(), output);
        }
        let seconds = self.seconds * repeats as f64;
        LEDGER.lock().unwrap().busy_seconds += seconds;
        let started = Instant::now();
        std::thread::sleep(Duration::from_secs_f64(seconds));
        let mut timing = Timing::wall(started.elapsed().as_secs_f64());
        timing.device_seconds = Some(seconds);
        Ok(timing)
    }

    fn trace(&mut self) -> Result<Vec<Span>> {
        Err(Error::Unsupported("the model keeps no trace".into()))
    }

    fn bytes(&self) -> u64 {
        self.recipe.bytes()
    }
}
