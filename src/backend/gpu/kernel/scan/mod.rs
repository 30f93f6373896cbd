//! Plans scans.
//!
//! A line that spans several buffers is treated as any long line is: its segments are totalled,
//! then scanned.

mod variant;

pub use variant::{Threads, Variant};

use self::variant::{Regime, full_grid};
use super::interface::{BufferId, Call};
use super::layout::steps;
use super::program::Builder;
use super::{Piece, Shader};
use crate::Result;
use crate::op::{Scan, ScanOp, ScanStep};

/// The most tiles that one workgroup walks. It bounds a dispatch's time and the carry's rounding,
/// and Mesa's software drivers end any loop after 65,535 iterations.
const MOST_TILES: usize = 32_768;

/// One piece, as the shader sees it.
struct Stretch {
    call: Call,
    lines: usize,
    length: usize,
}

pub(super) fn plan(builder: &mut Builder, step: &ScanStep, variant: Variant) -> Result<()> {
    let scan = &step.scan;
    let threads = variant.threads(scan, builder.limits);
    let layout = builder.layout(step.input).clone();
    let axis = scan.dim + layout.rank() - scan.shape.len().max(1);
    for (first, _) in layout.pieces().enumerate().filter(|(_, piece)| piece.origin[axis] == 0) {
        let mut stretches: Vec<_> = layout
            .along(axis, first)
            .map(|index| stretch(&layout.piece(index), index, axis, threads, step))
            .collect();
        if scan.reverse {
            stretches.reverse();
        }
        match &stretches[..] {
            [whole] if variant.is_single_pass() => single_pass(builder, scan, variant, whole),
            _ => segments(builder, scan, variant, &stretches),
        }?;
    }
    Ok(())
}

fn stretch(piece: &Piece, index: usize, axis: usize, threads: Threads, step: &ScanStep) -> Stretch {
    let outer: usize = piece.extent[..axis].iter().product();
    let length = piece.extent[axis];
    let (lines, pitch) = if threads.strided {
        let quads_per_step = piece.rows() / (outer * length) * piece.pitch / 4;
        (outer * quads_per_step, quads_per_step)
    } else {
        (outer, piece.pitch / threads.width)
    };
    let buffer = |slot| BufferId::Piece { slot, piece: index };
    let mut call = Call::default()
        .bind("source", buffer(step.input))
        .bind("out", buffer(step.output))
        .optional(&["out_indices"]);
    for (name, slot) in [("out_indices", step.indices), ("gates", step.gates)] {
        if let Some(slot) = slot {
            call = call.bind(name, buffer(slot));
        }
    }
    Stretch {
        call: call.set(&[
            ("length", length),
            ("first_index", piece.origin[axis]),
            ("first_step", if step.scan.reverse { step.scan.extents()[1] - 1 } else { 0 }),
            ("pitch", pitch),
        ]),
        lines,
        length,
    }
}

fn segments(
    builder: &mut Builder,
    scan: &Scan,
    variant: Variant,
    stretches: &[Stretch],
) -> Result<()> {
    let threads = variant.threads(scan, builder.limits);
    let (main, state_bytes) =
        if scan.op == ScanOp::Linear { ("scan/linear", 16) } else { ("scan/segments", 8) };
    let shader = shader(scan, variant, threads, main);
    let (all_lines, length) = (stretches[0].lines, scan.extents()[1]);
    let splits = variant.regime == Regime::Split || variant.is_single_pass();
    let wanted =
        if splits { full_grid(builder.limits).div_ceil(threads.line_groups(all_lines)) } else { 1 };
    let segment_length =
        length.div_ceil(threads.tile()).div_ceil(wanted).min(MOST_TILES) * threads.tile();
    let all_segments: usize =
        stretches.iter().map(|stretch| stretch.length.div_ceil(segment_length)).sum();

    let elements_per_step = if threads.strided { 4 } else { 1 };
    let total_bytes = state_bytes * elements_per_step * all_segments;
    let two_passes = all_segments > 1;
    let most_lines = if two_passes {
        (builder.limits.buffer_bytes as usize / 16 * 16 / total_bytes).max(1)
    } else {
        all_lines
    };
    for lines in steps(all_lines, most_lines) {
        let totals = builder
            .scratch("segment totals", if two_passes { lines.len() * total_bytes } else { 0 })?;
        for only_total in (0..=usize::from(two_passes)).rev() {
            let mut first_segment = 0;
            for stretch in stretches {
                let segments = stretch.length.div_ceil(segment_length);
                let call = stretch
                    .call
                    .clone()
                    .bind("totals", totals)
                    .optional(&["is_forced"])
                    .moving(state_bytes * elements_per_step * lines.len() * stretch.length)
                    .set(&[
                        ("first_line", lines.start),
                        ("lines", lines.len()),
                        ("segments", segments),
                        ("segment_length", segment_length),
                        ("first_segment", first_segment),
                        ("all_segments", all_segments),
                        ("only_total", only_total),
                    ]);
                builder.dispatch(&shader, threads.line_groups(lines.len()) * segments, call)?;
                first_segment += segments;
            }
        }
    }
    Ok(())
}

