//! The rows for x86's vectors of floats.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::broadcast::{
    Vector, multiply_rows, peak, up_to_four_vectors, up_to_two_vectors, vector,
};
use super::portable;
use super::row::{MicroCall, MicroKernel, pair_of};
use crate::backend::cpu::matmul::packing::Packing;
use crate::isa::Isa;

pub(super) const AVX2: MicroKernel = MicroKernel {
    isa: Isa::Avx2,
    nr: 16,
    kc: 512,
    deepest_kc: 512,
    least_nc: 256,
    multiply: avx2,
    peak: avx2_peak,
    ..portable::F32
};

/// It needs only AVX-512F, which every chip with AVX-512 has.
pub(super) const AVX512: MicroKernel = MicroKernel {
    isa: Isa::Avx512,
    nr: 64,
    deepest_kc: 1024,
    multiply: avx512,
    peak: avx512_peak,
    ..portable::F32
};

/// With one vector in a row, it takes eight rows to hide the latency of two multiply-add units.
pub(super) const AVX512_NARROW: MicroKernel =
    MicroKernel { mr: 8, nr: 16, multiply: avx512_narrow, ..AVX512 };

pub(super) const AVX512_BF16: MicroKernel = MicroKernel {
    isa: Isa::Avx512Bf16,
    packing: Packing::Bf16Pairs,
    instruction_k: 2,
    multiply: avx512_bf16,
    peak: avx512_bf16_peak,
    ..AVX512
};

/// This instruction takes six cycles on AMD's cores, so twelve rows.
pub(super) const AVX512_BF16_NARROW: MicroKernel =
    MicroKernel { mr: 12, nr: 16, multiply: avx512_bf16_narrow, ..AVX512_BF16 };

pub(super) const AVX2_F64: MicroKernel =
    MicroKernel { isa: Isa::Avx2, nr: 8, multiply: avx2_f64, peak: avx2_f64_peak, ..portable::F64 };

pub(super) const AVX512_F64: MicroKernel = MicroKernel {
    isa: Isa::Avx512,
    nr: 32,
    deepest_kc: 1024,
    multiply: avx512_f64,
    peak: avx512_f64_peak,
    ..portable::F64
};

vector!(F32x8(__m256) of f32, _mm256_set1_ps, _mm256_add_ps, |sum, a, b| _mm256_fmadd_ps(a, b, sum));
vector!(F32x16(__m512) of f32, _mm512_set1_ps, _mm512_add_ps, |sum, a, b| _mm512_fmadd_ps(a, b, sum));
vector!(F64x4(__m256d) of f64, _mm256_set1_pd, _mm256_add_pd, |sum, a, b| _mm256_fmadd_pd(a, b, sum));
vector!(F64x8(__m512d) of f64, _mm512_set1_pd, _mm512_add_pd, |sum, a, b| _mm512_fmadd_pd(a, b, sum));
// Sums in f32, or operands in pairs of bf16.
vector!(Pairs(__m512) of f32, _mm512_set1_ps, _mm512_add_ps, |sum, a, b| {
    _mm512_dpbf16_ps(sum, transmute::<__m512, __m512bh>(a), transmute::<__m512, __m512bh>(b))
});

/// Defines a row's two functions, compiled with its features.
macro_rules! functions {
    ($features:literal, $multiply:ident = $kernel:expr, $peak:ident = $load:expr, $operands:expr) => {
        #[target_feature(enable = $features)]
        unsafe fn $multiply(call: &MicroCall) {
            // SAFETY: the caller's promise, and the features above.
            unsafe { $kernel(call) }
        }

        #[target_feature(enable = $features)]
        fn $peak(rounds: u32, values: &mut [f32]) {
            let operands = $operands;
            // SAFETY: the features above.
            unsafe { $load(operands, rounds, values) }
        }
    };
}
pub(super) use functions;

functions!("avx2,fma", avx2 = up_to_two_vectors::<F32x8>, avx2_peak = peak::<F32x8, 12>, [1.0; 2]);
functions!(
    "avx2,fma",
    avx2_f64 = up_to_two_vectors::<F64x4>,
    avx2_f64_peak = peak::<F64x4, 12>,
    [1.0; 2]
);
functions!(
    "avx512f",
    avx512 = up_to_four_vectors::<F32x16>,
    avx512_peak = peak::<F32x16, 24>,
    [1.0; 2]
);
functions!(
    "avx512f",
    avx512_f64 = up_to_four_vectors::<F64x8>,
    avx512_f64_peak = peak::<F64x8, 24>,
    [1.0; 2]
);
functions!(
    "avx512f,avx512bf16",
    avx512_bf16 = up_to_four_vectors::<Pairs>,
    avx512_bf16_peak = peak::<Pairs, 24>,
    [pair_of(1.0), pair_of(0.5)]
);

#[target_feature(enable = "avx512f")]
unsafe fn avx512_narrow(call: &MicroCall) {
    // SAFETY: the caller's promise, and the features above.
    unsafe { multiply_rows::<F32x16, 1, 1, { AVX512_NARROW.mr }>(call) }
}

#[target_feature(enable = "avx512f,avx512bf16")]
unsafe fn avx512_bf16_narrow(call: &MicroCall) {
    // SAFETY: the caller's promise, and the features above.
    unsafe { multiply_rows::<Pairs, 1, 1, { AVX512_BF16_NARROW.mr }>(call) }
}
