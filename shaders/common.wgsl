// What every kernel has. Workgroups are rows of THREADS invocations, numbered along one line.

@group(0) @binding(0) var<uniform> params: Params;

struct Place {
    // The last few workgroups of a folded grid lie beyond `params.groups`, and must do nothing.
    group: u32,
    thread: u32,
    subgroup: u32,
    subgroups: u32,
    // Of a subgroup.
    width: u32,
}

fn unfold(group: vec3<u32>, grid: vec3<u32>) -> u32 {
    return group.x + grid.x * (group.y + grid.y * group.z);
}

// Which of the four positions from `first` on lie before `end`.
fn four_before(first: u32, end: u32) -> vec4<bool> {
    return first + vec4(0u, 1u, 2u, 3u) < vec4(end);
}
