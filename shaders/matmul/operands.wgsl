// Reads A and B in 4×4 patches, whichever way they are stored.
//
// Both are seen as lines of k terms: the rows of A, and the columns of B. An operand is k-major
// (A_K_MAJOR, B_K_MAJOR) if a line's terms are adjacent. A patch can be turned in registers for
// free, so every load is a vector load. A load holds WIDE quads, so a fetch holds WIDE patches.
//
// Lines beyond the edge repeat the last one, and their sums are never stored. Terms beyond the
// end are set to zero.

@group(0) @binding(1) var<storage, read> a: array<InLoad>;
@group(0) @binding(2) var<storage, read> b: array<InLoad>;

alias Fetched = array<InLoad, 4>;
alias Patch = array<vec4<InScalar>, 4>;

// The offset, in loads, of stored row `r` of the fetch at a line and a term.
fn offset_of(k_major: bool, pitch: u32, lines: u32, line: u32, k: u32, r: u32) -> u32 {
    if k_major {
        return min(line + r, lines - 1u) * (pitch / WIDE) + min(k, params.k - 1u) / (4u * WIDE);
    }
    return min(k + r, params.k - 1u) * (pitch / WIDE) + min(line, lines - 1u) / (4u * WIDE);
}

fn fetch_a(work: Work, line: u32, k: u32) -> Fetched {
    var rows: Fetched;
    let origin = (params.a_at + work.matrix * params.a_stride) / WIDE;
    for (var r = 0u; r < 4u; r++) { // unroll
        rows[r] = a[origin + offset_of(A_K_MAJOR, params.a_pitch, params.m, work.row + line, k, r)];
    }
    return rows;
}

fn fetch_b(work: Work, line: u32, k: u32) -> Fetched {
    var rows: Fetched;
    let origin = (params.b_at + work.matrix * params.b_stride) / WIDE;
    for (var r = 0u; r < 4u; r++) { // unroll
        rows[r] = b[origin + offset_of(B_K_MAJOR, params.b_pitch, params.n, work.col + line, k, r)];
    }
    return rows;
}

fn patch_of(rows: Fetched, index: u32) -> Patch {
    var stored: Patch;
    for (var r = 0u; r < 4u; r++) { // unroll
        stored[r] = in_widen(in_quad_of(rows[r], index));
    }
    return stored;
}

// Zeroes the terms from `k_end` on, in a patch as stored that starts at term `k`.
fn masked(stored: Patch, k_major: bool, k: u32, k_end: u32) -> Patch {
    var kept: Patch;
    for (var r = 0u; r < 4u; r++) { // unroll
        let inside = select(vec4(k + r < k_end), four_before(k, k_end), k_major);
        kept[r] = select(vec4<InScalar>(), stored[r], inside);
    }
    return kept;
}

fn turned_if(turn: bool, p: Patch) -> Patch {
    if !turn {
        return p;
    }
    return Patch(
        vec4(p[0].x, p[1].x, p[2].x, p[3].x),
        vec4(p[0].y, p[1].y, p[2].y, p[3].y),
        vec4(p[0].z, p[1].z, p[2].z, p[3].z),
        vec4(p[0].w, p[1].w, p[2].w, p[3].w),
    );
}
