//! Plans for real vendors' limits, checked with no device.

mod addresses;
mod banks;
mod cards;
mod compilers;
mod economy;
mod hazards;
mod opencl;
mod translations;

use tilemark::backend::SUBMISSION_SECONDS;
use tilemark::backend::gpu::kernel::{
    BufferId, Choice, Limits, Program, Shader, Variant, plan, scan,
};
use tilemark::op::{Matmul, Op, Probe, ProbeKind, ProductShape, Scan};
use tilemark::{DType, ScanOp, Spec};

use crate::cards::{apple, dx12, dx12_with_dxc, mi250, nvidia};

fn product(m: usize, n: usize, k: usize, dtype: DType) -> Op {
    Op::Matmul(Matmul::new(ProductShape::new(m, n, k, dtype)))
}

/// The optional types in which a device has a product.
fn optional_dtypes(limits: &Limits) -> impl Iterator<Item = DType> {
    DType::OPTIONAL.into_iter().filter(|&dtype| {
        limits.multiplies(dtype) || limits.matrix_units.iter().any(|unit| unit.dtype == dtype)
    })
}

fn probes(limits: &Limits) -> impl Iterator<Item = Op> {
    let rounds = Probe::ROUND_STEP;
    let shapes = limits.matrix_units.iter().map(|unit| unit.shape());
    let on_units = shapes.map(move |own| ProbeKind::Matrix {
        rounds,
        side: own.side,
        k: own.k,
        dtype: own.dtype,
    });
    let vector = [DType::F64, DType::I8].into_iter().filter(|&dtype| limits.multiplies(dtype));
    let kinds = on_units.chain(vector.map(move |dtype| ProbeKind::MultiplyAdd { rounds, dtype }));
    kinds.chain([ProbeKind::Read, ProbeKind::Copy]).map(|kind| Op::Probe(Probe { kind, rows: 3 }))
}

fn variants(op: &Op, limits: &Limits) -> Vec<Variant> {
    Variant::ranked(op.recipe().unwrap().steps().last().unwrap(), limits)
}

/// With `forced` for each step that can take it, and the default for any others.
fn planned(op: &Op, limits: &Limits, forced: Variant, rate: f64) -> Program {
    plan_with(op, limits, Some(forced), rate)
}

fn default_plan(op: &Op, limits: &Limits, rate: f64) -> Program {
    plan_with(op, limits, None, rate)
}

fn plan_with(op: &Op, limits: &Limits, forced: Option<Variant>, rate: f64) -> Program {
    let recipe = op.recipe().unwrap();
    let choice = |step| {
        let ranked = Variant::ranked(step, limits);
        Choice { variant: forced.filter(|own| ranked.contains(own)).unwrap_or(ranked[0]), rate }
    };
    plan(&recipe, limits, &recipe.steps().map(choice).collect::<Vec<_>>()).unwrap()
}

/// A reshape to `dtype`, from the next type.
fn cast(dtype: DType, limits: &Limits) -> Program {
    let from = DType::FLOATS.into_iter().cycle().skip_while(|&own| own != dtype).nth(1).unwrap();
    let recipe = tilemark::op::Recipe::cast(Spec::new(&[3, 7], from), Spec::new(&[21], dtype));
    plan(&recipe, limits, &[Choice { variant: Variant::Only, rate: 1e12 }]).unwrap()
}

fn is_product(shader: &Shader) -> bool {
    let kernels = ["tiled", "matrix", "pipelined", "ring", "direct"];
    shader.name().strip_prefix("matmul/").is_some_and(|name| kernels.contains(&name))
}

fn assert_within(program: &Program, limits: &Limits) {
    let sizes: Vec<Vec<u64>> = program
        .layouts
        .iter()
        .map(|layout| layout.pieces().map(|piece| layout.bytes(&piece)).collect())
        .collect();
    assert!(
        sizes.iter().flatten().chain(&program.scratch).all(|&bytes| bytes <= limits.buffer_bytes)
    );
    for dispatch in program.chains.iter().flatten() {
        assert!(dispatch.grid.iter().all(|side| (1..=limits.grid).contains(side)));
        assert!(dispatch.grid.iter().product::<u32>() >= dispatch.parameters[0]);
        let bindings = &program.shaders[dispatch.shader].interface().unwrap().bindings;
        for (binding, buffer) in bindings
            .iter()
            .zip(&dispatch.buffers)
            .filter_map(|(binding, buffer)| Some((binding, (*buffer)?)))
        {
            assert!(match buffer {
                BufferId::Piece { slot, piece } => piece < sizes[slot].len(),
                BufferId::Scratch(index) => index < program.scratch.len(),
            });
            assert!(
                !binding.writable
                    || dispatch.buffers.iter().filter(|&&other| other == Some(buffer)).count() == 1
            );
        }
    }
}

