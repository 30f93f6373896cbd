// What f16 and bf16 share: two to a word, so no device feature is needed. One invocation always
// writes a whole word.

alias ElementScalar = f32;
alias ElementQuad = vec2<u32>;
alias ElementPair = u32;
const ELEMENT_PER_WORD = 2u;
alias ElementLoad = ElementQuad;

fn element_quad_of(loaded: ElementLoad, index: u32) -> ElementQuad {
    return loaded;
}

fn element_widen(quad: ElementQuad) -> vec4<f32> {
    return vec4(element_widen_pair(quad.x), element_widen_pair(quad.y));
}

fn element_narrow(values: vec4<f32>) -> ElementQuad {
    return vec2(element_narrow_pair(values.xy), element_narrow_pair(values.zw));
}

fn element_of_word(word: u32, index: u32) -> f32 {
    return element_widen_pair(word >> (16u * (index % 2u))).x;
}
