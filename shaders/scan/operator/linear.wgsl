// Some steps of h = a·h + x, as one such step: the mantissa and the exponent of their gates' product, and
// their last result if they start from zero. In plain f32 that product could overflow or underflow where no
// result does.

alias State = vec4<f32>;

// A mantissa is under 1, so its product with a result cannot overflow. Zeros, infinities and NaN stay as
// they are.
fn normalised(value: f32, exponent: f32) -> vec2<f32> {
    let bits = bitcast<i32>(value);
    let biased = (bits >> 23u) & 0xff;
    let shift = select(biased - 126, 0, u32(biased - 1) >= 0xfeu);
    return vec2(bitcast<f32>(bits - (shift << 23u)), exponent + f32(shift));
}

fn power_of_two(exponent: i32) -> f32 {
    return bitcast<f32>((exponent + 127) << 23u);
}

// What the steps make of `before`. Three factors reach from any number to infinity and to zero.
fn applied(steps: State, before: f32) -> f32 {
    let exponent = i32(clamp(steps.y, -378.0, 378.0));
    let first = clamp(exponent, -126, 126);
    let second = clamp(exponent - first, -126, 126);
    let scaled = ungrouped(ungrouped(steps.x * before) * power_of_two(first));
    return ungrouped(scaled * power_of_two(second)) * power_of_two(exponent - first - second) + steps.z;
}

fn identity() -> State { return State(1.0, 0.0, 0.0, 0.0); }
fn value_of(state: State) -> f32 { return state.z; }

fn combine(earlier: State, later: State) -> State {
    let product = normalised(earlier.x * later.x, earlier.y + later.y);
    return State(product.x, product.y, applied(later, earlier.z), 0.0);
}

fn state_of_lane(state: State, lane: u32) -> State {
    let product = bitcast<vec2<f32>>(from_lane(bitcast<vec2<u32>>(state.xy), lane));
    let result = from_lane(vec2(bitcast<u32>(state.z)), lane).x;
    return State(product.x, product.y, bitcast<f32>(result), 0.0);
}
