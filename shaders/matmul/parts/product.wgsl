// What all matmul kernels share: their parameters, the choice of a tile, and the epilogue.
//
// A dispatch computes an m×n window of each of some matrices, in TILE_M×TILE_N tiles, and may split
// K into parts. Offsets (`at`), pitches between rows and strides between matrices count
// quads: groups of four elements.
#import common
#import element/{f32|f16|bf16|f64|i32} as Out

struct Params {
    grid: Grid,
    m: u32,
    n: u32,
    k: u32,
    tiles_m: u32,
    tiles_n: u32,
    // This counts the tiles of one matrix that are computed.
    tiles: u32,
    parts: u32,
    part_k: u32,
    a_at: u32,
    a_pitch: u32,
    a_stride: u32,
    b_at: u32,
    b_pitch: u32,
    b_stride: u32,
    // The addends are laid out like the result.
    out_at: u32,
    out_pitch: u32,
    out_stride: u32,
    part_stride: u32,
    alpha: f32,
    addends: u32,
    weight0: f32,
    weight1: f32,
    diagonal: f32,
    // The window's first row less its first column.
    diagonal_shift: u32,
    has_bias: u32,
    bias_at: u32,
    relu: u32,
    // Add what the result already holds from earlier K ranges.
    accumulate: u32,
    // Compute the lower triangle and mirror it.
    symmetric: u32,
    // For bf16 scaled to f16: this dispatch takes the matrices that scaled safely, or the others.
    if_scaled: u32,
    if_unscaled: u32,
    a_scales_at: u32,
    b_scales_at: u32,
    b_scales_stride: u32,
    // Unless `if_scaled`, the factor for every row and column. `alpha` undoes it.
    fixed_scale: f32,
}

@group(0) @binding(3) var<storage, read_write> out: array<OutQuad>;
@group(0) @binding(4) var<storage, read> addend0: array<OutQuad>;
@group(0) @binding(5) var<storage, read> addend1: array<OutQuad>;
@group(0) @binding(6) var<storage, read> bias: array<OutQuad>;
// See find_scales.wgsl and scale_verdict.wgsl.
@group(0) @binding(7) var<storage, read> scales: array<vec4<f32>>;

// Tiles are visited down bands of this many rows, so that neighbours share operands in the cache.
const BAND = 8u;

// One workgroup's share.
struct Work {
    matrix: u32,
    part: u32,
    row: u32,
    col: u32,
    k_start: u32,
    k_end: u32,
}

fn corner_in_rectangle(tile: u32) -> vec2<u32> {
    let top = tile / (BAND * params.tiles_n) * BAND;
    let height = min(BAND, params.tiles_m - top);
    let in_band = tile - top * params.tiles_n;
    return vec2((top + in_band % height) * TILE_M, in_band / height * TILE_N);
}

// Numbers only the tiles that reach the lower triangle, row by row. They make squares of the tile's
// longer side, and row `level` of those has `level + 1` squares.
fn corner_in_triangle(tile: u32) -> vec2<u32> {
    const SQUARE = max(TILE_M, TILE_N);
    const PER_SQUARE = SQUARE / min(TILE_M, TILE_N);
    let square = tile / PER_SQUARE;
    // The root is right to within one half, so the level is this or the one before.
    let guess = u32(sqrt(2.0 * f32(square) + 0.25));
    let level = guess - u32(guess * (guess + 1u) / 2u > square);
    let in_level = tile - level * (level + 1u) / 2u * PER_SQUARE;
    let across = (level + 1u) * (SQUARE / TILE_N);
    return vec2(level * SQUARE + in_level / across * TILE_M, in_level % across * TILE_N);
}

// Workgroups go to the DIES in turn, and each die has a cache of its own. So each gets a run of
// neighbouring tiles. The first few dies have one workgroup more than the rest.
fn in_order_of_dies(launched: u32) -> u32 {
    let die = launched % DIES;
    return die * (params.grid.groups / DIES) + min(die, params.grid.groups % DIES) + launched / DIES;
}

