//! Shaders as HLSL through Microsoft's two compilers, and as MSL through clang, each with the options
//! that wgpu passes.
//!
//! The `every_variant` tests take every variant in every type. The `defaults` tests are the part of
//! that which is quick enough for each commit.

use std::collections::HashSet;
use std::process::Command;

use naga::back::{hlsl, msl};
use naga::proc::{BoundsCheckPolicies, BoundsCheckPolicy};
use naga::valid::ModuleInfo;
use naga::{AddressSpace, Module, ShaderStage, StorageAccess};
use rayon::prelude::*;
use tilemark::backend::gpu::kernel::{Limits, Shader};
use tilemark::op::{Add, Matmul, NewtonSchulz, Op, ProductShape, Scan};
use tilemark::{DType, ScanOp};

use crate::translations::validated;
use crate::{
    apple, default_plan, dx12, dx12_with_dxc, hazards, optional_dtypes, planned, probes, product,
    variants,
};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const RECEIPT: &str = include_str!("../../shaders/receipt.wgsl");

#[derive(Clone, Copy, Debug)]
enum Compiler {
    Fxc,
    Dxc,
    Metal,
}

impl Compiler {
    fn limits(self) -> Limits {
        match self {
            Self::Fxc => dx12(),
            Self::Dxc => dx12_with_dxc(),
            Self::Metal => apple(),
        }
    }

    /// The compiler's complaint, if it has one.
    fn refusal(self, wgsl: &str) -> Option<String> {
        let (module, info) = validated(wgsl);
        assert_eq!(hazards::of(&module, &info), [""; 0]);
        // As wgpu does, this leaves out what the entry point does not use.
        let entry = Some((ShaderStage::Compute, "main"));
        let (module, info) = naga::back::pipeline_constants::process_overrides(
            &module,
            &info,
            entry,
            &Default::default(),
        )
        .unwrap();
        let under_wine = |name, model: hlsl::ShaderModel| {
            let mut command = Command::new(format!("{ROOT}/scripts/with-wine"));
            command.args(["compile", name, &format!("cs_{}", model.to_str())]);
            (command, to_hlsl(&module, &info, model))
        };
        let (mut command, text) = match self {
            Self::Fxc => under_wine("fxc", hlsl::ShaderModel::V5_1),
            Self::Dxc => under_wine("dxc", hlsl::ShaderModel::V6_6),
            Self::Metal => {
                let mut command = Command::new("clang-19");
                command.args([
                    "-x",
                    "clcpp",
                    "-cl-std=clc++2021",
                    "-target",
                    "spir64",
                    "-cl-no-stdinc",
                ]);
                command.args([
                    "-cl-single-precision-constant",
                    "-fdeclspec",
                    "-fsyntax-only",
                    "-Werror",
                ]);
                command.arg(format!("-I{ROOT}/tests/plans/metal"));
                (command, to_msl(&module, &info))
            }
        };
        let (source, log) =
            (tempfile::NamedTempFile::new().unwrap(), tempfile::NamedTempFile::new().unwrap());
        std::fs::write(&source, text).unwrap();
        // Wine's server would hold a pipe open for seconds after the compiler has ended.
        command.arg(source.path()).stderr(log.reopen().unwrap());
        let status = command.status().expect("install clang-19");
        let complaint = String::from_utf8_lossy(&std::fs::read(log).unwrap()).into_owned();
        (!status.success()).then(|| format!("{status}: {complaint:.1500}"))
    }

    fn assert_accepts(self, shaders: HashSet<Shader>) {
        assert_eq!(self.refusal(RECEIPT), None);
        let refusal =
            |shader: &Shader| Some(format!("{shader:?}: {}", self.refusal(&shader.source())?));
        let refusals: Vec<_> = shaders.par_iter().filter_map(refusal).collect();
        println!(
            "{self:?} accepts {} of {} shaders",
            shaders.len() - refusals.len(),
            shaders.len()
        );
        assert!(refusals.is_empty() && shaders.len() > 15, "{}", refusals.join("\n\n"));
    }
}

