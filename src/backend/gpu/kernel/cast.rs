//! Plans `cast.wgsl`.

use super::interface::{BufferId, Call};
use super::program::Builder;
use super::{Layout, Shader};
use crate::Result;
use crate::op::{Slot, Types};
use crate::tensor::DType;

const THREADS: usize = 256;

/// Some rows of a piece that follow one another in the dense tensor.
struct Run {
    start: usize,
    end: usize,
    piece: usize,
    first_row: usize,
    cols: usize,
    pitch: usize,
}

/// In the dense tensor's order.
fn runs(layout: &Layout) -> Vec<Run> {
    let mut runs = Vec::new();
    for (index, piece) in layout.pieces().enumerate() {
        let (rows, cols, pitch) = (piece.rows(), piece.cols(), piece.pitch);
        let start = |row| layout.dense_index(&piece, row);
        let each = if start(rows - 1) - start(0) == (rows - 1) * cols { rows } else { 1 };
        let run = |first_row| Run {
            start: start(first_row),
            end: start(first_row) + each * cols,
            piece: index,
            first_row,
            cols,
            pitch,
        };
        runs.extend((0..rows).step_by(each).map(run));
    }
    runs.sort_by_key(|run| run.start);
    runs
}

pub(super) fn plan(builder: &mut Builder, input: Slot, output: Slot, types: Types) -> Result<()> {
    // Taken as bf16, two bytes are only shifted, and no driver can flush them.
    let is_moved = (types.input, types.output) == (DType::F16, DType::F16);
    let [from, to] = if is_moved { [DType::BF16; 2] } else { [types.input, types.output] };
    let shader = Shader::new("cast", THREADS).element("In", from).element("Out", to);
    let [sources, targets] = [input, output].map(|slot| runs(builder.layout(slot)));
    for target in &targets {
        let later = &sources[sources.partition_point(|source| source.end <= target.start)..];
        for source in later.iter().take_while(|source| source.start < target.end) {
            let start = source.start.max(target.start);
            let count = source.end.min(target.end) - start;
            let [source_first, out_first] =
                [source, target].map(|run| run.first_row * run.cols + start - run.start);
            let quad_of =
                |element: usize| (element / target.cols * target.pitch + element % target.cols) / 4;
            let (first_quad, last_quad) = (quad_of(out_first), quad_of(out_first + count - 1));
            let call = Call::default()
                .bind("source", BufferId::Piece { slot: input, piece: source.piece })
                .bind("out", BufferId::Piece { slot: output, piece: target.piece })
                .moving(8 * count)
                .set(&[
                    ("count", count),
                    ("first_quad", first_quad),
                    ("last_quad", last_quad),
                    ("source_first", source_first),
                    ("source_cols", source.cols),
                    ("source_pitch", source.pitch),
                    ("out_first", out_first),
                    ("out_cols", target.cols),
                    ("out_pitch", target.pitch),
                ]);
            builder.dispatch(&shader, (last_quad + 1 - first_quad).div_ceil(THREADS), call)?;
        }
    }
    Ok(())
}
