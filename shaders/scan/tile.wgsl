// Loads, scans and stores one tile, for an operator of one input whose state is two words.
#import scan/network
#import element/{f32|f16|bf16} as In
#import scan/operator/{sum|prod|logsumexp|extreme}
#import scan/memory/{pairs|quads|octets}

fn state_of_lane(state: State, lane: u32) -> State {
    return from_words(from_lane(to_words(state), lane));
}

// Max and min need indices that rise along the scan. This also turns one back.
fn rising(index: u32) -> u32 {
    return select(index, 0xffffffffu - index, REVERSE);
}

// Gives each run the total of its line's runs in all threads. They need not be in order.
fn reduce(seat: Seat, own: PerRun) -> PerRun {
    const LINES_EACH = select(1u, RUNS, STRIDED);
    var total = own;
    for (var run = 0u; run < RUNS; run++) { // unroll
        if run >= LINES_EACH {
            total[0] = merge(total[0], own[run]);
        }
    }
    let first = seat.y * LINES_EACH * ALONG;
    for (var reach = ALONG; reach > 0u; reach /= 2u) {
        for (var run = 0u; run < RUNS; run++) { // unroll
            if run < LINES_EACH && seat.x < reach {
                let slot = first + run * ALONG + seat.x;
                if reach < ALONG {
                    total[run] = merge(total[run], slots[spaced(slot + reach)]);
                }
                slots[spaced(slot)] = total[run];
            }
        }
        workgroupBarrier();
    }
    for (var run = 0u; run < RUNS; run++) { // unroll
        total[run] = slots[spaced(first + run % LINES_EACH * ALONG)];
    }
    workgroupBarrier();
    return total;
}

struct Tile {
    // Each run scanned by itself.
    items: array<State, RUNS * WIDTH>,
    runs: Scanned,
}

struct Loaded {
    quads: array<vec4<f32>, RUNS * QUADS>,
}

fn load_tile(seat: Seat, start: u32) -> Loaded {
    var loaded: Loaded;
    for (var unit = 0u; unit < RUNS; unit++) { // unroll
        let position = min(unit_position(seat, start, unit), params.length - 1u);
        for (var quad = 0u; quad < 2u; quad++) { // unroll
            if quad < QUADS {
                loaded.quads[unit * QUADS + quad % QUADS] = load_unit(unit_address(seat, position), quad);
            }
        }
    }
    return loaded;
}

// Scans each run by itself.
fn scan_runs(seat: Seat, start: u32, loaded: Loaded) -> Tile {
    var tile: Tile;
    for (var run = 0u; run < RUNS; run++) { // unroll
        var so_far = identity();
        for (var item = 0u; item < WIDTH; item++) { // unroll
            const place = select(item, WIDTH - 1u - item, REVERSE);
            let index = index_at(start + run_position(seat, run) * WIDTH + item);
            let value = loaded.quads[select(run * QUADS + place / 4u, item, STRIDED)][select(place % 4u, run, STRIDED)];
            let next = select(identity(), lift(value, rising(params.first_index + index)), index < params.length);
            so_far = select(combine(so_far, next), next, item == 0u);
            tile.items[run * WIDTH + item] = so_far;
        }
        tile.runs.totals[run] = so_far;
    }
    return tile;
}

fn scan_across_runs(seat: Seat, by_run: Tile) -> Tile {
    return Tile(by_run.items, network(seat, by_run.runs.totals));
}

fn scan_tile(seat: Seat, start: u32) -> Tile {
    return scan_across_runs(seat, scan_runs(seat, start, load_tile(seat, start)));
}

// `carry` stands for everything before the tile. If MONOTONIC, no result is above `cap`.
fn store_tile(seat: Seat, start: u32, tile: Tile, carry: PerRun, cap: PerRun) {
    var values: array<vec4<f32>, RUNS * QUADS>;
    var indices: array<vec4<u32>, RUNS>;
    for (var run = 0u; run < RUNS; run++) { // unroll
        for (var item = 0u; item < WIDTH; item++) { // unroll
            let whole = tile.items[run * WIDTH + WIDTH - 1u];
            let in_tile = joined_within(tile.runs.before[run], tile.items[run * WIDTH + item], whole, tile.runs.after[run]);
            // The carry comes last, so that a large one is rounded against only once.
            var state = combine(carry[run], in_tile);
            if MONOTONIC {
                state = at_most(state, cap[run]);
            }
            const place = select(item, WIDTH - 1u - item, REVERSE);
            values[select(run * QUADS + place / 4u, item, STRIDED)][select(place % 4u, run, STRIDED)] = value_of(state);
            indices[select(run, item, STRIDED)][select(place % 4u, run, STRIDED)] = rising(to_words(state).y);
        }
    }
    for (var unit = 0u; unit < RUNS; unit++) { // unroll
        let position = unit_position(seat, start, unit);
        if seat.has_line && position < params.length {
            store_unit(unit_address(seat, position), values[unit * QUADS], values[unit * QUADS + QUADS - 1u], indices[unit]);
        }
    }
}
