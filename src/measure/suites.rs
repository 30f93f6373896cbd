//! The sets of cases that `bench` runs.

use super::Case;
use crate::engine::DeviceInfo;
use crate::op::{
    Matmul, Method, NewtonSchulz, NewtonSchulzOptions, Op, ProductShape, Scan, ScanOp,
};
use crate::tensor::DType;

/// The ladders of the quick suite. They are fixed, so that any two machines share some rungs.
const MATMUL_LADDER: [usize; 6] = [256, 512, 1024, 2048, 4096, 8192];
const NEWTON_SCHULZ_LADDER: [[usize; 2]; 4] = [[128, 512], [256, 1024], [768, 3072], [1536, 6144]];
const SCAN_LADDER: [[usize; 2]; 4] = [[256, 4096], [2, 4_194_304], [1024, 32_768], [4096, 32_768]];
/// Every device runs this many rungs of each ladder.
const COMMON_RUNGS: usize = 2;
/// A higher rung is run if the one below predicts at most these many seconds an execution.
const QUICK_PRODUCT_SECONDS: f64 = 0.3;
const QUICK_SCAN_SECONDS: f64 = 0.02;

/// The rows and the columns of the published scan grid, its two odd sizes included.
pub const SCAN_GRID: [usize; 13] =
    [2, 8, 32, 128, 512, 1024, 2048, 4096, 8096, 16_348, 65_536, 262_144, 1_048_576];

/// The published Muon experiment: this many matrices of this shape.
const MUON_COUNT: usize = 18;
const MUON_SHAPE: [usize; 2] = [768, 3072];
/// It is scaled down until the device's ceiling would do them all in this many seconds.
const MUON_SECONDS: f64 = 1.0;

/// A set of cases.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Suite {
    /// All three operations, at sizes that adapt to the device.
    Quick {
        /// Each is run in each of these.
        dtypes: Vec<DType>,
    },
    /// Newton-Schulz by method, steps and schedule.
    Muon {
        /// Each is run in each of these.
        dtypes: Vec<DType>,
        /// In place of the published shape, which is scaled down for slow devices.
        shape: Option<[usize; 2]>,
    },
    /// Scans on [`SCAN_GRID`], with the `fixed` baseline beside each on a GPU.
    ScanGrid {
        /// Each is run in each of these.
        dtypes: Vec<DType>,
        /// The operation.
        op: ScanOp,
        /// Larger cells are skipped. The default is 2^30 on a real GPU, and otherwise 2^24.
        max_elements: Option<usize>,
    },
    /// Exactly these.
    Cases(Vec<Case>),
}

/// A case, and whether it is run.
pub(super) enum Entry {
    Always(Case),
    /// If the case before it predicts at most these many seconds an execution. If not, no row.
    IfQuick(Case, f64),
    Skipped(Case, String),
}

impl Entry {
    pub fn case(&self) -> &Case {
        let (Self::Always(case) | Self::IfQuick(case, _) | Self::Skipped(case, _)) = self;
        case
    }
}

impl Suite {
    /// Every case that the suite might run on a device.
    pub fn cases(&self, device: &DeviceInfo) -> Vec<Case> {
        self.entries(device, None).0.iter().map(|entry| entry.case().clone()).collect()
    }

    /// The entries for a device whose vector units reach `peak` FLOP/s, and a note if they are
    /// scaled down.
    pub(super) fn entries(
        &self,
        device: &DeviceInfo,
        peak: Option<f64>,
    ) -> (Vec<Entry>, Option<String>) {
        match self {
            Self::Quick { dtypes } => (quick(dtypes), None),
            Self::Muon { dtypes, shape: Some(shape) } => (muon(dtypes, *shape), None),
            Self::Muon { dtypes, shape: None } => {
                let flops = |[rows, cols]: [usize; 2]| {
                    MUON_COUNT as f64 * NewtonSchulz::new(rows, cols, DType::F32).nominal_flops()
                };
                let mut shape = MUON_SHAPE;
                while shape[0] > 48 && peak.is_some_and(|peak| flops(shape) / peak > MUON_SECONDS) {
                    shape = shape.map(|side| side / 2);
                }
                let ([rows, cols], [full_rows, full_cols]) = (shape, MUON_SHAPE);
                let note = format!(
                    "{} is slow, so muon is scaled down to {rows}x{cols}; --rows {full_rows} --cols {full_cols} runs it in full",
                    device.id
                );
                (muon(dtypes, shape), (shape != MUON_SHAPE).then_some(note))
            }
            Self::ScanGrid { dtypes, op, max_elements } => {
                let most = max_elements.unwrap_or(if device.kind.is_hardware_gpu() {
                    1 << 30
                } else {
                    1 << 24
                });
                (scan_grid(dtypes, *op, most, device.backend() != "cpu"), None)
            }
            Self::Cases(cases) => (cases.iter().cloned().map(Entry::Always).collect(), None),
        }
    }
}

