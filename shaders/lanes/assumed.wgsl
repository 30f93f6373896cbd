// Where an invocation stands, with no subgroup built-in: subgroups are taken to be ASSUMED_WIDTH
// consecutive invocations. A width of 1 is true on any device.

diagnostic(off, derivative_uniformity);

struct Invocation {
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(local_invocation_index) thread: u32,
}

fn place_of(it: Invocation) -> Place {
    let subgroup = it.thread / ASSUMED_WIDTH;
    return place_at(it.group, it.thread, subgroup, THREADS / ASSUMED_WIDTH, ASSUMED_WIDTH);
}

// Right only for a width of 1.
fn from_lane(words: vec2<u32>, lane: u32) -> vec2<u32> {
    return words;
}