/// Each buffer, with whether it is written, in the order of the module.
fn buffers(module: &Module) -> impl Iterator<Item = (naga::ResourceBinding, bool)> {
    module.global_variables.iter().filter_map(|(_, variable)| {
        let is_written = matches!(variable.space, AddressSpace::Storage { access } if access.contains(StorageAccess::STORE));
        Some((variable.binding?, is_written))
    })
}

fn to_hlsl(module: &Module, info: &ModuleInfo, shader_model: hlsl::ShaderModel) -> String {
    let target = |register| hlsl::BindTarget { register, ..Default::default() };
    let options = hlsl::Options {
        shader_model,
        binding_map: buffers(module)
            .map(|(binding, _)| (binding, target(binding.binding)))
            .collect(),
        fake_missing_bindings: false,
        zero_initialize_workgroup_memory: false,
        restrict_indexing: false,
        force_loop_bounding: false,
        ..Default::default()
    };
    let mut text = String::new();
    let written =
        hlsl::Writer::new(&mut text, &options, &Default::default()).write(module, info, None);
    assert_eq!(written.unwrap().entry_point_names[0].as_deref().unwrap(), "main");
    text
}

fn to_msl(module: &Module, info: &ModuleInfo) -> String {
    let target = |(binding, mutable): (naga::ResourceBinding, bool)| {
        let buffer = Some(binding.binding as u8);
        (binding, msl::BindTarget { buffer, mutable, ..Default::default() })
    };
    let resources = msl::EntryPointResources {
        resources: buffers(module).map(target).collect(),
        sizes_buffer: Some(8),
        ..Default::default()
    };
    let unchecked = BoundsCheckPolicy::Unchecked;
    let options = msl::Options {
        lang_version: (3, 2),
        per_entry_point_map: [("main".into(), resources)].into(),
        fake_missing_bindings: false,
        bounds_check_policies: BoundsCheckPolicies {
            index: unchecked,
            buffer: unchecked,
            ..Default::default()
        },
        zero_initialize_workgroup_memory: false,
        force_loop_bounding: false,
        emit_int_div_checks: false,
        ..Default::default()
    };
    let (text, written) = msl::write_string(module, info, &options, &Default::default()).unwrap();
    assert!(written.entry_point_names[0].is_ok());
    text
}

/// The shaders that have no variants.
fn auxiliary(limits: &Limits, dtypes: &[DType]) -> HashSet<Shader> {
    let others = dtypes.iter().flat_map(|&dtype| {
        let mut normalisation = NewtonSchulz::new(64, 128, dtype);
        normalisation.options.steps = 0;
        [Op::Add(Add::new(&[9000], 3, dtype)), Op::NewtonSchulz(normalisation)]
    });
    let planned =
        probes(limits).chain(others).flat_map(|op| default_plan(&op, limits, 1e12).shaders);
    planned.chain(dtypes.iter().flat_map(|&dtype| crate::cast(dtype, limits).shaders)).collect()
}

/// Each kernel that is the default for some shape, and the single-pass scan, which `bench` tries
/// unasked. Products are in f32, where the most types coincide in HLSL, and the first is in the half
/// types too.
fn defaults(limits: &Limits) -> HashSet<Shader> {
    let sides = [4096, 4, 8, 16, 32, 64, 256, 1024, 1536, 65_536];
    let products = sides.iter().flat_map(|&m| sides.map(|n| product(m, n, 4096, DType::F32)));
    let mut kernels = HashSet::new();
    let mut ops: Vec<_> = products
        .filter(|op| kernels.insert(variants(op, limits)[0].name().replace("-split", "")))
        .collect();
    ops.extend([DType::F16, DType::BF16].map(|dtype| product(4096, 4096, 4096, dtype)));
    ops.push(product(64, 64, 65_536, DType::F32));
    let large_and_thin = |dtype| [4096, 4].map(|m| product(m, 4096, 4096, dtype));
    ops.extend(optional_dtypes(limits).flat_map(large_and_thin));
    let scans = [
        ([9000, 64], 1),
        ([9000, 9000], 1),
        ([2, 1 << 20], 1),
        ([9000, 9000], 0),
        ([9000, 2], 1),
        ([9000, 9000], 1),
    ];
    for (turn, (&op, (shape, dim))) in ScanOp::ALL.iter().zip(scans).enumerate() {
        ops.push(Op::Scan(
            Scan::new(op, &shape, dim, DType::FLOATS[turn % 3]).with_reverse(turn % 2 == 1),
        ));
    }
    let mut shaders = auxiliary(limits, &[DType::BF16]);
    shaders.extend(ops.iter().flat_map(|op| default_plan(op, limits, 1e12).shaders));
    let long = Op::Scan(Scan::rows(ScanOp::Sum, 2, 1 << 20, DType::F32));
    let single_pass =
        variants(&long, limits).into_iter().find(|variant| variant.name() == "single-pass");
    shaders.extend(planned(&long, limits, single_pass.unwrap(), 1e12).shaders);
    shaders
}