fn quick(dtypes: &[DType]) -> Vec<Entry> {
    let mut entries = Vec::new();
    let mut climb = |rungs: &[Op], limit: f64| {
        let cases = rungs.iter().cloned().map(Case::new).enumerate();
        entries.extend(cases.map(|(rung, case)| {
            if rung < COMMON_RUNGS { Entry::Always(case) } else { Entry::IfQuick(case, limit) }
        }));
    };
    for &dtype in dtypes {
        climb(
            &MATMUL_LADDER
                .map(|side| Op::Matmul(Matmul::new(ProductShape::new(side, side, side, dtype)))),
            QUICK_PRODUCT_SECONDS,
        );
    }
    for &dtype in dtypes {
        climb(
            &NEWTON_SCHULZ_LADDER
                .map(|[rows, cols]| Op::NewtonSchulz(NewtonSchulz::new(rows, cols, dtype))),
            QUICK_PRODUCT_SECONDS,
        );
    }
    for &dtype in dtypes {
        climb(
            &SCAN_LADDER.map(|[rows, cols]| Op::Scan(Scan::rows(ScanOp::Sum, rows, cols, dtype))),
            QUICK_SCAN_SECONDS,
        );
    }
    entries
}

fn muon(dtypes: &[DType], [rows, cols]: [usize; 2]) -> Vec<Entry> {
    let mut entries = Vec::new();
    for &dtype in dtypes {
        for steps in [4, 5] {
            for &method in Method::ALL.iter().filter(|&&method| method != Method::Auto) {
                let options = NewtonSchulzOptions { steps, method, ..Default::default() };
                let alone = NewtonSchulz { options, ..NewtonSchulz::new(rows, cols, dtype) };
                let chained = [1, 2, 3].map(|chains| NewtonSchulz {
                    count: MUON_COUNT,
                    chains,
                    ..alone.clone()
                });
                let batched = NewtonSchulz { batch: vec![MUON_COUNT], ..alone.clone() };
                let all = [alone].into_iter().chain(chained).chain([batched]);
                entries.extend(
                    all.map(|iteration| Entry::Always(Case::new(Op::NewtonSchulz(iteration)))),
                );
            }
        }
    }
    entries
}

fn scan_grid(dtypes: &[DType], op: ScanOp, most: usize, with_baseline: bool) -> Vec<Entry> {
    let mut entries = Vec::new();
    for &dtype in dtypes {
        for (rows, cols) in
            SCAN_GRID.into_iter().flat_map(|rows| SCAN_GRID.map(|cols| (rows, cols)))
        {
            let case = Case::new(Op::Scan(Scan::rows(op, rows, cols, dtype)));
            if rows * cols > most {
                entries.push(Entry::Skipped(
                    case,
                    format!("more than {most} elements; --max-elements raises the limit"),
                ));
                continue;
            }
            entries.extend(with_baseline.then(|| Entry::Always(case.clone().with_kernel("fixed"))));
            entries.push(Entry::Always(case));
        }
    }
    entries
}

/// Shapes that stand for the classes that people most often meet. `tune` takes these by default.
pub fn tuning_ops(dtype: DType) -> Vec<Op> {
    let product = |[m, n, k]: [usize; 3], transpose_b| {
        Op::Matmul(Matmul::new(ProductShape { transpose_b, ..ProductShape::new(m, n, k, dtype) }))
    };
    let squares = MATMUL_LADDER[..5].iter().map(|&side| product([side; 3], false));
    let thin = [4, 16, 64].map(|n| product([4096, n, 4096], false));
    let layers =
        [[1, 4096, 4096], [16, 4096, 4096], [2048, 8192, 8192]].map(|shape| product(shape, true));
    let muon = Op::NewtonSchulz(NewtonSchulz::new(MUON_SHAPE[0], MUON_SHAPE[1], dtype));
    let scans =
        SCAN_LADDER.map(|[rows, cols]| Op::Scan(Scan::rows(ScanOp::Sum, rows, cols, dtype)));
    squares
        .chain(thin)
        .chain(layers)
        .chain([product([64, 64, 65_536], false), muon])
        .chain(scans)
        .collect()
}
