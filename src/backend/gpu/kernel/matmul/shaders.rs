//! The shader of each matmul kernel.

use super::kernel::Algorithm;
use super::staging::Staging;
use super::tile::{MainLoop, MmaKernel, Tile};
use crate::backend::gpu::kernel::{Limits, Shader, element};
use crate::hardware::Ability;
use crate::op::ProductShape;
use crate::tensor::DType;

/// The tile of `add_parts.wgsl`: one 4×4 block to a thread.
pub(super) const ADD_PARTS_TILE: [usize; 2] = [16, 64];

/// The tiled kernel unrolls this much of a k-step.
const UNROLL: usize = 4;

/// The shader that multiplies the operands of `shape` and stores `out`.
pub(super) fn multiply(
    kernel: Algorithm,
    shape: &ProductShape,
    out: DType,
    limits: &Limits,
) -> Shader {
    let (tile, threads) = (kernel.tile(shape), kernel.threads());
    let shares = [("DOWN", tile.sub_m / 4), ("ACROSS", tile.sub_n / 4)];
    let vector = |entry| Shader::new(entry, threads).element("In", shape.dtype);
    let mut shader = match kernel {
        Algorithm::Naive => vector("matmul/naive"),
        Algorithm::Tiled { .. } => vector("matmul/tiled")
            .numbers(&patches(tile, 1, threads))
            .numbers(&shares)
            .numbers(&[("SKEW", limits.chip.banks() / 16)])
            .numbers(&[("UNROLL", if tile.sub_m > 8 { 1 } else { UNROLL })]),
        Algorithm::Skinny { .. } => vector("matmul/skinny")
            .numbers(&[("WIDE", 1), ("SHARERS", tile.k / 4)])
            .numbers(&[("EARLY", early_patches(tile, kernel.k_bytes(shape.dtype), limits))])
            .numbers(&shares)
            .flags(&[("SHARERS_ADJACENT", shape.large_is_k_major())]),
        Algorithm::Matrix(kernel) => on_mma(kernel, shape, limits),
    };
    shader.is_looped = matches!(kernel, Algorithm::Tiled { looped: true, .. });
    shader.needs_many_registers |=
        tile.sub_m * tile.sub_n > limits.chip.vector_accumulators(shape.dtype) || out == DType::F64;
    shader
        .element("Out", out)
        .numbers(&[("TILE_M", tile.m), ("TILE_N", tile.n), ("DIES", limits.chip.dies)])
        .flags(&[("A_K_MAJOR", !shape.transpose_a), ("B_K_MAJOR", shape.transpose_b)])
        .flags(&[("ON_MATRIX_UNITS", kernel.mma().is_some())])
}

/// The patches of each operand that the skinny kernel has room to keep in flight beside its accumulators.
fn early_patches(tile: Tile, k_bytes: usize, limits: &Limits) -> usize {
    let words = tile.sub_m * tile.sub_n + (tile.sub_m + tile.sub_n) * k_bytes;
    if words < limits.chip.registers() { tile.sub_m.max(tile.sub_n) / 4 } else { 1 }
}