#[test]
fn a_product_of_32768_cubed_is_cut_to_each_vendors_limits_and_watchdog() {
    for (limits, rate) in [(nvidia(), 4e14), (nvidia(), 3e13), (apple(), 2e12), (dx12(), 3e11)] {
        for dtype in DType::FLOATS.into_iter().chain(optional_dtypes(&limits)) {
            let program = default_plan(&product(32_768, 32_768, 32_768, dtype), &limits, rate);
            assert_within(&program, &limits);
            program
                .shaders
                .iter()
                .for_each(|shader| translations::assert_translates(shader, &limits, &[]));
            let products = || {
                program.chains[0]
                    .iter()
                    .filter(|dispatch| is_product(&program.shaders[dispatch.shader]))
            };
            assert!(
                products().all(|dispatch| dispatch.seconds <= 1.3 * SUBMISSION_SECONDS),
                "{dtype} at {rate:e}"
            );
            let flops = products().map(|dispatch| dispatch.seconds).sum::<f64>() * rate;
            assert!(
                (flops / (2.0 * 32_768f64.powi(3)) - 1.0).abs() < 1e-9,
                "the dispatches cover the product once"
            );
        }
    }
}

#[test]
fn a_long_sum_alone_is_cut_for_time() {
    let program = default_plan(&product(128, 128, 30_000, DType::F32), &Limits::default(), 2e9);
    assert!(
        program.chains[0].len() > 8
            && program.chains[0]
                .iter()
                .all(|dispatch| dispatch.seconds <= 1.3 * SUBMISSION_SECONDS)
    );
}

#[test]
fn a_product_with_no_terms_is_one_dispatch() {
    assert_eq!(
        default_plan(&product(2000, 2000, 0, DType::F32), &nvidia(), 1e12).chains[0].len(),
        1
    );
}

#[test]
fn more_workgroups_than_a_grid_side_holds_are_folded() {
    let program = default_plan(
        &Op::Scan(Scan::rows(ScanOp::Sum, 100_000, 4096, DType::F32)),
        &nvidia(),
        1e12,
    );
    assert_within(&program, &nvidia());
    assert_eq!(program.chains[0][0].grid, [50_000, 2, 1]);
}

#[test]
fn defaults_follow_the_shape_and_the_device() {
    let default = |op: Op, limits: Limits| variants(&op, &limits)[0].name();
    let cases = [
        (product(4096, 4096, 4096, DType::F32), nvidia(), "tiled-128x128x16-8x8"),
        (product(4097, 4097, 4097, DType::F32), nvidia(), "tiled-128x128x16-8x8"),
        (product(4096, 4096, 4096, DType::F16), nvidia(), "matrix16-128x128x32-64x64-w32-double"),
        (product(4096, 4096, 4096, DType::BF16), nvidia(), "matrix16-128x128x32-64x64-w32-double"),
        (product(4096, 4096, 4096, DType::F32), apple(), "matrix8-64x64x16-32x32-w32"),
        (product(4096, 4096, 4096, DType::F16), dx12(), "tiled-128x128x16-8x8"),
        (product(32_768, 4, 32_768, DType::BF16), nvidia(), "skinny-4"),
        (product(4096, 8, 4096, DType::F16), nvidia(), "skinny-8"),
        (product(16, 8192, 8192, DType::F32), nvidia(), "skinny-16-split"),
        (product(64, 64, 65_536, DType::F32), dx12(), "tiled-64x64x16-8x4-split"),
        (Op::Scan(Scan::rows(ScanOp::Sum, 1 << 20, 8, DType::F32)), dx12(), "rows"),
        (Op::Scan(Scan::rows(ScanOp::Sum, 4096, 32_768, DType::F32)), nvidia(), "carry-subgroup"),
        (Op::Scan(Scan::rows(ScanOp::Sum, 2, 1 << 20, DType::F32)), dx12(), "reduce-then-scan"),
    ];
    let (found, expected): (Vec<_>, Vec<_>) =
        cases.into_iter().map(|(op, limits, name)| (default(op, limits), name)).unzip();
    assert_eq!(found, expected);
}

#[test]
fn two_long_rows_fill_a_gpu() {
    let program =
        default_plan(&Op::Scan(Scan::rows(ScanOp::Sum, 2, 1 << 22, DType::F32)), &nvidia(), 1e12);
    assert_eq!(
        program.chains[0].iter().map(|dispatch| dispatch.grid[0]).collect::<Vec<_>>(),
        [1024, 1024]
    );
}

#[test]
fn the_fitted_layout_gives_every_published_entry() {
    let limits = Limits { threads: 512, ..Limits::default() };
    let mut entries = 0;
    for line in include_str!("../data/scan-threads.csv").lines().skip(1) {
        let fields: Vec<usize> =
            line.split(',').take(3).map(|field| field.parse().unwrap()).collect();
        let scan = Scan::rows(ScanOp::Sum, fields[0], fields[1], DType::F32);
        let threads = |name: &str| {
            let variant = scan::Variant::ranked(&scan, &limits)
                .into_iter()
                .find(|variant| variant.to_string() == name)
                .unwrap();
            (variant.threads(&scan, &limits).all, variant.threads(&scan, &limits).along)
        };
        assert_eq!(
            (threads("fitted"), threads("fixed")),
            ((512, 1 << fields[2]), (512, 16)),
            "{line}"
        );
        entries += 1;
    }
    assert_eq!(entries, 148);
}
