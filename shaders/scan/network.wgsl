// How a workgroup scans one tile of some lines. ALONG threads lie along each line, and the rest across lines.
//
// A thread scans RUNS runs of WIDTH consecutive elements in registers. Sklansky's network then
// scans the runs' totals, in DEPTH levels: at level d, the upper half of each group of 2^(d+1)
// takes the last total of its lower half. Levels within a subgroup are shuffles; the others go
// through workgroup memory.
//
// If the lines are contiguous, a run is one unit of memory, and a thread's runs lie ALONG apart so
// that neighbouring threads touch neighbouring units. If STRIDED, a unit holds one element of each
// of four lines; a thread loads four steps, and its four runs belong to those four lines.
//
// The network's own results never step down if no term is negative. But a run's last sum and the
// network's result for that run are associated differently. So if MONOTONIC, which only a sum can be,
// each part is capped by what the next part starts from.
//
// If REVERSE, positions count from the end of a line's last unit, so its padding comes first.
#import common

struct Params {
    grid: Grid,
    // Lines, or quads of lines if STRIDED: the first in the buffer, and how many.
    first_line: u32,
    lines: u32,
    // Elements of each line in this buffer, and the index of the first in the whole line.
    length: u32,
    first_index: u32,
    // Units between lines, or between steps if STRIDED.
    pitch: u32,
    // Each workgroup takes one segment of its lines.
    segments: u32,
    segment_length: u32,
    // Among all of a line's segments, in all of its buffers.
    first_segment: u32,
    all_segments: u32,
    only_total: u32,
    // Whether a single pass is made to fall back and to look far. Only tests want that.
    is_forced: u32,
    // The index, in the whole line, at which a linear recurrence starts.
    first_step: u32,
}

const ACROSS = THREADS / ALONG;
// A tile has this many runs of each line.
const LINE_RUNS = select(ALONG * RUNS, ALONG, STRIDED);
const TILE = LINE_RUNS * WIDTH;
// A unit has one quad of elements, or two.
const QUADS = (WIDTH + 3u) / 4u;

// One slot for each run, with a gap after every 32 so that strided accesses use all the banks.
var<workgroup> slots: array<State, THREADS * RUNS + THREADS * RUNS / 32u>;

fn spaced(slot: u32) -> u32 {
    return slot + slot / 32u;
}

struct Seat {
    thread: u32,
    x: u32,
    y: u32,
    // A subgroup has this many lanes.
    width: u32,
    // Counted from `params.first_line`. Seats beyond the last line repeat it and store nothing.
    line: u32,
    has_line: bool,
    origin: u32,
}

fn seat_of(place: Place, line_group: u32) -> Seat {
    let x = select(place.thread % ALONG, place.thread / ACROSS, STRIDED);
    let y = select(place.thread / ALONG, place.thread % ACROSS, STRIDED);
    let line = min(line_group * ACROSS + y, params.lines - 1u);
    let in_buffer = params.first_line + line;
    var origin = in_buffer * params.pitch;
    if STRIDED {
        origin = in_buffer / params.pitch * params.pitch * params.length + in_buffer % params.pitch;
    }
    return Seat(place.thread, x, y, place.width, line, line_group * ACROSS + y < params.lines, origin);
}

// Where in its line a run starts, counted in runs from the start of the tile.
fn run_position(seat: Seat, run: u32) -> u32 {
    return select(run * ALONG + seat.x, seat.x, STRIDED);
}

// The first element of a thread's unit, for a tile at `start`.
fn unit_position(seat: Seat, start: u32, unit: u32) -> u32 {
    return start + select(run_position(seat, unit) * WIDTH, seat.x * WIDTH + unit, STRIDED);
}

// The index of a position in this buffer's part of the line. It is `length` or more if there is no element.
fn index_at(position: u32) -> u32 {
    const UNIT = select(WIDTH, 1u, STRIDED);
    return select(position, (params.length + UNIT - 1u) / UNIT * UNIT - 1u - position, REVERSE);
}

