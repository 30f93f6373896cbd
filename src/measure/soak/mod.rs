//! A sustained load in which every execution is verified, an interval at a time.

mod held;
mod load;
mod peak;
mod summary;

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

pub(crate) use self::held::Amount;
use self::held::HeldMemory;
use self::load::Load;
use self::peak::Peak;
pub(crate) use self::summary::summary;
use crate::engine::Device;
use crate::platform::host::Watch;
use crate::platform::sensors::Sensors;
use crate::record::{DeviceInfo, DeviceKind, Interval, Operation, Row, Soak, Warning};
use crate::tensor::DType;
use crate::{Error, Result};

/// Intervals last a second, or less to get this many.
const LEAST_INTERVALS: f64 = 30.0;
/// The load runs for this many times as long as a pass through the held memory takes.
const LOAD_PER_PASS: u32 = 9;
/// The held memory keeps a pattern for this many seconds, or for half of a shorter soak.
const PATTERN_SECONDS: f64 = 30.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub seconds: f64,
    pub dtype: DType,
    pub seed: u64,
    pub memory: Option<Amount>,
    /// Whether a device that cannot hold it goes on without, with a note.
    pub may_hold_none: bool,
    /// When to change one input value on the device for one interval, to test the alarm.
    pub fault_at: Option<f64>,
}

impl Plan {
    /// The row of a soak that never began.
    pub fn row(&self, device: &DeviceInfo) -> Row {
        Row::skipped(&device.id, Operation::Soak, self.dtype, Default::default())
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Progress {
    Interval(Interval),
    /// With what disturbed the host meanwhile.
    Over(Vec<Warning>),
}

/// A soak of one device. Its clock starts with the first interval.
pub(crate) struct Soaking {
    plan: Plan,
    load: Load,
    peak: Peak,
    held: Option<HeldMemory>,
    sensors: Sensors,
    kind: DeviceKind,
    started: Option<(Instant, Watch)>,
    next_pass: Instant,
    pattern_since: f64,
    is_over: bool,
}

impl Soaking {
    /// Gets everything ready, and gives the row so far. Memory that cannot be held is
    /// [`Error::Invalid`].
    pub fn prepare(device: &Device, plan: Plan) -> Result<(Self, Row)> {
        let interval = (plan.seconds / LEAST_INTERVALS).min(1.0);
        let (load, mut row) = Load::new(device, plan.dtype, plan.seed, interval)?;
        let peak = Peak::measure(device, plan.dtype, load.matrix_dtype())?;
        let held = plan.memory.map(|amount| HeldMemory::new(device, amount, plan.seed));
        let held = match held {
            Some(Err(Error::Invalid(cause))) if plan.may_hold_none => {
                device.note(format!("the soak holds no memory: {cause}"));
                None
            }
            held => held.transpose()?,
        };
        row.soak = Some(Box::new(Soak {
            peak_flops_per_s: peak.flops_per_s(),
            held_bytes: held.as_ref().map(HeldMemory::bytes),
            ..Soak::default()
        }));
        let soaking = Self {
            plan,
            load,
            peak,
            held,
            sensors: Sensors::of(device.info(), "/".as_ref()),
            kind: device.info().kind,
            started: None,
            next_pass: Instant::now(),
            pattern_since: 0.0,
            is_over: false,
        };
        Ok((soaking, row))
    }

    /// Runs the next interval, if there is one.
    pub fn interval(&mut self) -> Result<Progress> {
        if self.is_over {
            let warnings = self.started.take().map(|(_, watch)| watch.warnings(self.kind));
            return Ok(Progress::Over(warnings.unwrap_or_default()));
        }
        let started = self.started.get_or_insert_with(|| (Instant::now(), Watch::start())).0;
        let is_faulty = self.plan.fault_at.take_if(|at| *at <= started.elapsed().as_secs_f64());
        // Read under load, not in the pause for verification.
        let halfway = Duration::from_secs_f64(self.load.seconds().min(1.0) / 2.0);
        let (rate, mut interval) = std::thread::scope(|scope| {
            let reader = scope.spawn(|| {
                std::thread::sleep(halfway);
                self.sensors.read()
            });
            (self.load.run(is_faulty.is_some()), reader.join().unwrap_or_default())
        });
        interval.time_s = started.elapsed().as_secs_f64();
        self.is_over = interval.time_s >= self.plan.seconds && self.plan.fault_at.is_none();
        let rate = rate.and_then(|rate| self.peak.possible_rate(rate, || self.load.run(false)));
        let mut faults = Vec::new();
        for outcome in [rate.map(Some), self.pass_if_due(&mut interval).map(|()| None)] {
            match outcome {
                Ok(rate) => interval.flops_per_s = interval.flops_per_s.or(rate),
                Err(Error::WrongResult(fault)) => faults.push(fault),
                Err(error) => return Err(error),
            }
        }
        if !faults.is_empty() {
            (interval.flops_per_s, interval.wrong) = (None, Some(faults.join("; ")));
        }
        Ok(Progress::Interval(interval))
    }

    /// The last interval always ends with a pass, so that nothing goes unseen.
    fn pass_if_due(&mut self, interval: &mut Interval) -> Result<()> {
        let began = Instant::now();
        let is_due = self.is_over || began >= self.next_pass;
        let Some(held) = self.held.as_mut().filter(|_| is_due) else { return Ok(()) };
        let verdict = held.check();
        interval.checked_memory = true;
        self.next_pass = Instant::now() + LOAD_PER_PASS * began.elapsed();
        let lasts = PATTERN_SECONDS.min(self.plan.seconds / 2.0);
        // A new pattern also keeps one flipped bit from being found again.
        if !self.is_over && (verdict.is_err() || interval.time_s >= self.pattern_since + lasts) {
            self.pattern_since = interval.time_s;
            held.write_next_pattern()?;
        }
        verdict
    }
}
