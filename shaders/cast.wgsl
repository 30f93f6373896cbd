// Copies elements that follow one another in row-major order to another shape, in any type. A thread
// writes one quad, and keeps what it holds of other elements.
#import common
#import element/{f32|f16|bf16} as In
#import element/{f32|f16|bf16} as Out

// Each buffer's `first` counts its elements without the padding. Pitches are in elements.
struct Params {
    grid: Grid,
    count: u32,
    first_quad: u32,
    last_quad: u32,
    source_first: u32,
    source_cols: u32,
    source_pitch: u32,
    out_first: u32,
    out_cols: u32,
    out_pitch: u32,
}

@group(0) @binding(1) var<storage, read> source: array<u32>;
@group(0) @binding(2) var<storage, read_write> out: array<OutQuad>;

fn run(place: Place) {
    let quad = params.first_quad + place.group * THREADS + place.thread;
    if place.spare || quad > params.last_quad {
        return;
    }
    let col = 4u * quad % params.out_pitch;
    // An element before the first wraps around, and so is past the count too.
    let copied = 4u * quad / params.out_pitch * params.out_cols + col - params.out_first + vec4(0u, 1u, 2u, 3u);
    let is_own = four_before(col, params.out_cols) & (copied < vec4(params.count));
    var values: vec4<f32>;
    for (var lane = 0u; lane < 4u; lane++) { // unroll
        let element = params.source_first + min(copied[lane], params.count - 1u);
        let at = element / params.source_cols * params.source_pitch + element % params.source_cols;
        values[lane] = in_of_word(source[at / IN_PER_WORD], at);
    }
    if !all(is_own) {
        values = select(out_widen(out[quad]), values, is_own);
    }
    out[quad] = out_narrow(values);
}
