//! Measures cases on a device: tune, warm up, poison, sample, verify.

use super::ceilings::{self, Ceilings};
use super::sampling::{self, Stop};
use super::statistics::{median, spread};
use super::suites::{Entry, Suite};
use super::{Case, Effort, tune};
use crate::Result;
use crate::engine::{Device, KernelChoice};
use crate::op::Op;
use crate::record::{Row, Status};
use crate::verify::Verifier;

/// A GPU may need 440 ms to raise its clocks, and drops them while the host verifies.
const GPU_WARM_UP_SECONDS: f64 = 0.5;
const CPU_WARM_UP_SECONDS: f64 = 0.1;

/// How cases are measured.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// Of all inputs.
    pub seed: u64,
    /// The seconds for which one case is sampled, unless its noise settles sooner.
    pub sample_time: f64,
    /// Whether shapes with no entry in the tuning cache are tuned first.
    pub tune: bool,
    /// Whether the device's ceilings are measured, and each row given its share.
    pub ceilings: bool,
    /// A kernel for every case that does not force its own.
    pub kernel: Option<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self { seed: 1, sample_time: 1.0, tune: true, ceilings: true, kernel: None }
    }
}

/// What happens during a suite.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A case is about to be measured.
    Starting {
        /// Its row, still empty.
        row: &'a Row,
        /// How many of this device's cases are behind.
        done: usize,
        /// How many it has at most.
        total: usize,
    },
    /// A case has ended.
    Finished(&'a Row),
    /// Something that the user should know.
    Note(String),
}

/// Measures cases. Use one for all devices, so that they share references.
///
/// ```
/// use tilemark::measure::{Bench, Case, Settings};
/// use tilemark::op::{Matmul, Op, ProductShape};
/// use tilemark::record::Status;
/// use tilemark::{DType, Device};
///
/// let mut settings = Settings::default();
/// settings.sample_time = 0.05;
/// let case = Case::new(Op::Matmul(Matmul::new(ProductShape::new(128, 128, 128, DType::F32))));
/// let row = Bench::new(settings).measure(&Device::open("cpu")?, &case);
/// assert_eq!(row.status, Status::Ok);
/// # Ok::<(), tilemark::Error>(())
/// ```
pub struct Bench {
    settings: Settings,
    verifier: Verifier,
}

impl Bench {
    /// A bench with these settings.
    pub fn new(settings: Settings) -> Self {
        Self { settings, verifier: Verifier::default() }
    }

    /// Measures one case. Whatever goes wrong is in the row's status and reason.
    pub fn measure(&mut self, device: &Device, case: &Case) -> Row {
        self.measure_against(device, case, &Ceilings::default())
    }

    /// Measures the device's ceilings and then a suite.
    pub fn run(&mut self, device: &Device, suite: &Suite, mut report: impl FnMut(Event)) {
        let probes = if self.settings.ceilings { ceilings::probes(device) } else { vec![] };
        let mut ceilings = Ceilings::default();
        for (done, &probe) in probes.iter().enumerate() {
            let unfitted = Case::new(Op::Probe(probe));
            report(Event::Starting {
                row: &unfitted.row(device.info()),
                done,
                total: probes.len(),
            });
            let row = match ceilings::fit_rounds(device, probe) {
                Ok(probe) => self.measure(device, &Case::new(Op::Probe(probe))),
                Err(error) => unfitted.ended(device.info(), &error),
            };
            report(Event::Finished(&row));
            ceilings.0.push(row);
        }

        let (entries, note) = suite.entries(device.info(), ceilings.vector());
        note.into_iter().for_each(|note| report(Event::Note(note)));
        // The work and the time of the last case, if the next may depend on them.
        let mut previous: Option<(f64, f64)> = None;
        for (done, entry) in entries.iter().enumerate() {
            let case = self.forced(entry.case());
            let mut row = case.row(device.info());
            let work = row.flops as f64;
            match entry {
                Entry::Skipped(_, reason) => row.reason = Some(reason.clone()),
                Entry::IfQuick(_, limit)
                    if previous
                        .is_none_or(|(earlier, seconds)| seconds * work / earlier > *limit) =>
                {
                    continue;
                }
                _ => {
                    report(Event::Starting { row: &row, done, total: entries.len() });
                    row = self.measure_against(device, &case, &ceilings);
                }
            }
            previous = row.median_s.map(|seconds| (work, seconds));
            device.take_notes().into_iter().for_each(|note| report(Event::Note(note)));
            report(Event::Finished(&row));
        }
    }

    fn forced(&self, case: &Case) -> Case {
        match (&self.settings.kernel, &case.kernel) {
            (Some(name), KernelChoice::Auto | KernelChoice::Fastest) => {
                case.clone().with_kernel(name)
            }
            _ => case.clone(),
        }
    }

    fn measure_against(&mut self, device: &Device, case: &Case, ceilings: &Ceilings) -> Row {
        let mut row = case.row(device.info());
        match self.fill(device, case, ceilings, &mut row) {
            Ok(()) => row,
            Err(error) => Row { kernel: row.kernel, ..case.ended(device.info(), &error) },
        }
    }

    /// Times go into the row only once the result has been verified.
    fn fill(
        &mut self,
        device: &Device,
        case: &Case,
        ceilings: &Ceilings,
        row: &mut Row,
    ) -> Result<()> {
        let inputs = case.inputs(device, self.settings.seed)?;
        if self.settings.tune && !matches!(case.kernel, KernelChoice::Named(_)) {
            tune(device, &case.op, Effort::Brief)?;
        }
        let mut prepared = case.prepare(device, &inputs)?;
        row.kernel = Some(match &case.op {
            Op::NewtonSchulz(iteration) => format!("{}: {}", iteration.method(), prepared.kernel()),
            _ => prepared.kernel(),
        });

        let budget = self.settings.sample_time;
        let warm_up = if device.info().kind.is_hardware_gpu() {
            GPU_WARM_UP_SECONDS
        } else {
            CPU_WARM_UP_SECONDS
        };
        let repeats = sampling::warm_up(warm_up.min(budget), prepared.most_repeats(), |repeats| {
            prepared.time(repeats)
        })?;
        // After the warm-up, so that what is verified can only come from the timed runs.
        prepared.poison()?;
        let samples = sampling::sample(repeats, budget, |repeats| prepared.time(repeats))?;
        row.error = Some(self.verifier.check(&case.op, &inputs, &prepared.download()?)?);
        row.arithmetic = Some(prepared.arithmetic()?);

        row.status = Status::Ok;
        row.median_s = Some(median(&samples.seconds));
        row.min_s = samples.seconds.iter().copied().reduce(f64::min);
        row.spread = (samples.seconds.len() > 1).then(|| spread(&samples.seconds));
        row.repeats = Some(repeats);
        row.clock = Some(samples.clock.to_string());
        row.stopped = Some(if samples.stop == Stop::Settled { "settled" } else { "budget" }.into());
        row.samples_s = samples.seconds;
        (row.ceiling, row.ceiling_share) = ceilings
            .share(case, row, prepared.matrix_dtype())
            .map(|(name, share)| (name.into(), share))
            .unzip();
        Ok(())
    }
}