/// Transposes take turns among the types of a product, and types among the operators of a scan.
fn every_variant(limits: &Limits) -> HashSet<Shader> {
    let mut ops = Vec::new();
    for (turn, dtype) in DType::FLOATS.into_iter().chain([DType::F32]).enumerate() {
        let shape = ProductShape::new(64, 32 << (2 * (turn / 2)), 4096, dtype);
        let shape = shape.with_transpose_a(turn % 2 == 1).with_transpose_b(turn >= 2);
        ops.push(Op::Matmul(Matmul::new(shape)));
    }
    ops.extend(optional_dtypes(limits).map(|dtype| product(64, 128, 4096, dtype)));
    for (turn, &op) in ScanOp::ALL.iter().enumerate() {
        ops.extend([0, 1].map(|dim| {
            Op::Scan(
                Scan::new(op, &[9000, 9000], dim, DType::FLOATS[(turn + dim) % 3])
                    .with_reverse((turn + dim) % 2 == 0),
            )
        }));
    }
    let mut shaders = auxiliary(limits, &DType::FLOATS);
    for op in &ops {
        let programs =
            variants(op, limits).into_iter().map(|variant| planned(op, limits, variant, 1e12));
        shaders.extend(programs.flat_map(|program| program.shaders));
    }
    shaders
}

macro_rules! compiler_tests {
    ($($name:ident: $compiler:ident, $shaders:ident, $needs:literal;)+) => {$(
        #[test]
        #[ignore = $needs]
        fn $name() {
            Compiler::$compiler.assert_accepts($shaders(&Compiler::$compiler.limits()));
        }
    )+};
}

compiler_tests! {
    fxc_accepts_the_defaults: Fxc, defaults, "needs scripts/with-wine";
    dxc_accepts_the_defaults: Dxc, defaults, "needs scripts/with-wine";
    clang_accepts_the_defaults_as_msl: Metal, defaults, "needs clang-19";
    fxc_accepts_every_variant: Fxc, every_variant, "needs scripts/with-wine";
    dxc_accepts_every_variant: Dxc, every_variant, "needs scripts/with-wine";
    clang_accepts_every_variant_as_msl: Metal, every_variant, "needs clang-19";
}

#[test]
#[ignore = "needs scripts/with-wine and clang-19"]
fn each_compiler_refuses_something_that_naga_writes() {
    let shader = |body: &str| {
        format!(
            "@group(0) @binding(0) var<storage, read_write> out: array<f32>;
             var<workgroup> list: array<f32, 64>;
             alias First = array<f32, 2>;
             alias Second = array<f32, 2>;
             @compute @workgroup_size(64)
             fn main(@builtin(local_invocation_index) thread: u32) {{ {body} }}"
        )
    };
    let race = "if out[thread] > 0.0 { return; }
        list[thread] = out[0]; workgroupBarrier(); out[thread] = list[63u - thread];";
    let constructors = "out[0] = First(out[1], 1.0)[thread] + Second(out[2], 1.0)[thread];";
    for (compiler, body, cause) in [
        (Compiler::Dxc, constructors, "redefinition"),
        (Compiler::Fxc, race, "thread sync"),
        // The mock header declares only what the shaders use.
        (Compiler::Metal, "out[0] = sin(out[1]);", "no member named 'sin'"),
    ] {
        let refusal = compiler.refusal(&shader(body));
        assert!(
            refusal.as_ref().is_some_and(|text| text.contains(cause)),
            "{compiler:?}: {refusal:?}"
        );
    }
}
