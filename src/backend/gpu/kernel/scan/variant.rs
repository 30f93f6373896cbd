//! The scan variants, and the thread layout that each gives a shape.

use std::fmt;

use crate::backend::Family;
use crate::backend::gpu::kernel::Limits;
use crate::op::{Scan, ScanOp};

const THREADS: usize = 256;
/// The baselines' workgroup, where the device allows it.
const PUBLISHED_THREADS: usize = 512;

/// About the number of workgroups that keeps a GPU's memory busy.
pub(super) fn full_grid(limits: &Limits) -> usize {
    8 * limits.chip.compute_units
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Regime {
    /// Many lines to a workgroup.
    Rows,
    /// As few lines to a workgroup as fill it, with a carry from tile to tile.
    Carry,
    /// Many workgroups to a line: reduce, then scan.
    Split,
    /// Many workgroups to a line, in one pass.
    SinglePass,
    /// The same, with every workgroup made to fall back, and to look far back.
    ForcedFallback,
    /// PyTorch 2.0's layout.
    Fixed,
    /// The layout of PyTorch's pull requests 103435 and 103502.
    Fitted,
}

/// How a workgroup's threads cover a tile. See `scan/network.wgsl`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Threads {
    /// The workgroup has this many.
    pub all: usize,
    /// This many share a line.
    pub along: usize,
    pub(super) runs: usize,
    pub(super) width: usize,
    pub(super) strided: bool,
}

impl Threads {
    pub(super) fn line_runs(&self) -> usize {
        if self.strided { self.along } else { self.along * self.runs }
    }

    /// Elements of one line in a tile.
    pub(super) fn tile(&self) -> usize {
        self.line_runs() * self.width
    }

    /// Workgroups that cover `lines` lines once.
    pub(super) fn line_groups(&self, lines: usize) -> usize {
        lines.div_ceil(self.all / self.along)
    }
}

/// A scan regime, with or without subgroup shuffles.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Variant {
    pub(super) regime: Regime,
    pub(in crate::backend::gpu::kernel) subgroups: bool,
}

fn is_strided(scan: &Scan) -> bool {
    scan.dim + 1 < scan.shape.len()
}

/// The lines of a scan as threads take them: in quads if it is strided.
fn lines(scan: &Scan) -> usize {
    let [outer, _, inner] = scan.extents();
    outer * inner.div_ceil(4)
}

impl Variant {
    pub(in crate::backend::gpu::kernel) fn family(&self) -> Family {
        Family::Other(self.regime.name())
    }

    /// Every variant that can run `scan`, the likeliest to be fastest and reproducible first.
    pub fn ranked(scan: &Scan, limits: &Limits) -> Vec<Self> {
        use Regime::{Carry, Fitted, Fixed, ForcedFallback, Rows, SinglePass, Split};
        let plain = |regime| Self { regime, subgroups: false };
        let length = scan.extents()[1];
        let (rows, carry) = (plain(Rows).threads(scan, limits), plain(Carry).threads(scan, limits));
        let rows_fill = rows.line_groups(lines(scan)) >= full_grid(limits) && rows.strided;
        let mut regimes = if length <= rows.tile() || rows_fill {
            vec![Rows, Carry, Split]
        } else if length <= 2 * carry.tile()
            || carry.line_groups(lines(scan)) >= full_grid(limits) / 4
        {
            vec![Carry, Rows, Split]
        } else {
            vec![Split, Carry, Rows]
        };
        if is_strided(scan) {
            return regimes.into_iter().map(plain).collect();
        }
        // A post has no room for the three words of a recurrence's state.
        if scan.op != ScanOp::Linear {
            regimes.insert(1, SinglePass);
            regimes.push(ForcedFallback);
        }
        let forms: &[bool] = if limits.subgroups.is_some() { &[true, false] } else { &[false] };
        let own = regimes
            .into_iter()
            .flat_map(|regime| forms.iter().map(move |&subgroups| Self { regime, subgroups }));
        own.chain([plain(Fitted), plain(Fixed)]).collect()
    }

