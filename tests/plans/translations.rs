//! Every shader is valid WGSL within a device's limits, and translates for each back end that could
//! have such a device.

use std::collections::HashSet;

use naga::back::{glsl, hlsl, msl, spv};
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use rayon::prelude::*;
use tilemark::backend::gpu::kernel::{Limits, Shader};
use tilemark::op::{Add, Matmul, NewtonSchulz, Op, ProductShape, Scan};
use tilemark::{DType, ScanOp};

use crate::cards::{h100, mi300, mi355};
use crate::{
    apple, assert_within, dx12, hazards, mi250, nvidia, optional_dtypes, planned, probes, product,
    variants,
};

#[derive(Clone, Copy, Debug)]
pub enum Language {
    SpirV,
    Msl,
    Hlsl,
    Glsl,
    OpenClC,
}

pub fn validated(source: &str) -> (naga::Module, ModuleInfo) {
    let module = naga::front::wgsl::parse_str(source)
        .unwrap_or_else(|error| panic!("{}", error.emit_to_string(source)));
    let info = Validator::new(ValidationFlags::all(), Capabilities::all())
        .validate(&module)
        .unwrap_or_else(|error| panic!("{}", error.emit_to_string(source)));
    (module, info)
}

pub fn assert_translates(shader: &Shader, limits: &Limits, languages: &[Language]) {
    let source = shader.source();
    let (module, info) = validated(&source);
    // The hazards are FXC's and Apple's, which never see a kernel for OpenCL's own instructions.
    if shader.mma.is_none_or(|unit| unit.instruction.is_none()) {
        assert_eq!(hazards::of(&module, &info), [""; 0], "{shader:?}");
    }
    for language in languages {
        let is_translated = match language {
            Language::SpirV => {
                let options = spv::Options { lang_version: (1, 3), ..Default::default() };
                !spv::write_vec(&module, &info, &options, None).unwrap().is_empty()
            }
            Language::Msl => {
                let options = msl::Options { lang_version: (3, 0), ..Default::default() };
                msl::write_string(&module, &info, &options, &Default::default())
                    .unwrap()
                    .1
                    .entry_point_names[0]
                    .is_ok()
            }
            Language::Hlsl => {
                let (options, pipeline) = Default::default();
                let translated = hlsl::Writer::new(String::new(), &options, &pipeline)
                    .write(&module, &info, None);
                translated.unwrap().entry_point_names[0].is_ok()
            }
            Language::Glsl => {
                let (options, policies) = Default::default();
                let stage = glsl::PipelineOptions {
                    shader_stage: naga::ShaderStage::Compute,
                    entry_point: "main".into(),
                    multiview: None,
                };
                glsl::Writer::new(String::new(), &module, &info, &options, &stage, policies)
                    .unwrap()
                    .write()
                    .is_ok()
            }
            Language::OpenClC => shader.opencl_source(limits.architecture).is_ok(),
        };
        assert!(is_translated, "{language:?}: {shader:?}");
    }
    let shared = module
        .global_variables
        .iter()
        .filter(|(_, variable)| variable.space == naga::AddressSpace::WorkGroup);
    let bytes: u32 =
        shared.map(|(_, variable)| module.types[variable.ty].inner.size(module.to_ctx())).sum();
    // NVIDIA's OpenCL adds four bytes of its own.
    let added = 4 * usize::from(limits.architecture.is_some_and(|own| own.vendor == 0x10de));
    let extended = shader.mma.and_then(|unit| unit.extended_bytes());
    let room = extended.unwrap_or(limits.workgroup_bytes - added);
    assert!(bytes as usize <= room, "{shader:?} takes {bytes} bytes");
    assert!(shader.threads() <= limits.threads && shader.interface().unwrap().bindings.len() <= 8);
}

/// Types take turns, because the code that depends on them is shared.
fn ops(turn: usize, limits: &Limits) -> Vec<Op> {
    let dtype = |index: usize| DType::FLOATS[(turn + index) % 3];
    let layer = Matmul::new(ProductShape::new(64, 64, 4096, dtype(0)));
    let mut ops = vec![
        Op::NewtonSchulz(NewtonSchulz::new(64, 128, DType::F16)),
        Op::Matmul(layer.with_relu(true).with_unfused(true)),
        product(64, 64, 4096, dtype(1)),
        Op::Add(Add::new(&[9000], 3, dtype(2))),
    ];
    for (index, &op) in ScanOp::ALL.iter().enumerate() {
        ops.extend([0, 1].map(|dim| {
            Op::Scan(
                Scan::new(op, &[9000, 9000], dim, dtype(index)).with_reverse((turn + dim) % 2 == 1),
            )
        }));
    }
    ops.extend(probes(limits));
    ops.extend(optional_dtypes(limits).map(|dtype| product(64, 64, 4096, dtype)));
    ops
}

#[test]
fn every_variant_translates_within_each_vendors_limits() {
    let targets: [(Limits, &[Language]); 8] = [
        (Limits::default(), &[Language::Glsl]),
        (nvidia(), &[Language::SpirV]),
        (apple(), &[Language::Msl]),
        (mi250(), &[Language::OpenClC]),
        (dx12(), &[Language::Hlsl]),
        (h100(), &[Language::OpenClC]),
        (mi300(), &[Language::OpenClC]),
        (mi355(), &[Language::OpenClC]),
    ];
    for (turn, (limits, languages)) in targets.into_iter().enumerate() {
        let mut shaders: HashSet<_> =
            HashSet::from_iter(crate::cast(DType::FLOATS[turn % 3], &limits).shaders);
        for op in ops(turn, &limits) {
            for variant in variants(&op, &limits) {
                let program = planned(&op, &limits, variant, 1e12);
                assert_within(&program, &limits);
                shaders.extend(program.shaders);
            }
        }
        assert!(shaders.len() > 50);
        shaders.par_iter().for_each(|shader| assert_translates(shader, &limits, languages));
    }
}
