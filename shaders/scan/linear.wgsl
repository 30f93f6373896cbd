// The linear recurrence h = a·h + x on a segment of some lines, tile by tile with a carry.
//
// The network finds the h that each run starts from, and the thread then takes the run's four steps as a
// loop would. Long lines take two dispatches, as in segments.wgsl. But steps do not commute, so the network
// joins their totals too.
#import scan/network
#import element/{f32|f16|bf16} as In
#import scan/operator/linear

@group(0) @binding(1) var<storage, read> source: array<InQuad>;
@group(0) @binding(2) var<storage, read_write> out: array<InQuad>;
@group(0) @binding(3) var<storage, read> gates: array<InQuad>;
@group(0) @binding(4) var<storage, read_write> totals: array<State>;

// Each run's steps, in the order in which they are taken.
struct Steps {
    gates: array<vec4<f32>, RUNS>,
    terms: array<vec4<f32>, RUNS>,
}

fn load_steps(seat: Seat, start: u32) -> Steps {
    var units: Steps;
    for (var unit = 0u; unit < RUNS; unit++) { // unroll
        let at = unit_address(seat, min(unit_position(seat, start, unit), params.length - 1u));
        units.gates[unit] = in_widen(gates[at]);
        units.terms[unit] = in_widen(source[at]);
    }
    var steps: Steps;
    for (var run = 0u; run < RUNS; run++) { // unroll
        for (var item = 0u; item < WIDTH; item++) { // unroll
            const unit = select(run, item, STRIDED);
            const place = select(select(item, WIDTH - 1u - item, REVERSE), run, STRIDED);
            let index = index_at(start + run_position(seat, run) * WIDTH + item);
            // On the bits, because fast math need not keep the padding's NaN out of a choice.
            let gate = select(bitcast<u32>(units.gates[unit][place]), 0u, params.first_index + index == params.first_step);
            steps.gates[run][item] = bitcast<f32>(select(0x3f800000u, gate, index < params.length));
            steps.terms[run][item] = bitcast<f32>(select(0u, bitcast<u32>(units.terms[unit][place]), index < params.length));
        }
    }
    return steps;
}

fn total_of(factors: vec4<f32>, terms: vec4<f32>) -> State {
    var product = normalised(factors.x, 0.0);
    var result = terms.x;
    for (var item = 0u; item < 3u; item++) { // unroll
        let factor = normalised(factors[item + 1u], product.y);
        product = vec2(product.x * factor.x, factor.y);
        result = ungrouped(factors[item + 1u] * result + terms[item + 1u]);
    }
    product = normalised(product.x, product.y);
    return State(product.x, product.y, result, 0.0);
}

fn store_results(seat: Seat, start: u32, steps: Steps, carry: PerRun, before: PerRun) {
    var values: array<vec4<f32>, RUNS>;
    for (var run = 0u; run < RUNS; run++) { // unroll
        var result = applied(before[run], value_of(carry[run]));
        for (var item = 0u; item < WIDTH; item++) { // unroll
            result = ungrouped(steps.gates[run][item] * result + steps.terms[run][item]);
            values[select(run, item, STRIDED)][select(select(item, WIDTH - 1u - item, REVERSE), run, STRIDED)] = result;
        }
    }
    for (var unit = 0u; unit < RUNS; unit++) { // unroll
        let position = unit_position(seat, start, unit);
        if seat.has_line && position < params.length {
            out[unit_address(seat, position)] = in_narrow(values[unit]);
        }
    }
}

fn run(place: Place) {
    if place.spare {
        return;
    }
    let seat = seat_of(place, place.group / params.segments);
    let first = place.group % params.segments * params.segment_length;
    let end = min(first + params.segment_length, params.length);
    let segment = params.first_segment + place.group % params.segments;

    var carry = for_each_run(identity());
    for (var taken = 0u; taken < select(segment, 0u, params.only_total != 0u); taken += LINE_RUNS) {
        var own: PerRun;
        for (var run = 0u; run < RUNS; run++) { // unroll
            let earlier = taken + run_position(seat, run);
            own[run] = select(identity(), totals[totals_of(seat, run) + min(earlier, segment - 1u)], earlier < segment);
        }
        let scanned = network(seat, own);
        for (var run = 0u; run < RUNS; run++) { // unroll
            carry[run] = combine(carry[run], scanned.totals[run]);
        }
    }

    for (var start = first; start < end; start += TILE) {
        let steps = load_steps(seat, start);
        var own: PerRun;
        for (var run = 0u; run < RUNS; run++) { // unroll
            own[run] = total_of(steps.gates[run], steps.terms[run]);
        }
        let scanned = network(seat, own);
        if params.only_total == 0u {
            store_results(seat, start, steps, carry, scanned.before);
        }
        for (var run = 0u; run < RUNS; run++) { // unroll
            carry[run] = combine(carry[run], scanned.totals[run]);
        }
    }

    for (var run = 0u; run < RUNS; run++) { // unroll
        if params.only_total != 0u && seat.has_line && run_position(seat, run) == 0u {
            totals[totals_of(seat, run) + segment] = carry[run];
        }
    }
}
