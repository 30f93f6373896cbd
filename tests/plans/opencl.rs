//! Shaders as OpenCL C: what the printer refuses, and the machine code for an MI250.

use std::collections::HashMap;
use std::process::Command;

use rayon::prelude::*;
use tilemark::backend::gpu::kernel::{Limits, Shader, trial_of};
use tilemark::backend::gpu::opencl_c::print;
use tilemark::op::{Matmul, NewtonSchulz, Op, ProductShape, Scan};
use tilemark::{DType, ScanOp};

use crate::{default_plan, is_product, mi250, optional_dtypes, probes, product};

#[test]
fn wgsl_outside_the_subset_is_refused_by_name() {
    for (globals, body, cause) in [
        ("", "out[0] = sin(out[1]);", "the function Sin"),
        ("", "out[0] = out[1] % 2.0;", "a remainder of floats"),
        ("", "switch u32(out[0]) { default: {} }", "the statement Switch"),
        ("", "loop { if out[0] > 0.0 { continue; } break; }", "the statement Continue"),
        ("", "let m = mat2x2(out[0], 0.0, 0.0, 1.0); out[1] = m[0].x;", "the type Matrix"),
        ("", "out[0] = f32(arrayLength(&out));", "the expression ArrayLength"),
        ("", "storageBarrier();", "the statement ControlBarrier"),
        ("enable f16;", "out[0] = f32(f16(out[1]) + 1h);", "arithmetic in f16"),
        ("var<private> p: f32;", "out[0] = p;", "a global other than"),
        ("@group(0) @binding(0) var<uniform> u: vec3<f32>;", "out[0] = u.x;", "a uniform with"),
        ("fn f(p: ptr<function, f32>) {}", "var x = 1.0; f(&x);", "the type Pointer"),
        ("", "out[0] = ;", "invalid WGSL"),
    ] {
        let wgsl = format!(
            "{globals} @group(0) @binding(1) var<storage, read_write> out: array<f32>;
             @compute @workgroup_size(1) fn main() {{ {body} }}"
        );
        let error = print(&wgsl, None, None).unwrap_err().to_string();
        assert!(error.contains(cause), "{body}: {error}");
    }
}

/// The assembly, or the compiler's complaint. ROCm's own library supplies OpenCL's built-ins.
fn compile(shader: &Shader, card: &str) -> Result<String, String> {
    let source = tempfile::Builder::new().suffix(".cl").tempfile().unwrap();
    std::fs::write(&source, shader.opencl_source(mi250().architecture).unwrap()).unwrap();
    let output = Command::new("clang-19")
        .args(["-target", "amdgcn-amd-amdhsa", &format!("-mcpu={card}"), "-cl-std=CL1.2", "-O3"])
        .args([
            "--rocm-device-lib-path=/usr/lib/x86_64-linux-gnu/amdgcn/bitcode",
            "-w",
            "-S",
            "-o-",
        ])
        .arg(source.path())
        .output()
        .expect("install clang-19 and rocm-device-libs");
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

fn figure(assembly: &str, name: &str) -> usize {
    let value = assembly.lines().find_map(|line| line.trim().strip_prefix(name));
    value.unwrap_or_else(|| panic!("no {name}")).trim().parse().unwrap()
}

/// The instructions of the innermost loop that has the most of those that begin with `wanted`.
fn hottest_loop<'a>(assembly: &'a str, wanted: &str) -> Vec<&'a str> {
    // LLVM names each block's innermost loop in a comment.
    let (mut loops, mut label, mut current) = (HashMap::<&str, Vec<&str>>::new(), "", None);
    for line in assembly.lines() {
        if line.starts_with(".LBB") || line.starts_with("; %bb.") {
            (label, current) = (line.trim_start_matches(".L").split(':').next().unwrap(), None);
        }
        if let Some((_, header)) = line.split_once("in Loop: Header=") {
            current = header.split(' ').next();
        } else if line.contains("Loop Header:") {
            current = Some(label);
        } else if let (Some(header), Some(instruction)) = (current, line.strip_prefix('\t')) {
            loops.entry(header).or_default().extend(instruction.split(' ').next());
        }
    }
    loops.into_values().max_by_key(|body| count(body, wanted)).unwrap()
}

fn count(instructions: &[&str], start: &str) -> usize {
    instructions.iter().filter(|instruction| instruction.starts_with(start)).count()
}

fn main_shader(op: &Op) -> Shader {
    default_plan(op, &mi250(), 1e14).shaders.into_iter().find(is_product).unwrap()
}

fn linear_layer(dtype: DType) -> Op {
    Op::Matmul(Matmul::new(ProductShape::new(2048, 8192, 8192, dtype).with_transpose_b(true)))
}

