//! Keeps drivers in child processes, so that one that crashes or hangs costs only one case.

mod listing;
mod process;
mod protocol;
mod serve;

pub(super) use listing::list;
pub(super) use process::Fault;
pub(super) use protocol::Request;
use serde::de::DeserializeOwned;
pub(super) use serve::serve;

pub(super) use self::process::LAUNCHER;
use self::process::Process;
use super::print;
use crate::backend::Feature;
use crate::measure::{Measured, Settings, Task, Work};
use crate::record::{DeviceInfo, DeviceKind, Operation, Row, Status, Warning, WarningKind};
use crate::tensor::DType;
use crate::{Error, Result};

/// Seconds for a driver to start or to compile a kernel, beyond the work itself.
pub(super) const TIMEOUT: f64 = 120.0;
/// A device that loses this many workers in a row is given up.
const MOST_LOSSES: usize = 3;

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::Device(fault.to_string())
    }
}

/// Some devices in a process that is replaced whenever it fails.
#[derive(Default)]
pub(super) struct Worker {
    devices: Vec<DeviceInfo>,
    settings: Settings,
    /// What has crashed or was refused, by device.
    without: Vec<(String, Feature)>,
    /// No request has been answered since the last feature was blamed.
    blame_is_unproven: bool,
    losses: usize,
    process: Option<Process>,
}

impl Worker {
    pub fn new(devices: &[DeviceInfo], settings: &Settings) -> Self {
        Self { devices: devices.to_vec(), settings: settings.clone(), ..Self::default() }
    }

    /// The features that have crashed or were refused.
    pub fn lost_features(&self) -> Vec<Feature> {
        self.without.iter().map(|&(_, feature)| feature).collect()
    }

    pub fn process_id(&self) -> Option<u32> {
        self.process.as_ref().map(Process::id)
    }

    pub fn is_given_up(&self) -> bool {
        self.losses >= MOST_LOSSES
    }

    /// Sends a request. If an optional feature crashes, later requests go without it.
    pub fn call<T: DeserializeOwned>(
        &mut self,
        request: &Request,
        timeout: f64,
    ) -> Result<T, Fault> {
        let mut process = self.process.take().map_or_else(|| self.open(timeout), Ok)?;
        process.has_driver = self.devices.iter().any(|device| device.kind != DeviceKind::Cpu);
        process.send(request);
        let mut answer = process.answer(timeout);
        let was_unproven = std::mem::take(&mut self.blame_is_unproven);
        match &mut answer {
            Ok(_) => self.process = Some(process),
            Err(Fault::Lost { reason, suspect: Some(suspect), .. }) => {
                let (device, feature) = (&suspect.device, suspect.feature);
                *reason = format!("{reason}; it was using {feature}");
                print::note(format!("{device} goes on without {feature}: {reason}"));
                self.without.push((device.clone(), feature));
                self.blame_is_unproven = true;
            }
            Err(Fault::Lost { .. }) if was_unproven => {
                let (device, feature) = self.without.pop().expect("one was blamed");
                print::note(format!(
                    "{device} also fails without {feature}, so it uses them again"
                ));
            }
            Err(_) => {}
        }
        answer
    }

    /// As [`Worker::call`], but after the crash of an optional feature it asks again.
    pub fn insist<T: DeserializeOwned>(
        &mut self,
        request: &Request,
        timeout: f64,
    ) -> Result<T, Fault> {
        loop {
            match self.call(request, timeout) {
                Err(Fault::Lost { suspect: Some(_), .. }) => {}
                answer => return answer,
            }
        }
    }

    /// Does a task once. A worker that is lost gives the fault and its failed row.
    pub fn perform(&mut self, task: &Task, timeout: f64) -> Result<Measured, (Fault, Box<Row>)> {
        match self.call::<Measured>(&Request::Perform(task.clone()), timeout) {
            Ok(mut measured) => {
                self.losses = 0;
                if measured.device_failed {
                    self.process = None;
                }
                if matches!(task.work, Work::Case(_)) {
                    self.mark(&mut measured.row);
                }
                Ok(measured)
            }
            Err(fault) => {
                self.losses += 1;
                if self.losses == MOST_LOSSES && !matches!(fault, Fault::Interrupted) {
                    let id = &self.devices[0].id;
                    print::note(format!("{id} is given up after {MOST_LOSSES} failures in a row"));
                }
                let mut row = task.row(&DeviceInfo::joint(&self.devices));
                (row.status, row.reason) = (Status::Failed, Some(fault.to_string()));
                row.warnings.extend(fault.warning());
                if let Fault::Lost { suspect: Some(suspect), .. } = &fault {
                    row.kernel = Some(suspect.kernel.clone());
                }
                Err((fault, Box::new(row)))
            }
        }
    }

    /// Warns in an ok row that a feature which could have served it was lost.
    pub fn mark(&self, row: &mut Row) {
        let serves = |feature| match feature {
            Feature::MatrixUnits => !row.is_streaming(),
            Feature::Warpgroups => row.needs_matrix_units(),
            Feature::RetypedMatrices => row.needs_matrix_units() && row.dtype != DType::F16,
            Feature::Subgroups => row.op != Operation::Add,
            Feature::Timestamps => false,
        };
        let lost = self.lost_features().into_iter().rfind(|&feature| serves(feature));
        if let (Some(feature), Status::Ok) = (lost, row.status) {
            let text = format!("measured without {feature}, on which the driver failed; update it");
            row.warnings.push(Warning::new(WarningKind::LostFeature, text));
        }
    }

    fn open(&mut self, timeout: f64) -> Result<Process, Fault> {
        let mut process = Process::start(|_| {})?;
        let Self { devices, without, settings, .. } = self;
        process.send(&Request::Open {
            devices: devices.clone(),
            without: without.clone(),
            settings: settings.clone(),
        });
        // The last stays last, in case its blame is taken back.
        without.splice(..0, process.answer::<Vec<_>>(timeout)?);
        Ok(process)
    }
}
