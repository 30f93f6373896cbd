//! Scans: shares the lines among threads, and feeds them to the vector code a block at a time.
//!
//! A line is scanned in blocks, each from the identity and then combined with everything before
//! it. That keeps rounding errors small, and results do not depend on the number of threads.

mod across;
mod along;
mod math;
mod operator;
mod sink;
pub(super) mod streaming;
mod vector;

use fearless_simd::Level;

use self::operator::{Extreme, LogSumExp, Operator, Prod, Sum};
use self::sink::Sink;
use super::disjoint::Disjoint;
use crate::op::{Scan, ScanOp};
use crate::tensor::Array;
use crate::tensor::convert::Floats;

/// Elements that are widened and scanned at a time.
const BLOCK: usize = 1024;
/// Elements that are worth handing to another thread.
const SHARE: usize = 1 << 15;

/// Elements to prefetch ahead. The hardware alone keeps too few lines in flight.
const AHEAD: usize = 512;

/// One scan, as its threads see it.
struct Job<'a> {
    level: Level,
    /// Only for a scan that [`streaming::suits`]. Each task then ends with a fence.
    streams: bool,
    input: Floats<'a>,
    values: Disjoint<'a>,
    indices: Option<Disjoint<'a>>,
}

/// Room for one block of input and one of results, where they are not f32 in memory.
struct Spare([f32; BLOCK], [f32; BLOCK]);

impl Spare {
    fn new() -> Self {
        Self([0.0; BLOCK], [0.0; BLOCK])
    }
}

impl Job<'_> {
    /// Gives `scan` up to a block of elements as f32, and the place for their results.
    ///
    /// # Safety
    /// No other thread may be working on these elements.
    #[inline(always)]
    unsafe fn with_block(
        &self,
        start: usize,
        length: usize,
        spare: &mut Spare,
        scan: impl FnOnce(&[f32], &mut Sink),
    ) {
        let input = self.input.from(start).widened(&mut spare.0[..length]);
        if self.input.as_f32().is_none() {
            // Widening comes in a burst, so the next block must be on its way already.
            self.input.from(start + length).cache_lines(length).for_each(super::prefetch);
        }
        // SAFETY: the caller's promise.
        let (mut values, indices) = unsafe {
            (
                self.values.floats(start, length),
                self.indices.as_ref().map(|indices| indices.values(start, length)),
            )
        };
        values.write(
            0,
            &mut spare.1[..length],
            #[inline(always)]
            |values| {
                scan(
                    input,
                    &mut Sink {
                        values,
                        indices: indices.unwrap_or_default(),
                        streams: self.streams,
                    },
                )
            },
        );
    }
}

pub(super) fn run(
    level: Level,
    streams: bool,
    scan: &Scan,
    input: &Array,
    values: &mut Array,
    indices: Option<&mut Array>,
) {
    if input.spec().elements() == 0 {
        return;
    }
    let job = Job {
        level,
        streams: streams && streaming::suits(scan),
        input: input.floats(),
        values: Disjoint::new(values),
        indices: indices.map(Disjoint::new),
    };
    let run = match scan.op {
        ScanOp::Sum => run_operator::<Sum>,
        ScanOp::Prod => run_operator::<Prod>,
        ScanOp::LogSumExp => run_operator::<LogSumExp>,
        ScanOp::Max => run_operator::<Extreme<true>>,
        ScanOp::Min => run_operator::<Extreme<false>>,
    };
    run(&job, scan.extents());
}

fn run_operator<O: Operator>(job: &Job, [outer, length, inner]: [usize; 3]) {
    if inner == 1 {
        along::scan::<O>(job, outer, length)
    } else {
        across::scan::<O>(job, outer, length, inner)
    }
}