fn unit_address(seat: Seat, position: u32) -> u32 {
    return seat.origin + select(index_at(position) / WIDTH, index_at(position) * params.pitch, STRIDED);
}

// Where the totals of the segments of a run's line start.
fn totals_of(seat: Seat, run: u32) -> u32 {
    return select(seat.line, 4u * seat.line + run, STRIDED) * params.all_segments;
}

alias PerRun = array<State, RUNS>;

struct Scanned {
    // Everything in the tile before each run, and all of the tile, for the run's line.
    before: PerRun,
    totals: PerRun,
    // If MONOTONIC, everything up to the end of each run. It is not above the next run's `before`.
    after: PerRun,
}

// A NaN or a negative value on either side leaves the state as it is. The bits are compared, because
// compilers turn a choice between floats into their minimum, which drops a NaN.
fn at_most(state: State, cap: State) -> State {
    let bits = bitcast<u32>(value_of(state));
    return select(state, cap, (bitcast<u32>(value_of(cap)) < bits) & (bits <= 0x7f800000u));
}

// Joins `before` to the start of a stretch, whose `whole` ends at `after` when it is associated otherwise.
fn joined_within(before: State, start: State, whole: State, after: State) -> State {
    let state = combine(before, start);
    if MONOTONIC {
        return select(state, at_most(state, after), value_of(start) <= value_of(whole));
    }
    return state;
}

fn network(seat: Seat, own: PerRun) -> Scanned {
    // Threads whose totals are scanned by shuffles.
    let team = min(seat.width, ALONG);
    let lane = seat.thread % seat.width;
    var upto = own;
    var scanned: Scanned;
    var of_team: PerRun;
    for (var level = 0u; level < DEPTH; level++) { // unroll
        if 1u << level < team {
            for (var run = 0u; run < RUNS; run++) { // unroll
                let lower = state_of_lane(upto[run], max(lane >> level << level, 1u) - 1u);
                upto[run] = select(upto[run], combine(lower, upto[run]), (lane >> level) % 2u == 1u);
            }
        }
    }
    for (var run = 0u; run < RUNS; run++) { // unroll
        let previous = state_of_lane(upto[run], max(lane, 1u) - 1u);
        scanned.before[run] = select(previous, identity(), seat.x % team == 0u);
        if MONOTONIC {
            scanned.after[run] = upto[run];
            of_team[run] = state_of_lane(upto[run], lane | (team - 1u));
        }
        if seat.x % team == team - 1u {
            slots[spaced(((seat.y * RUNS + run) * ALONG + seat.x) / team)] = upto[run];
        }
    }
    workgroupBarrier();

    let line_slots = LINE_RUNS / team;
    for (var level = 0u; level < DEPTH; level++) { // unroll
        if 1u << level < line_slots {
            for (var iteration = 0u; iteration < ITERATIONS; iteration++) { // unroll
                let pair = iteration * THREADS + seat.thread;
                if 2u * pair * team < THREADS * RUNS {
                    let upper = (2u * (pair >> level) + 1u) << level;
                    let slot = spaced(upper + pair % (1u << level));
                    slots[slot] = combine(slots[spaced(upper - 1u)], slots[slot]);
                }
            }
            workgroupBarrier();
        }
    }

    for (var run = 0u; run < RUNS; run++) { // unroll
        let slot = ((seat.y * RUNS + run) * ALONG + seat.x) / team;
        if slot % line_slots > 0u {
            let before = slots[spaced(slot - 1u)];
            let after = slots[spaced(slot)];
            scanned.before[run] = joined_within(before, scanned.before[run], of_team[run], after);
            if MONOTONIC {
                scanned.after[run] = joined_within(before, scanned.after[run], of_team[run], after);
            }
        }
        scanned.totals[run] = slots[spaced(slot | (line_slots - 1u))];
    }
    workgroupBarrier();
    return scanned;
}

fn for_each_run(state: State) -> PerRun {
    var states: PerRun;
    for (var run = 0u; run < RUNS; run++) { // unroll
        states[run] = state;
    }
    return states;
}
