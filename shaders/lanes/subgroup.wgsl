// Where an invocation stands, with subgroups as the device reports them.

// Subgroups' numbers are uniform where they are used, but the compiler cannot know that.
diagnostic(off, derivative_uniformity);

struct Invocation {
    @builtin(workgroup_id) group: vec3<u32>,
    @builtin(subgroup_id) subgroup: u32,
    @builtin(num_subgroups) subgroups: u32,
    @builtin(subgroup_size) width: u32,
    @builtin(subgroup_invocation_id) lane: u32,
}

fn place_of(it: Invocation) -> Place {
    // Lanes have no promised relation to `local_invocation_index`, so they number the threads.
    let thread = it.subgroup * it.width + it.lane;
    return place_at(it.group, thread, it.subgroup, it.subgroups, it.width);
}

fn from_lane(words: vec2<u32>, lane: u32) -> vec2<u32> {
    return subgroupShuffle(words, lane);
}
