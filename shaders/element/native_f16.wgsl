// f16 storage that stays f16, as matrix units take it. It has the same bytes as f16.wgsl.

enable f16;

alias ElementScalar = f16;
alias ElementQuad = vec4<f16>;

fn element_widen(quad: ElementQuad) -> vec4<f16> { return quad; }
