//! What only the OpenCL runtime does.

use tilemark::measure::Case;
use tilemark::op::{Matmul, NewtonSchulz, Op, Probe, ProbeKind, ProductShape, Scan};
use tilemark::verify::inputs;
use tilemark::{DType, Device, ScanOp};

use crate::support::{Target, tests};

tests! {
    OpenCl: chains_get_queues_of_their_own,
    OpenCl: one_small_case_of_each_shader,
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
    let mut iteration = NewtonSchulz::new(9, 20, DType::F32);
    iteration.options.steps = 1;
    verify(device, Op::NewtonSchulz(iteration), "naive");
    for (op, shape, dim, kernel) in [
        (ScanOp::Max, [3, 37], 1, "rows"),
        (ScanOp::Sum, [1, 4099], 1, "reduce-then-scan"),
        (ScanOp::Sum, [1, 8195], 1, "single-pass"),
        (ScanOp::Linear, [1, 4099], 1, "reduce-then-scan"),
        (ScanOp::LogSumExp, [70, 5], 0, "carry"),
    ] {
        verify(
            device,
            Op::Scan(Scan::new(op, &shape, dim, DType::F32).with_reverse(op != ScanOp::Sum)),
            kernel,
        );
    }
    verify(device, Op::Add(tilemark::op::Add::new(&[3, 37], 3, DType::F16)), "default");
    verify(device, Op::Probe(Probe { kind: ProbeKind::Read, rows: 2 }), "default");
}
