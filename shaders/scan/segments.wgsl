// Scans a segment of some lines, tile by tile with a carry.
//
// Lines of one segment need nothing more. Longer ones take two dispatches, reduce-then-scan: the
// first is a plain reduction of each segment, and in the second each workgroup starts from the totals
// before its own. Every combination has a fixed order, so results repeat bit for bit.
//
// If MONOTONIC, a total's second word is zero unless the sum falls somewhere in its segment. Where it
// does not, the next segment's start is a cap. Those starts are in order, because they all come from
// one tree in which the later totals are zeros.
#import scan/tile

@group(0) @binding(4) var<storage, read_write> totals: array<vec2<u32>>;

const INFINITE_BITS = 0x7f800000u;

fn run(place: Place) {
    if place.spare {
        return;
    }
    let seat = seat_of(place, place.group / params.segments);
    let first = place.group % params.segments * params.segment_length;
    let end = min(first + params.segment_length, params.length);
    let segment = params.first_segment + place.group % params.segments;
    let is_capped = segment + 1u < select(0u, params.all_segments, MONOTONIC);

    var carry = for_each_run(identity());
    // The falls in the first dispatch, and in the second the next segment's start.
    var bound = carry;
    if params.only_total != 0u {
        for (var start = first; start < end; start += TILE) {
            let tile = scan_runs(seat, start, load_tile(seat, start));
            for (var run = 0u; run < RUNS; run++) { // unroll
                carry[run] = combine(carry[run], tile.runs.totals[run]);
                if MONOTONIC {
                    var previous = 0.0;
                    for (var item = 0u; item < WIDTH; item++) { // unroll
                        let so_far = value_of(tile.items[run * WIDTH + item]);
                        bound[run] = select(bound[run], lift(1.0, 0u), so_far < previous);
                        previous = so_far;
                    }
                }
            }
        }
    } else {
        for (var taken = 0u; taken < segment + u32(is_capped); taken += LINE_RUNS) {
            for (var run = 0u; run < RUNS; run++) { // unroll
                let earlier = taken + run_position(seat, run);
                if earlier < segment + u32(is_capped) {
                    let total = from_words(totals[totals_of(seat, run) + earlier]);
                    carry[run] = select(carry[run], combine(carry[run], total), earlier < segment);
                    if MONOTONIC {
                        bound[run] = combine(bound[run], total);
                    }
                }
            }
        }
    }
    if params.only_total + segment != 0u {
        carry = reduce(seat, carry);
    }
    if is_capped {
        bound = reduce(seat, bound);
    }

    // As one choice, so that nothing is kept in registers through the scan for the totals' sake.
    if params.only_total == 0u {
        for (var run = 0u; run < RUNS; run++) { // unroll
            var falls = 1u;
            if is_capped {
                falls = totals[totals_of(seat, run) + segment].y;
            }
            let none = from_words(vec2(INFINITE_BITS));
            bound[run] = select(none, bound[run], falls == 0u);
        }
        scan_segment(seat, first, end, carry, bound);
    } else {
        for (var run = 0u; run < RUNS; run++) { // unroll
            if seat.has_line && run_position(seat, run) == 0u {
                let words = to_words(carry[run]);
                totals[totals_of(seat, run) + segment] = vec2(words.x, select(words.y, to_words(bound[run]).x, MONOTONIC));
            }
        }
    }
}

fn scan_segment(seat: Seat, first: u32, end: u32, before: PerRun, cap: PerRun) {
    var carry = before;
    var loaded = load_tile(seat, first);
    for (var start = first; start < end; start += TILE) {
        let by_run = scan_runs(seat, start, loaded);
        // The next tile's loads are in flight during this one's barriers.
        if start + TILE < end {
            loaded = load_tile(seat, start + TILE);
        }
        let tile = scan_across_runs(seat, by_run);
        store_tile(seat, start, tile, carry, cap);
        for (var run = 0u; run < RUNS; run++) { // unroll
            carry[run] = combine(carry[run], tile.runs.totals[run]);
        }
    }
}
