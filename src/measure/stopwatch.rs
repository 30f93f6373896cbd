//! Takes anything that can be timed through its warm-up and its samples, and fills its row.

use serde::{Deserialize, Serialize};

use super::pace::Pace;
use super::sampling::{self, Samples};
use super::warnings;
use crate::Result;
use crate::backend::Timing;
use crate::engine::Prepared;
use crate::platform::host::Watch;
use crate::record::{Api, DeviceKind, Row, Warning, WarningKind};
use crate::statistics::{interval, median, spread};

/// A GPU may need 440 ms to raise its clocks, and drops them while the host verifies.
const GPU_WARM_UP_SECONDS: f64 = 0.5;
const CPU_WARM_UP_SECONDS: f64 = 0.1;
/// A shorter step spends much of its time on data that another core wrote in the step before.
const SHORT_STEP_SECONDS: f64 = 0.002;

/// The least executions that an experiment prescribes.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Runs {
    pub warm: usize,
    pub timed: usize,
}

pub(super) trait Subject {
    /// The time of `repeats` executions in a row.
    fn time(&mut self, repeats: usize) -> Result<Timing>;
    /// Spoils the results so far.
    fn poison(&mut self) -> Result<()>;
    fn most_repeats(&self) -> usize {
        1 << 20
    }
    fn steps(&self) -> usize {
        1
    }
}

impl Subject for Prepared {
    fn time(&mut self, repeats: usize) -> Result<Timing> {
        Prepared::time(self, repeats)
    }

    fn poison(&mut self) -> Result<()> {
        Prepared::poison(self)
    }

    fn most_repeats(&self) -> usize {
        self.executable.most_repeats()
    }

    fn steps(&self) -> usize {
        self.main_steps().count()
    }
}

/// Times that count once the result has been verified.
pub(super) struct Observed {
    samples: Samples,
    pub repeats: usize,
    about_host: Vec<Warning>,
    pace: Pace,
    pub tries: usize,
}

pub(super) fn observe(
    subject: &mut dyn Subject,
    kind: DeviceKind,
    runs: Runs,
    budget: f64,
) -> Result<Observed> {
    let least = if kind.is_hardware_gpu() { GPU_WARM_UP_SECONDS } else { CPU_WARM_UP_SECONDS };
    let watch = Watch::start();
    let repeats =
        sampling::warm_up(least.min(5.0 * budget), runs.warm, subject.most_repeats(), |repeats| {
            subject.time(repeats)
        })?;
    // After the warm-up, so that what is verified can only come from the timed runs.
    subject.poison()?;
    let mut pace = Pace::default();
    let samples = sampling::sample(repeats, runs.timed, budget, |repeats| {
        let timing = subject.time(repeats)?;
        if !kind.is_hardware_gpu() {
            if timing.seconds() < SHORT_STEP_SECONDS * (repeats * subject.steps()) as f64 {
                pace.watch_exchange();
            }
            pace.read();
        }
        Ok(timing)
    })?;
    let about_host = watch.warnings(kind);
    Ok(Observed { samples, repeats, about_host, pace, tries: 1 })
}

impl Observed {
    /// Whether something happened that may not happen in another try.
    pub fn is_disturbed(&self) -> bool {
        let passes = |warning: &Warning| warning.kind != WarningKind::Battery;
        self.about_host.iter().any(passes)
            || !warnings::about(&self.samples.seconds, None, false).is_empty()
    }

