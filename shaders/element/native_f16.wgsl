// f16 storage that stays f16, as matrix units take it. It has the same bytes as f16.wgsl.

enable f16;

alias ElementScalar = f16;
alias ElementQuad = vec4<f16>;
alias ElementLoad = vec4<u32>;

fn element_quad_of(loaded: ElementLoad, index: u32) -> ElementQuad {
    return bitcast<vec4<f16>>(select(loaded.xy, loaded.zw, index == 1u));
}

fn element_widen(quad: ElementQuad) -> vec4<f16> { return quad; }
