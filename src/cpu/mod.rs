//! The CPU back end: SIMD chosen at run time, on all cores.
//!
//! Kernels are written once, for f32 and for any vector width. They are marked `inline(always)` so
//! that each is compiled with the instruction set of the `dispatch!` that calls it.

mod disjoint;
mod elementwise;
mod matmul;
mod normalize;
mod probe;
mod scan;

use fearless_simd::Level;
use fearless_simd::prelude::*;

use crate::Result;
use crate::op::{Product, Slot, Step};
use crate::tensor::Array;

const STREAMING: &str = "simd-streaming";
/// Streaming cannot pay for a smaller scan, which stays in the cache.
const LEAST_STREAMED: usize = 1 << 20;

/// The kernels that can run `step`, the default first.
pub fn kernels(step: &Step) -> Vec<&'static str> {
    match step {
        Step::Product(Product { shape, .. }) => {
            matmul::Kernel::ranked(shape).map(matmul::Kernel::name).to_vec()
        }
        Step::Scan { scan, .. } if scan::streaming::suits(scan) => vec!["simd", STREAMING],
        _ => vec!["simd"],
    }
}

/// The kernels that are worth timing on `step`.
pub fn candidates(step: &Step) -> Vec<&'static str> {
    let mut kernels = kernels(step);
    let is_in_doubt = match step {
        Step::Product(Product { shape, .. }) => shape.m.min(shape.n) <= 64,
        Step::Scan { scan, .. } => scan.shape.iter().product::<usize>() >= LEAST_STREAMED,
        _ => false,
    };
    if !is_in_doubt {
        kernels.truncate(1);
    }
    kernels
}

/// Runs a step. `read` gives the tensors that it reads, and `outputs` are those that it writes.
pub fn run<'a>(
    step: &Step,
    kernel: &str,
    read: impl Fn(Slot) -> &'a Array,
    outputs: &mut [&mut Array],
) -> Result<()> {
    let level = Level::new();
    match (step, outputs) {
        (Step::Product(product), [out]) => {
            return matmul::run(level, kernel.parse()?, product, read, out);
        }
        (Step::Normalize(step), [out, norms]) => {
            normalize::run(level, step.epsilon, read(step.input), out, norms)
        }
        (Step::Elementwise(step), [out]) => {
            let terms: Vec<_> =
                step.terms.iter().map(|&(slot, weight)| (read(slot), weight)).collect();
            elementwise::run(level, &terms, step.relu, out);
        }
        (Step::Scan { scan, input, .. }, [out, indices @ ..]) => {
            scan::run(
                level,
                kernel == STREAMING,
                scan,
                read(*input),
                out,
                indices.first_mut().map(|indices| &mut **indices),
            );
        }
        (Step::Probe { probe, input, .. }, [out]) => {
            return probe::run(level, probe, read(*input), out);
        }
        _ => unreachable!("the outputs are those of `Step::writes`"),
    }
    Ok(())
}

/// The instruction set that the kernels use on this machine.
pub fn instruction_set() -> &'static str {
    match Level::new() {
        #[cfg(target_arch = "x86_64")]
        level if level.as_avx512().is_some() => "AVX-512",
        #[cfg(target_arch = "x86_64")]
        level if level.as_avx2().is_some() => "AVX2",
        _ if cfg!(target_arch = "x86_64") => "SSE",
        _ if cfg!(target_arch = "aarch64") => "NEON",
        _ => "scalar",
    }
}

/// Whether the instruction set has 32 vector registers, not 16. Being constant, it spares
/// compiling the other form of a kernel.
const fn has_32_registers<S: Simd>() -> bool {
    cfg!(target_arch = "aarch64") || S::f32s::LEN == 16
}

/// Asks for the cache line at `address`, which need not be valid.
#[inline(always)]
fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