/// The constants of `register_staging.wgsl`, for loads of `wide` quads.
fn patches(tile: Tile, wide: usize, threads: usize) -> [(&'static str, usize); 3] {
    let fetches = ((tile.m + tile.n) * tile.k / (16 * wide)).div_ceil(threads);
    [("TILE_K", tile.k), ("WIDE", wide), ("FETCHES", fetches)]
}

fn on_mma(kernel: MmaKernel, shape: &ProductShape, limits: &Limits) -> Shader {
    let MmaKernel { tile, main_loop, mma, lanes, builtins, .. } = kernel;
    let (threads, wide) = (tile.subtiles() * lanes, 4 / element::carrier(mma.dtype).size());
    let stagings = Staging::of(&kernel, [!shape.transpose_a, shape.transpose_b], limits);
    let transposes =
        main_loop != MainLoop::RegisterStaged && stagings.iter().any(|staging| staging.transposes);
    let memory = match (limits.loads_fragments_from_vectors, transposes) {
        _ if matches!(main_loop, MainLoop::Chunks { .. } | MainLoop::Warpgroups { .. }) => {
            "matmul/memory/chunks"
        }
        (_, true) => "matmul/memory/pairs",
        (true, false) => "matmul/memory/quads",
        (false, false) => "matmul/memory/scalars",
    };
    let is_scaled = Algorithm::Matrix(kernel).scales(shape.dtype);
    let scaling = match (is_scaled, mma.needs_prescaling()) {
        // Scaling from bf16 allows for flushing by itself.
        (true, _) => "matmul/scaling/from_bf16",
        (false, true) => "matmul/scaling/prescaled",
        (false, false) => "matmul/scaling/none",
    };
    let epilogue = match main_loop {
        MainLoop::Warpgroups { .. } => "matmul/epilogue/bare",
        _ if kernel.exchanges() => "matmul/epilogue/exchanged",
        _ => "matmul/epilogue/flush",
    };
    let (entry, multiply) = match main_loop {
        MainLoop::RegisterStaged => ("matmul/matrix", None),
        MainLoop::Pipelined { .. } => ("matmul/pipelined", Some("matmul/multiply/fragments")),
        MainLoop::Chunks { .. } => ("matmul/pipelined", Some("matmul/multiply/chunks")),
        MainLoop::Ring { .. } => ("matmul/ring", Some("matmul/multiply/fragments")),
        MainLoop::Warpgroups { .. } => ("matmul/ring", Some("matmul/multiply/warpgroup")),
        MainLoop::Direct => ("matmul/direct", None),
    };
    let mut shader = Shader::new(entry, threads)
        .pick("", &[memory, scaling, epilogue])
        .pick("", multiply.as_slice())
        .on_mma(mma, shape.dtype, limits, builtins)
        .numbers(&patches(tile, wide, threads))
        .numbers(&[("DOWN", tile.sub_m / mma.side), ("ACROSS", tile.sub_n / mma.side)])
        .numbers(&[("SLICES", tile.k / mma.carried_k())]);
    if let Some(architecture) = limits.architecture
        && kernel.exchanges()
    {
        let is_f64 = mma.dtype == DType::F64;
        let traded =
            if is_f64 { architecture.traded_lanes_in_f64 } else { architecture.traded_lanes };
        shader = shader.numbers(&[
            ("BLOCKS_PER_LANE", tile.sub_m * tile.sub_n / (16 * lanes)),
            ("TRADED_LANES", u32::from_le_bytes(traded) as usize),
        ]);
    }
    let is_async = mma.can(Ability::AsyncCopies) && main_loop.buffers() > Some(1) && !is_scaled;
    match main_loop {
        MainLoop::RegisterStaged => shader.numbers(&[("PADDING", 4 * wide)]),
        MainLoop::Direct => shader.numbers(&[("BLOCKS_ACROSS", tile.sub_n / 32)]),
        MainLoop::Pipelined { buffers } | MainLoop::Chunks { buffers } => {
            in_shares(shader, stagings, is_async).numbers(&[("BUFFERS", buffers)])
        }
        MainLoop::Ring { stages } | MainLoop::Warpgroups { stages } => {
            let ring = [("STAGES", stages), ("AHEAD", main_loop.steps_ahead())];
            shader.instruction_columns = Some(tile.sub_n);
            in_shares(shader, stagings, is_async).numbers(&ring)
        }
    }
}

/// Adds the layouts of A and of B, and their constants.
fn in_shares(mut shader: Shader, stagings: [Staging; 2], is_async: bool) -> Shader {
    let origins = [0, stagings[0].elements];
    for ((letter, staging), origin) in ["A", "B"].into_iter().zip(stagings).zip(origins) {
        let numbers = staging.numbers.into_iter().chain([("ORIGIN", origin)]);
        shader = shader
            .pick(letter, &[staging.file])
            .numbers(&Vec::from_iter(
                numbers.map(|(name, value)| (format!("{letter}_{name}"), value)),
            ))
            .flags(&[(&format!("{letter}_STAGED_K_MAJOR"), staging.k_major)]);
    }
    shader.flags(&[("ASYNC", is_async)])
}

pub(super) fn add_parts(out: DType) -> Shader {
    let [m, n] = ADD_PARTS_TILE;
    let numbers = [("TILE_M", m), ("TILE_N", n), ("DIES", 1)];
    Shader::new("matmul/add_parts", m * n / 16)
        .element("Out", out)
        .numbers(&numbers)
        .flags(&[("ON_MATRIX_UNITS", false)])
}