#[test]
#[ignore = "needs clang-19 and rocm-device-libs"]
fn every_default_compiles_for_gfx90a_with_no_scratch() {
    let mut ops = Vec::new();
    for dtype in DType::FLOATS {
        let sides = [4, 8, 16, 32, 256, 1024, 4096];
        ops.extend(sides.iter().flat_map(|&m| [32, 4096].map(|n| product(m, n, 4096, dtype))));
        ops.extend([4, 8, 16].map(|n| product(4096, n, 4096, dtype)));
        ops.push(Op::Add(tilemark::op::Add::new(&[4096], 3, dtype)));
        ops.extend([linear_layer(dtype), Op::NewtonSchulz(NewtonSchulz::new(768, 3072, dtype))]);
    }
    for (turn, &op) in ScanOp::ALL.iter().enumerate() {
        for (index, (cols, dim)) in
            [(2, 1), (500, 1), (65_536, 1), (1024, 0)].into_iter().enumerate()
        {
            let dtype = DType::FLOATS[(turn + index) % 3];
            ops.push(Op::Scan(
                Scan::new(op, &[512, cols], dim, dtype).with_reverse((turn + index) % 2 == 1),
            ));
        }
    }
    let limits = mi250();
    for dtype in optional_dtypes(&limits) {
        ops.extend([4, 16, 256, 4096].map(|m| product(m, 4096, 4096, dtype)));
        ops.push(linear_layer(dtype));
    }
    ops.extend(probes(&limits));
    // As in the kernel tests, `TILEMARK_TEST_PART=1/4` takes a quarter.
    let part = std::env::var("TILEMARK_TEST_PART").unwrap_or("1/1".into());
    let (own, all) = part.split_once('/').unwrap();
    let ops = ops.into_iter().skip(own.parse::<usize>().unwrap() - 1);
    let ops: Vec<_> = ops.step_by(all.parse().unwrap()).collect();
    let shaders: std::collections::HashSet<_> =
        ops.iter().flat_map(|op| default_plan(op, &mi250(), 1e14).shaders).collect();
    let registers = shaders.par_iter().map(|shader| {
        let assembly = compile(shader, "gfx90a").unwrap_or_else(|log| panic!("{shader:?}: {log}"));
        assert_eq!(figure(&assembly, ".private_segment_fixed_size:"), 0, "{shader:?}");
        assert!(!assembly.contains("s_swappc"), "{shader:?} makes a call");
        figure(&assembly, ".vgpr_count:")
    });
    println!("{} shaders, at most {} registers", shaders.len(), registers.max().unwrap());
}

#[test]
#[ignore = "needs clang-19 and rocm-device-libs"]
fn the_inner_loops_for_gfx90a_hold_packed_multiply_adds_and_mfma() {
    let (packed, mfma) = ("v_pk_fma_f32", "v_mfma_f32_16x16x16f16");
    for (op, wanted, least) in [
        (product(4096, 4096, 4096, DType::F32), packed, 128),
        (product(4096, 4096, 4096, DType::F32), "v_mfma_f32_16x16x4f32", 64),
        (product(4096, 4096, 4096, DType::BF16), "v_mfma_f32_16x16x16bf16_1k", 32),
        (product(4096, 4096, 4096, DType::F16), mfma, 32),
        (linear_layer(DType::F16), mfma, 32),
    ] {
        let vector_only = Limits { matrix_units: vec![], ..mi250() };
        let vector = default_plan(&op, &vector_only, 1e14).shaders.remove(0);
        let shader = if wanted == packed { vector } else { main_shader(&op) };
        let assembly = compile(&shader, "gfx90a").unwrap();
        let body = hottest_loop(&assembly, wanted);
        let [registers, waves] =
            [".vgpr_count:", "; Occupancy:"].map(|name| figure(&assembly, name));
        let (hits, all) = (count(&body, wanted), body.len());
        println!("{op:?}: {hits} {wanted} of {all}, {registers} registers, {waves} waves");
        assert!(hits >= least && waves >= 2);
    }
}

#[test]
#[ignore = "needs clang-19 and rocm-device-libs"]
fn the_compile_probe_stops_a_compiler_for_a_card_without_mfma() {
    let (probe, _) = trial_of(mi250().matrix_units[0], &mi250());
    assert!(compile(&probe, "gfx906").unwrap_err().contains("mfma"));
    assert!(compile(&probe, "gfx908").unwrap().contains("v_mfma"));
}

#[test]
#[ignore = "needs clang-19 and rocm-device-libs"]
fn f16_is_lifted_by_packed_multiplications_that_keep_subnormals() {
    let assembly = compile(&main_shader(&linear_layer(DType::F16)), "gfx90a").unwrap();
    assert_eq!(figure(&assembly, ".amdhsa_float_denorm_mode_16_64"), 3);
    let body = hottest_loop(&assembly, "v_mfma");
    // A thread stages 24 elements in a k-step.
    assert_eq!((count(&body, "v_pk_mul_f16"), count(&body, "v_cvt")), (24 / 2, 0));
    assert!(count(&body, "v_accvgpr") <= 8, "the accumulators are copied at each step");
}
