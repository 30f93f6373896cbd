// Scans a segment of some lines, tile by tile with a carry.
//
// Lines of one segment need nothing more. Longer ones take two dispatches, reduce-then-scan: the
// first is a plain reduction of each segment, and in the second each workgroup starts from the totals
// before its own. Every combination has a fixed order, so results repeat bit for bit.

@group(0) @binding(4) var<storage, read_write> totals: array<vec2<u32>>;

fn totals_of(seat: Seat, run: u32) -> u32 {
    return select(seat.line, 4u * seat.line + run, STRIDED) * params.all_segments;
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
    if params.only_total != 0u {
        for (var start = first; start < end; start += TILE) {
            let tile = scan_runs(seat, start, load_tile(seat, start));
            for (var run = 0u; run < RUNS; run++) { // unroll
                carry[run] = combine(carry[run], tile.runs.totals[run]);
            }
        }
    } else {
        for (var taken = 0u; taken < segment; taken += LINE_RUNS) {
            for (var run = 0u; run < RUNS; run++) { // unroll
                let earlier = taken + run_position(seat, run);
                if earlier < segment {
                    carry[run] = combine(carry[run], from_words(totals[totals_of(seat, run) + earlier]));
                }
            }
        }
    }
    if params.only_total + segment != 0u {
        carry = reduce(seat, carry);
    }

    // As one choice, so that nothing is kept in registers through the scan for the totals' sake.
    if params.only_total == 0u {
        scan_segment(seat, first, end, carry);
    } else {
        for (var run = 0u; run < RUNS; run++) { // unroll
            if seat.has_line && run_position(seat, run) == 0u {
                totals[totals_of(seat, run) + segment] = to_words(carry[run]);
            }
        }
    }
}

fn scan_segment(seat: Seat, first: u32, end: u32, before: PerRun) {
    var carry = before;
    var loaded = load_tile(seat, first);
    for (var start = first; start < end; start += TILE) {
        let by_run = scan_runs(seat, start, loaded);
        // The next tile's loads are in flight during this one's barriers.
        if start + TILE < end {
            loaded = load_tile(seat, start + TILE);
        }
        let tile = scan_across_runs(seat, by_run);
        store_tile(seat, start, tile, carry);
        for (var run = 0u; run < RUNS; run++) { // unroll
            carry[run] = combine(carry[run], tile.runs.totals[run]);
        }
    }
}
