//! Scans: shares the lines among threads, and feeds them to the vector code a block at a time.
//!
//! A line is scanned in blocks, each from the identity and then combined with everything before
//! it. That keeps rounding errors small, and results do not depend on the number of threads.
//!
//! A reverse scan is a forward one that counts every position from the end of the tensor. Where vectors lie
//! along a line, `BACK` turns each around in its register.

mod across;
mod along;
mod halves;
mod job;
mod linear;
mod math;
mod operator;
mod sequential;
mod sink;
mod streaming;
mod stretch;
mod vector;

use fearless_simd::Level;

use self::halves::{HalfType, STEP};
pub(super) use self::job::Tensors;
use self::job::{BLOCK, ScanJob};
use self::operator::{Extreme, FEW_LINES, LANES, LogSumExp, Operator, Prod, Sum};
use super::disjoint::Disjoint;
use crate::Result;
use crate::op::{Scan, ScanOp};
use crate::tensor::DType;

/// Whether a scan's results are stored in place as whole vectors, each once.
pub(super) fn can_stream(scan: &Scan) -> bool {
    let [_, length, inner] = scan.extents();
    let in_vectors = match inner {
        1 => length.is_multiple_of(LANES) || scan.op.has_indices() && length > BLOCK,
        _ => inner >= FEW_LINES && inner.is_multiple_of(LANES),
    };
    let level = crate::isa::level();
    let halves_in_vectors = HalfType::of(scan, level).is_some() && length.is_multiple_of(STEP);
    (in_vectors && scan.dtype == DType::F32 || halves_in_vectors) && streaming::has_avx(level)
}

pub(super) fn run(level: Level, streams: bool, scan: &Scan, tensors: Tensors) -> Result<()> {
    if tensors.input.len() == 0 {
        return Ok(());
    }
    if !scan.dtype.fits_f32() {
        return sequential::run(scan, tensors);
    }
    let Tensors { input, gates, values, indices } = tensors;
    let extents = scan.extents();
    let job = ScanJob {
        level,
        streams: streams && can_stream(scan),
        halves: HalfType::of(scan, level),
        reverse: scan.reverse,
        elements: input.len(),
        last_index: extents[1] - 1,
        input,
        values: Disjoint::new(values),
        indices: indices.map(Disjoint::new),
    };
    match scan.op {
        ScanOp::Sum => run_operator::<Sum>(&job, extents),
        ScanOp::Prod => run_operator::<Prod>(&job, extents),
        ScanOp::LogSumExp => run_operator::<LogSumExp>(&job, extents),
        ScanOp::Max => run_operator::<Extreme<true>>(&job, extents),
        ScanOp::Min => run_operator::<Extreme<false>>(&job, extents),
        ScanOp::Linear => linear::scan(&job, gates.expect("its recipe has them"), extents),
    }
    Ok(())
}

fn run_operator<O: Operator>(job: &ScanJob, [outer, length, inner]: [usize; 3]) {
    match (inner, job.reverse) {
        (1, false) => along::scan::<O, false>(job, outer, length),
        (1, true) => along::scan::<O, true>(job, outer, length),
        _ => across::scan::<O>(job, outer, length, inner),
    }
}