fn work_of(launched: u32) -> Work {
    let group = in_order_of_dies(launched);
    let tile = group % params.tiles;
    let corner = select(corner_in_rectangle(tile), corner_in_triangle(tile), params.symmetric != 0u);
    let part = group / params.tiles % params.parts;
    return Work(
        group / params.tiles / params.parts,
        part,
        corner.x,
        corner.y,
        min(part * params.part_k, params.k),
        min((part + 1u) * params.part_k, params.k),
    );
}

// It has one return, because after several FXC no longer sees that the whole workgroup agrees.
fn is_idle(place: Place, work: Work) -> bool {
    var idle = place.spare;
    if !idle && params.if_scaled + params.if_unscaled != 0u {
        idle = (scales[work.matrix].x == 0.0) != (params.if_scaled != 0u);
    }
    return idle;
}

// A block is four rows of four accumulators.
alias Sums = vec4<OutScalar>;
alias Block = array<Sums, 4>;

// Finishes and stores the block at `row` and `col` of the window, both multiples of four.
fn store_block(work: Work, row: u32, col: u32, acc: Block) {
    if row >= params.m || col >= params.n || (params.symmetric != 0u && col > row) {
        return;
    }
    var block = acc;
    // Only matrix units take scaled operands. Elsewhere the addresses of the scales would waste registers.
    if ON_MATRIX_UNITS && params.if_scaled != 0u {
        block = unscaled(work.matrix, row, col, block);
    }
    let origin = params.out_at + work.matrix * params.out_stride + work.part * params.part_stride;
    for (var r = 0u; r < 4u; r++) { // unroll
        let at = origin + min(row + r, params.m - 1u) * params.out_pitch + col / 4u;
        block[r] = finished(block[r], at, row + r, col);
    }
    if params.symmetric != 0u {
        // `Patch` may be the same type, and naga's HLSL would define a constructor for each name.
        var mirror: Block;
        mirror[0] = vec4(block[0].x, block[1].x, block[2].x, block[3].x);
        mirror[1] = vec4(block[0].y, block[1].y, block[2].y, block[3].y);
        mirror[2] = vec4(block[0].z, block[1].z, block[2].z, block[3].z);
        mirror[3] = vec4(block[0].w, block[1].w, block[2].w, block[3].w);
        for (var r = 0u; r < 4u; r++) { // unroll
            if row == col {
                block[r] = select(mirror[r], block[r], four_before(0u, r + 1u));
            } else {
                out[origin + (col + r) * params.out_pitch + row / 4u] = out_narrow(mirror[r]);
            }
        }
    }
    for (var r = 0u; r < 4u; r++) { // unroll
        if row + r < params.m {
            out[origin + (row + r) * params.out_pitch + col / 4u] = out_narrow(block[r]);
        }
    }
}

fn unscaled(matrix: u32, row: u32, col: u32, acc: Block) -> Block {
    let rows = params.a_scales_at + matrix * params.m;
    let cols = params.b_scales_at + matrix * params.b_scales_stride;
    let at = cols + min(col + vec4(0u, 1u, 2u, 3u), vec4(params.n - 1u));
    let across = vec4(scales[at.x].x, scales[at.y].x, scales[at.z].x, scales[at.w].x);
    var block: Block;
    for (var r = 0u; r < 4u; r++) { // unroll
        block[r] = acc[r] * Sums(across * scales[rows + min(row + r, params.m - 1u)].x);
    }
    return block;
}

fn finished(acc: Sums, at: u32, row: u32, col: u32) -> Sums {
    let on_diagonal = col + vec4(0u, 1u, 2u, 3u) == vec4(row + params.diagonal_shift);
    var values = OutScalar(params.alpha) * acc + select(vec4(OutScalar(0)), vec4(OutScalar(params.diagonal)), on_diagonal);
    if params.accumulate != 0u {
        values += out_widen(out[at]);
    }
    if params.addends > 0u {
        values += OutScalar(params.weight0) * out_widen(addend0[at]);
    }
    if params.addends > 1u {
        values += OutScalar(params.weight1) * out_widen(addend1[at]);
    }
    if params.has_bias != 0u {
        values += out_widen(bias[params.bias_at + col / 4u]);
    }
    return out_rectified(params.relu != 0u, values);
}