    pub fn threads(&self, scan: &Scan, limits: &Limits) -> Threads {
        let [_, length, inner] = scan.extents();
        let quads = length.div_ceil(4).next_power_of_two();
        // A recurrence loads two quads for each run, and its states take twice the workgroup memory.
        let is_linear = scan.op == ScanOp::Linear;
        if matches!(self.regime, Regime::Fixed | Regime::Fitted) {
            let depth = PUBLISHED_THREADS.min(limits.threads).ilog2() as i32;
            let log2 = |count: usize| count.next_power_of_two().ilog2() as i32;
            let fitted = (depth + log2(length) - log2(lines(scan))).div_euclid(2).clamp(4, depth);
            let along = 1 << if self.regime == Regime::Fixed { 4 } else { fitted };
            return Threads {
                all: 1 << depth,
                along,
                runs: 1,
                width: if is_linear { 4 } else { 2 },
                strided: false,
            };
        }
        if is_strided(scan) {
            let all = if is_linear { THREADS / 2 } else { THREADS };
            let across = inner
                .div_ceil(4)
                .next_power_of_two()
                .min(if self.regime == Regime::Rows { all } else { 16 });
            return Threads {
                all,
                along: quads.min(all / across),
                runs: 4,
                width: 4,
                strided: true,
            };
        }
        // Eight threads side by side fill a cache line; only then does a thread take more runs.
        let runs = (quads / 8).clamp(1, if is_linear { 2 } else { 4 });
        let along = match self.regime {
            Regime::Rows => (quads / runs).min(32),
            _ if self.is_single_pass() => THREADS,
            _ => (quads / runs).min(THREADS),
        };
        // A single pass is bound by its tiles in a second, so each has 16 bytes to a run in any type.
        // Indices already make up the difference.
        let is_narrow = self.is_single_pass() && !scan.op.has_indices();
        let width = if is_narrow { 16 / scan.dtype.size() } else { 4 };
        Threads { all: THREADS, along, runs, width, strided: false }
    }

    pub(in crate::backend::gpu::kernel) fn is_single_pass(&self) -> bool {
        matches!(self.regime, Regime::SinglePass | Regime::ForcedFallback)
    }

    /// Whether it reads once what the default reads twice.
    pub(in crate::backend::gpu::kernel) fn outruns_default(
        &self,
        scan: &Scan,
        limits: &Limits,
    ) -> bool {
        self.regime == Regime::SinglePass && Self::ranked(scan, limits)[0].regime == Regime::Split
    }

    pub(in crate::backend::gpu::kernel) fn is_candidate(
        &self,
        scan: &Scan,
        limits: &Limits,
    ) -> bool {
        let threads = |regime| Self { regime, ..*self }.threads(scan, limits);
        let (rows, carry, length) =
            (threads(Regime::Rows), threads(Regime::Carry), scan.extents()[1]);
        // A few workgroups that each walk a very long line could outlast a watchdog.
        let brisk = |threads: Threads| {
            length / threads.tile() <= 64 || threads.line_groups(lines(scan)) >= 64
        };
        match self.regime {
            Regime::Rows => brisk(rows),
            Regime::Carry => carry != rows && brisk(carry),
            Regime::Split => {
                length > carry.tile() && carry.line_groups(lines(scan)) < full_grid(limits)
            }
            Regime::SinglePass => length > carry.tile(),
            Regime::ForcedFallback | Regime::Fixed | Regime::Fitted => false,
        }
    }
}

impl Regime {
    fn name(self) -> &'static str {
        match self {
            Self::Rows => "rows",
            Self::Carry => "carry",
            Self::Split => "reduce-then-scan",
            Self::SinglePass => "single-pass",
            Self::ForcedFallback => "single-pass-fallback",
            Self::Fixed => "fixed",
            Self::Fitted => "fitted",
        }
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", self.regime.name(), if self.subgroups { "-subgroup" } else { "" })
    }
}
