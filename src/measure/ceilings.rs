//! A device's own peaks, and each result's share of the one that binds it.

use super::Case;
use super::sampling::SAMPLE_SECONDS;
use crate::Result;
use crate::engine::{Device, DeviceKind};
use crate::gpu::kernel::SUBMISSION_SECONDS;
use crate::op::{Op, Probe, ProbeKind};
use crate::record::Row;
use crate::tensor::DType;

/// With this much arithmetic, no device waits for a probe's loads and stores.
const FLOPS_PER_BYTE: f64 = 1024.0;

/// The probes for a device. Those that count rounds still need [`fit_rounds`].
pub(super) fn probes(device: &Device) -> Vec<Probe> {
    let kind = device.info().kind;
    // Several times the largest caches: 256 MiB on an MI300, and 128 MiB on a desktop CPU.
    let stream_bytes: usize = match kind {
        DeviceKind::Discrete => 1 << 30,
        DeviceKind::Software => 256 << 20,
        _ => 512 << 20,
    };
    // Enough workgroups to fill any GPU many times over; on the CPU, few enough for its cache.
    let rows = match kind {
        DeviceKind::Discrete => 4096,
        DeviceKind::Integrated => 1024,
        _ => 24 * rayon::current_num_threads(),
    };
    let rounds = Probe::ROUND_STEP;
    let units = device.limits().into_iter().flat_map(|limits| &limits.matrix_units);
    let arithmetic =
        units.map(|unit| ProbeKind::Matrix { rounds, side: unit.side as u32, dtype: unit.dtype });
    let arithmetic = [ProbeKind::MultiplyAdd { rounds }]
        .into_iter()
        .chain(arithmetic)
        .map(|kind| Probe { kind, rows });
    let streams = [ProbeKind::Read, ProbeKind::Copy]
        .map(|kind| Probe { kind, rows: stream_bytes / (4 * Probe::COLS) });
    arithmetic.chain(streams).collect()
}

/// Doubles the rounds until a run takes long enough for its loads and stores not to count.
pub(super) fn fit_rounds(device: &Device, mut probe: Probe) -> Result<Probe> {
    if probe.rounds() == 0 {
        return Ok(probe);
    }
    let input = device.upload(&crate::Array::zeros(&[probe.rows, Probe::COLS], DType::F32)?)?;
    loop {
        let mut prepared = device.prepare(&Op::Probe(probe), &[&input], &Default::default())?;
        let seconds = prepared.time_once_warm()?;
        let arithmetic_bound = Op::Probe(probe).recipe()?.flops()
            >= FLOPS_PER_BYTE * 2.0 * input.spec().bytes() as f64;
        let (ProbeKind::MultiplyAdd { rounds } | ProbeKind::Matrix { rounds, .. }) =
            &mut probe.kind
        else {
            return Ok(probe);
        };
        if (arithmetic_bound && seconds >= SAMPLE_SECONDS)
            || seconds >= SUBMISSION_SECONDS
            || *rounds == Probe::MAX_ROUNDS
        {
            return Ok(probe);
        }
        *rounds *= 2;
    }
}

/// The ok rows of a device's probes.
#[derive(Default)]
pub(super) struct Ceilings(pub Vec<Row>);

impl Ceilings {
    /// The vector units' FLOP/s.
    pub fn vector(&self) -> Option<f64> {
        self.best("vector", DType::F32, Row::flops_per_second)
    }

    /// The name of the ceiling that allows the case the least speed, and the row's share of it.
    /// `matrix` is the type that matrix units multiplied, if they did the work.
    pub fn share(
        &self,
        case: &Case,
        row: &Row,
        matrix: Option<DType>,
    ) -> Option<(&'static str, f64)> {
        let memory = |name| {
            Some((
                name,
                row.bytes_per_second()? / self.best(name, DType::F32, Row::bytes_per_second)?,
            ))
        };
        match &case.op {
            Op::Probe(_) => None,
            Op::Scan(_) => memory("copy"),
            _ => {
                let name = if matrix.is_some() { "matrix" } else { "vector" };
                let peak = self.best(name, matrix.unwrap_or(DType::F32), Row::flops_per_second)?;
                let (arithmetic, memory) =
                    ((name, row.flops_per_second()? / peak), memory("read")?);
                Some(if memory.1 > arithmetic.1 { memory } else { arithmetic })
            }
        }
    }

    fn best(&self, name: &str, dtype: DType, rate: fn(&Row) -> Option<f64>) -> Option<f64> {
        self.0
            .iter()
            .filter(|row| row.text("of") == Some(name) && row.dtype == dtype)
            .filter_map(rate)
            .reduce(f64::max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::op::{Matmul, ProductShape, Scan, ScanOp};

    #[test]
    fn a_row_gets_its_share_of_the_ceiling_that_binds_it() {
        let row = |of: &str, dtype, flops, bytes| {
            let params = [("of".to_owned(), of.into())].into_iter().collect();
            Row { flops, bytes, median_s: Some(1.0), ..Row::skipped("", "", dtype, params) }
        };
        let (f32, f16) = (DType::F32, DType::F16);
        let ceilings = Ceilings(vec![
            row("vector", f32, 100, 0),
            row("matrix", f16, 1000, 0),
            row("read", f32, 0, 10),
            row("copy", f32, 0, 8),
        ]);
        let matmul = Case::new(Op::Matmul(Matmul::new(ProductShape::new(1, 1, 1, f16))));
        assert_eq!(ceilings.share(&matmul, &row("", f16, 80, 1), None), Some(("vector", 0.8)));
        assert_eq!(
            ceilings.share(&matmul, &row("", f16, 500, 1), Some(f16)),
            Some(("matrix", 0.5))
        );
        assert_eq!(ceilings.share(&matmul, &row("", f16, 20, 9), None), Some(("read", 0.9)));
        assert_eq!(ceilings.share(&matmul, &row("", f32, 20, 9), Some(f32)), None);
        let scan = Case::new(Op::Scan(Scan::rows(ScanOp::Sum, 1, 1, f32)));
        assert_eq!(ceilings.share(&scan, &row("", f32, 1, 6), None), Some(("copy", 0.75)));
    }
}