    /// Each timed execution was `copies` of the case. By its peaks, one takes `least` seconds.
    pub fn fill(self, row: &mut Row, copies: usize, least: Option<f64>) {
        let Samples { mut seconds, clock, stop } = self.samples;
        seconds.iter_mut().for_each(|sample| *sample /= copies as f64);
        let credible = warnings::least_credible(&seconds, least);
        row.median_s = Some(median(&seconds));
        row.min_s = seconds.iter().copied().filter(|&sample| sample >= credible).reduce(f64::min);
        row.spread = (seconds.len() > 1).then(|| spread(&seconds));
        (row.ci_low_s, row.ci_high_s) = interval(&seconds).unzip();
        row.repeats = Some(self.repeats * copies);
        row.tries = Some(self.tries);
        self.pace.fill(row);
        (row.clock, row.stopped) = (Some(clock), Some(stop));
        let is_cpu = row.device == Api::Cpu.name();
        row.warnings = [warnings::about(&seconds, least, is_cpu), self.about_host].concat();
        row.samples_s = seconds;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{Clock, Stop};

    /// A device on which timed sample number `n` takes `each(n)`. It warms up as its first.
    struct Fake<F> {
        each: F,
        sample: Option<usize>,
    }

    impl<F: Fn(usize) -> Timing> Subject for Fake<F> {
        fn time(&mut self, repeats: usize) -> Result<Timing> {
            assert_eq!(repeats, 1);
            self.sample = self.sample.map(|sample| sample + 1);
            Ok((self.each)(self.sample.unwrap_or(1)))
        }

        fn poison(&mut self) -> Result<()> {
            self.sample = Some(0);
            Ok(())
        }
    }

    fn measured(least: Option<f64>, each: impl Fn(usize) -> Timing) -> (Row, Vec<String>) {
        let mut fake = Fake { each, sample: None };
        let mut observed = observe(&mut fake, DeviceKind::Discrete, Runs::default(), 1.0).unwrap();
        observed.about_host.clear();
        let mut row = Row::default();
        observed.fill(&mut row, 1, least);
        let kinds = row.warnings.iter().map(|warning| warning.kind.to_string()).collect();
        (row, kinds)
    }

    fn stamped(seconds: f64) -> Timing {
        Timing::checked(seconds + 1e-4, [7, 7 + (seconds * 1e9).round() as u64], 1.0)
    }

    fn close(found: Option<f64>, expected: f64) -> bool {
        (found.unwrap() / expected - 1.0).abs() < 1e-6
    }

    #[test]
    fn a_steady_series_settles_early_with_no_warning() {
        let (row, kinds) = measured(Some(0.009), |n| stamped(0.011 + 1e-5 * (n % 3) as f64));
        assert!(kinds.is_empty() && close(row.median_s, 0.01101) && close(row.min_s, 0.011));
        assert_eq!((row.stopped, row.clock), (Some(Stop::Settled), Some(Clock::Device)));
        assert_eq!(row.samples_s.len(), 23);
        assert!(row.ci_low_s < row.median_s && row.median_s < row.ci_high_s);
    }

    #[test]
    fn a_rate_that_falls_by_30_percent_halfway_is_drift_and_never_settles() {
        let jitter = |n: usize| 1.0 + 0.05 * (n % 3) as f64;
        let (row, kinds) =
            measured(None, |n| stamped(jitter(n) * if n <= 39 { 0.01 } else { 0.01 / 0.7 }));
        assert!(kinds.contains(&"drift".into()), "{kinds:?}");
        assert!(row.warnings.iter().any(|warning| warning.text.contains("fell by 30%")));
        assert_eq!((row.samples_s.len(), row.stopped), (78, Some(Stop::Budget)));
    }

    #[test]
    fn an_impossibly_fast_sample_is_kept_and_flagged_but_is_not_the_minimum() {
        for (fast, least) in [(1e-5, None), (0.006, Some(0.01))] {
            let (row, kinds) = measured(least, |n| stamped(if n == 5 { fast } else { 0.011 }));
            assert_eq!(kinds, ["impossible-sample"]);
            assert!(close(row.min_s, 0.011) && close(Some(row.samples_s[4]), fast));
        }
    }

    #[test]
    fn a_rate_above_the_ceiling_is_flagged() {
        assert_eq!(measured(Some(0.02), |_| stamped(0.011)).1, ["above-ceiling"]);
    }

    #[test]
    fn zero_or_reversed_timestamps_put_the_whole_row_on_the_wall_clock() {
        for stamps in [[0, 0], [11_000_007, 7]] {
            let (row, _) = measured(None, |n| {
                if n == 4 { Timing::checked(0.0111, stamps, 1.0) } else { stamped(0.011) }
            });
            assert_eq!(row.clock, Some(Clock::Wall));
            assert!(row.samples_s.iter().all(|&sample| close(Some(sample), 0.0111)));
        }
    }

    #[test]
    fn a_scattered_series_is_noisy_and_a_few_long_samples_are_outliers() {
        assert_eq!(measured(None, |n| stamped(0.02 + 0.001 * (n * 4 % 9) as f64)).1, ["noisy"]);
        let stalls = |n| stamped(if n % 5 == 3 { 0.03 } else { 0.011 });
        assert_eq!(measured(None, stalls).1, ["outliers"]);
    }
}