fn single_pass(
    builder: &mut Builder,
    scan: &Scan,
    variant: Variant,
    whole: &Stretch,
) -> Result<()> {
    let threads = variant.threads(scan, builder.limits);
    let per_line = whole.length.div_ceil(threads.tile());
    let quads = 1 + whole.lines * per_line;
    let posts = builder.scratch("posts", 16 * quads)?;
    let clear = Call::default().bind("out", posts).set(&[("quads", quads)]);
    builder.dispatch(&Shader::new("clear", threads.all), quads.div_ceil(threads.all), clear)?;
    let is_forced = usize::from(variant.regime == Regime::ForcedFallback);
    let call = whole.call.clone().bind("posts", posts).moving(8 * whole.lines * whole.length);
    let call =
        call.set(&[("lines", whole.lines), ("segments", per_line), ("is_forced", is_forced)]);
    let call = call.optional(&[
        "first_line",
        "segment_length",
        "first_segment",
        "all_segments",
        "only_total",
    ]);
    let shader = shader(scan, variant, threads, "scan/single_pass")
        .numbers(&[("SPINS", builder.limits.chip.polls())]);
    builder.dispatch(&shader, whole.lines * per_line, call)
}

fn shader(scan: &Scan, variant: Variant, threads: Threads, main: &'static str) -> Shader {
    let operator = match scan.op {
        ScanOp::Sum => "scan/operator/sum",
        ScanOp::Prod => "scan/operator/prod",
        ScanOp::LogSumExp => "scan/operator/logsumexp",
        ScanOp::Max | ScanOp::Min => "scan/operator/extreme",
        ScanOp::Linear => "scan/operator/linear",
    };
    let memory = match threads.width {
        2 => "scan/memory/pairs",
        4 => "scan/memory/quads",
        _ => "scan/memory/octets",
    };
    let is_crowded = threads.width == 8 && scan.op == ScanOp::LogSumExp;
    let is_monotonic = scan.op == ScanOp::Sum
        && matches!(variant.regime, Regime::Rows | Regime::Carry | Regime::Split);
    let mut shader = Shader::new(main, threads.all).pick("", &[operator, memory]);
    shader.needs_many_registers =
        matches!(scan.op, ScanOp::Prod | ScanOp::Linear) || threads.strided || is_crowded;
    (shader.subgroup_builtins, shader.needs_few_lanes) = (variant.subgroups, threads.strided);
    shader
        .element("In", scan.dtype)
        .flags(&[
            ("MINIMUM", scan.op == ScanOp::Min),
            ("REVERSE", scan.reverse),
            ("STRIDED", threads.strided),
            ("MONOTONIC", is_monotonic),
        ])
        .numbers(&[
            ("ALONG", threads.along),
            ("RUNS", threads.runs),
            ("WIDTH", threads.width),
            ("DEPTH", threads.line_runs().ilog2() as usize),
            ("ITERATIONS", threads.runs.div_ceil(2)),
        ])
}
