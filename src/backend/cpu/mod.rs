//! The CPU back end: SIMD chosen at run time, on all cores.
//!
//! But for matmul's micro-kernels, kernels are written once, for f32 and for any vector width, with a plainer
//! form for f64. They are marked `inline(always)` so that each is compiled with the instruction set of the `dispatch!`
//! that calls it.

mod borrowed;
mod disjoint;
mod elementwise;
mod executable;
#[cfg(target_arch = "x86_64")]
mod f16c;
mod host_array;
mod matmul;
mod normalize;
mod probe;
mod scan;
mod step;
mod stored;
mod vectors;

use std::sync::Arc;

use self::executable::Steps;
use self::host_array::HostArray;
use super::{
    Backend, Compiled, Context, Eligibility, Family, Feature, Given, Host, Kernel, OpenOptions,
    Storage,
};
use crate::hardware::Mma;
use crate::op::{Probe, ProbeKind, Product, Recipe, ScanStep, Step};
use crate::record::{Api, DeviceInfo, DeviceKind};
use crate::tensor::{Array, DType, SliceMut, Spec, View};
use crate::{Result, isa};

/// Streaming cannot pay for a smaller scan, which stays in the cache.
const LEAST_STREAMED: usize = 1 << 20;
const FLOPS_PER_THREAD: f64 = 5e10;

pub(super) struct Cpu;

/// The CPU, with the optional instructions that it may use.
struct Opened(Vec<Mma>);

fn listed_mmas() -> Vec<Mma> {
    let listed = |dtype| {
        let micro = matmul::MicroKernel::optional(dtype)?;
        let k = micro.instruction_k as usize;
        Some(Mma { side: k, k, dtype, kind: micro.kind, instruction: None })
    };
    DType::OPERANDS.into_iter().filter_map(listed).collect()
}

impl Backend for Cpu {
    fn name(&self) -> &'static str {
        Api::Cpu.name()
    }

    fn version(&self) -> &'static str {
        env!("CPU_VERSION")
    }

    fn devices(&self) -> Vec<DeviceInfo> {
        let (name, mmas) = (crate::platform::host::cpu_name(), listed_mmas());
        vec![DeviceInfo {
            driver: format!("{}, {} threads", isa::current(), rayon::current_num_threads()),
            features: Vec::from_iter(
                mmas.iter().map(|mma| format!("{} {}", mma.kind.units(), mma.dtype)),
            ),
            matrix_units: mmas.iter().map(Mma::shape).collect(),
            vector_dtypes: vec![DType::F64, DType::I8],
            ..DeviceInfo::new(self.name(), &name, DeviceKind::Cpu)
        }]
    }

    fn open(&self, _: &DeviceInfo, options: &OpenOptions) -> Result<Box<dyn Context>> {
        isa::check_cap()?;
        let is_unused = options.unused.contains(&Feature::MatrixUnits);
        Ok(Box::new(Opened(if is_unused { vec![] } else { listed_mmas() })))
    }

    fn loads_driver(&self) -> bool {
        false
    }
}

impl Context for Opened {
    /// A product's handle is its `matmul::LoopNest`, and any other's is whether it streams.
    fn kernels(&self, step: &Step) -> Vec<Kernel> {
        let simd = |name, streams: bool| Kernel::new(name, Family::Other("simd"), streams);
        match step.types().input {
            DType::F32
            | DType::F16
            | DType::BF16
            | DType::F64
            | DType::I8
            | DType::I32
            | DType::I64 => {}
            DType::TF32 | DType::FP8 if matches!(step, Step::Cast { .. }) => {}
            DType::TF32 | DType::FP8 => return vec![],
        }
        let has =
            |side, dtype| self.0.iter().any(|mma| (mma.side as u32, mma.dtype) == (side, dtype));
        match step {
            &Step::Probe {
                probe: Probe { kind: ProbeKind::Matrix { side, dtype, .. }, .. },
                ..
            } if !has(side, dtype) => vec![],
            Step::Product(product) => matmul::LoopNest::ranked(&product.shape, &self.0),
            Step::Scan(ScanStep { scan, .. }) if !scan.dtype.fits_f32() => {
                vec![simd("sequential", false)]
            }
            Step::Scan(ScanStep { scan, .. }) if scan::can_stream(scan) => {
                let mut streaming = simd("simd-streaming", true);
                if scan.shape.iter().product::<usize>() < LEAST_STREAMED {
                    streaming.eligibility = Eligibility::Fallback;
                }
                vec![simd("simd", false), streaming]
            }
            _ => vec![simd("simd", false)],
        }
    }

    fn allocate(&self, spec: &Spec) -> Result<Arc<dyn Storage>> {
        Ok(Arc::new(HostArray::new(Array::zeros(&spec.shape, spec.dtype)?)))
    }

    fn compile(&self, recipe: &Recipe, kernels: &[Kernel], given: Given) -> Result<Compiled> {
        let slots = given.into_iter().zip(&recipe.tensors);
        let tensors = slots.map(|(given, spec)| given.map_or_else(|| self.allocate(spec), Ok));
        let tensors = tensors.collect::<Result<Vec<_>>>()?;
        Ok((Box::new(Steps::new(recipe, kernels, &tensors)), tensors))
    }

    fn product_rate(&self, _: &Product, _: &Kernel) -> Result<f64> {
        Ok(FLOPS_PER_THREAD * rayon::current_num_threads() as f64)
    }

    fn host(&self) -> Option<&dyn Host> {
        Some(self)
    }
}

impl Host for Opened {
    fn adopt(&self, array: Arc<Array>) -> Arc<dyn Storage> {
        Arc::new(HostArray::new(array))
    }

    fn share(&self, tensor: &Arc<dyn Storage>) -> Result<Arc<Array>> {
        tensor.clone().downcast::<HostArray>().snapshot()
    }

    fn run(
        &self,
        recipe: &Recipe,
        kernels: &[Kernel],
        inputs: &[View],
        outputs: Vec<SliceMut>,
    ) -> Result<()> {
        borrowed::run(recipe, kernels, inputs, outputs)
    }
}
