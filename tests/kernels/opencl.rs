//! What only the OpenCL runtime does.

use tilemark::gpu::runtime::cdna_limits;
use tilemark::measure::Case;
use tilemark::op::{Matmul, NewtonSchulz, Op, Probe, ProbeKind, ProductShape, Scan};
use tilemark::verify::inputs;
use tilemark::{DType, Device, Error, ScanOp};

use crate::matmul::{assert_matches, assert_triangles};
use crate::support::{Target, tests};

tests! {
    SoftwareOpenCl: mfma_products_match_f64_with_the_builtin_emulated,
    SoftwareOpenCl: wavefront_scans_match_f64_with_the_builtin_emulated,
    SoftwareOpenCl: a_compiler_without_mfma_falls_back_to_the_vector_kernel,
    OpenCl: chains_get_queues_of_their_own,
    OpenCl: one_small_case_of_each_shader,
}

fn as_cdna(target: &Target, preamble: &'static str) -> Device {
    target.with_options(|options| {
        options.limits = Some(cdna_limits(target.device().limits().unwrap().clone()));
        options.opencl_preamble = preamble;
    })
}

fn emulated(target: &Target) -> Device {
    as_cdna(target, include_str!("../data/emulated-wave.cl"))
}

fn mfma_products_match_f64_with_the_builtin_emulated(target: &Target) {
    let device = emulated(target);
    for (kernel, dtype, transpose_a, transpose_b) in [
        ("matrix16-128x128x32-64x64-w64", DType::F16, false, true),
        ("matrix16-64x64x32-32x32-w64", DType::BF16, false, false),
        ("matrix16-64x32x16-32x16-w64-builtins", DType::F16, true, false),
    ] {
        let shape = ProductShape::new(133, 131, 75, dtype)
            .with_transpose_a(transpose_a)
            .with_transpose_b(transpose_b);
        assert_matches(&device, &Matmul::new(shape).with_beta(2.0).with_bias(true), kernel);
    }
    assert_triangles(&device, "matrix16-64x32x16-32x16-w64", DType::F16);
    let kind = ProbeKind::Matrix { rounds: 8, side: 16, dtype: DType::F16 };
    assert_eq!(Case::new(Op::Probe(Probe { kind, rows: 2 })).verify(&device, 1).unwrap(), 0.0);
}

fn wavefront_scans_match_f64_with_the_builtin_emulated(target: &Target) {
    let device = emulated(target);
    for (op, cols, kernel) in
        [(ScanOp::Max, 9001, "carry-subgroup"), (ScanOp::Sum, 50, "rows-subgroup")]
    {
        let case = Case::new(Op::Scan(Scan::rows(op, 5, cols, DType::F32)));
        case.with_kernel(kernel).verify(&device, 1).unwrap();
    }
}

fn a_compiler_without_mfma_falls_back_to_the_vector_kernel(target: &Target) {
    let device = as_cdna(target, "");
    let case = Case::new(Op::Matmul(Matmul::new(ProductShape::new(256, 256, 64, DType::F16))));
    let forced = case.clone().with_kernel("default").verify(&device, 1);
    assert!(
        matches!(&forced, Err(Error::Unsupported(cause)) if cause.contains("MFMA")),
        "{forced:?}"
    );
    let prepared = case.prepare(&device, &inputs(&case.op, 1).unwrap()).unwrap();
    assert!(prepared.kernel().starts_with("tiled") && device.take_notes()[0].contains("MFMA"));
    case.verify(&device, 1).unwrap();
}

fn chains_get_queues_of_their_own(target: &Target) {
    let iteration = NewtonSchulz::new(9, 20, DType::F32).with_count(3).with_chains(3);
    let case = Case::new(Op::NewtonSchulz(iteration)).with_kernel("naive");
    let mut prepared = case.prepare(target.device(), &inputs(&case.op, 1).unwrap()).unwrap();
    let spans = prepared.trace().unwrap();
    let on = |queue| spans.iter().filter(|span| span.queue == queue).count();
    assert!(on(0) > 10 && on(0) == on(1) && on(1) == on(2), "{spans:?}");
    case.verify(target.device(), 1).unwrap();
}

/// Small enough for Oclgrind, which interprets them and checks every access.
fn one_small_case_of_each_shader(target: &Target) {
    let verify = |device: &Device, op: Op, kernel: &str| {
        Case::new(op)
            .with_kernel(kernel)
            .verify(device, 1)
            .unwrap_or_else(|error| panic!("{kernel}: {error}"));
    };
    let product = |[m, n, k]: [usize; 3], transpose_a, dtype| {
        let shape = ProductShape::new(m, n, k, dtype).with_transpose_a(transpose_a);
        Op::Matmul(Matmul::new(shape).with_beta(1.0).with_bias(true))
    };
    let device = target.device();
    verify(device, product([35, 33, 19], false, DType::F32), "tiled-32x32x16-4x4");
    verify(device, product([9, 7, 515], true, DType::F16), "tiled-32x32x16-4x4-split");
    verify(device, product([19, 3, 70], false, DType::BF16), "skinny-4");
    verify(
        &emulated(target),
        product([9, 7, 13], false, DType::BF16),
        "matrix16-64x32x16-32x16-w64",
    );
    let mut iteration = NewtonSchulz::new(9, 20, DType::F32);
    iteration.options.steps = 1;
    verify(device, Op::NewtonSchulz(iteration), "naive");
    for (op, shape, dim, kernel) in [
        (ScanOp::Max, [3, 37], 1, "rows"),
        (ScanOp::Sum, [1, 4099], 1, "reduce-then-scan"),
        (ScanOp::Sum, [1, 8195], 1, "single-pass"),
        (ScanOp::LogSumExp, [70, 5], 0, "carry"),
    ] {
        verify(device, Op::Scan(Scan::new(op, &shape, dim, DType::F32)), kernel);
    }
    verify(device, Op::Add(tilemark::op::Add::new(&[3, 37], 3, DType::F16)), "default");
    verify(device, Op::Probe(Probe { kind: ProbeKind::Read, rows: 2 }), "default");
}
