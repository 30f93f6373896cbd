//! The rate that a soak cannot honestly pass.

use crate::engine::Device;
use crate::measure::{Bench, Settings, Task, Work, probes};
use crate::op::ProbeKind;
use crate::record::Status;
use crate::tensor::DType;
use crate::{Error, Result};

const SAMPLE_SECONDS: f64 = 0.1;
/// Clocks move by this much between one measurement and the next.
const SLACK: f64 = 1.25;
/// On a shared device, the load can catch a quiet moment that every probe missed. So both get this
/// many more tries, in turn.
const APPEALS: usize = 3;

pub(super) struct Peak {
    device: Device,
    /// The type that matrix units multiply, if they do the work.
    matrix: Option<DType>,
    dtype: DType,
    flops_per_s: Option<f64>,
    appeals_left: usize,
}

impl Peak {
    pub fn measure(device: &Device, dtype: DType, matrix: Option<DType>) -> Result<Self> {
        let mut peak = Self {
            device: device.clone(),
            matrix,
            dtype,
            flops_per_s: None,
            appeals_left: APPEALS,
        };
        peak.raise().map(|()| peak)
    }

    /// Absent if the device cannot run the probe.
    pub fn flops_per_s(&self) -> Option<f64> {
        self.flops_per_s
    }

    /// The rate if the peak allows it, or else one from `run_again` that it does. Fails for rates
    /// that the device cannot have reached, however right their results look.
    pub fn possible_rate(
        &mut self,
        mut rate: f64,
        mut run_again: impl FnMut() -> Result<f64>,
    ) -> Result<f64> {
        while let Some(peak) = self.flops_per_s.filter(|&peak| rate > SLACK * peak) {
            let Some(left) = self.appeals_left.checked_sub(1) else {
                return Err(Error::WrongResult(format!(
                    "the rate is {:.1} times the measured peak, so the device cannot have done the work",
                    rate / peak
                )));
            };
            self.appeals_left = left;
            self.raise()?;
            rate = run_again()?;
        }
        self.appeals_left = APPEALS;
        Ok(rate)
    }

    fn raise(&mut self) -> Result<()> {
        let mut bench = Bench::new(Settings::default().with_sample_time(SAMPLE_SECONDS));
        for probe in probes::probes(self.device.info()) {
            let is_own = match probe.kind {
                ProbeKind::MultiplyAdd { dtype, .. } => {
                    self.matrix.is_none() && dtype == self.dtype.on_vector_units()
                }
                ProbeKind::Matrix { dtype, .. } => self.matrix == Some(dtype),
                ProbeKind::Read | ProbeKind::Copy => false,
            };
            if !is_own {
                continue;
            }
            let task = Task::new(Work::Peak(probe));
            let row = bench.perform(std::slice::from_ref(&self.device), &task).row;
            if row.status == Status::Failed {
                let reason = row.reason.unwrap_or_default();
                return Err(Error::Device(format!("the probe of its peak failed: {reason}")));
            }
            let best = row.min_s.map(|seconds| row.flops as f64 / seconds);
            self.flops_per_s = self.flops_per_s.into_iter().chain(best).reduce(f64::max);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn understated() -> Peak {
        let device = Device::open("cpu").unwrap();
        Peak { device, matrix: None, dtype: DType::F32, flops_per_s: Some(1.0), appeals_left: 1 }
    }

    #[test]
    fn a_peak_that_was_understated_is_measured_again() {
        assert_eq!(understated().possible_rate(1e3, || Ok(1e3)).unwrap(), 1e3);
    }

    #[test]
    fn a_rate_above_the_peak_is_never_kept_and_fails_only_if_it_recurs() {
        assert_eq!(understated().possible_rate(1e18, || Ok(1e3)).unwrap(), 1e3);
        let error = understated().possible_rate(1e18, || Ok(1e18)).unwrap_err();
        assert!(error.to_string().contains("times the measured peak"), "{error}");
    }

    #[test]
    fn a_wrong_result_in_the_second_run_counts() {
        let outcome = understated().possible_rate(1e3, || Err(Error::WrongResult("a bit".into())));
        assert!(matches!(outcome, Err(Error::WrongResult(fault)) if fault == "a bit"));
    }
}
