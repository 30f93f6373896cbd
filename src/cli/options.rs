//! Flags and value parsers that several commands share.

use clap::{Args, ValueEnum};

use super::print;
use crate::Result;
use crate::engine::{Device, DeviceInfo, DeviceKind, devices, unreached};
use crate::op::{Coefficients, Method, NewtonSchulzOptions};
use crate::tensor::{DType, MAX_DIMENSION};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Format {
    Table,
    Json,
    Csv,
    Markdown,
}

#[derive(Args)]
pub(super) struct Iteration {
    /// How often the polynomial is applied
    #[arg(long, default_value_t = 5, allow_negative_numbers = true)]
    steps: usize,
    /// standard, polar-express, or one triple per step, the last repeating: 'a,b,c;a,b,c'
    #[arg(long, default_value = "standard", allow_hyphen_values = true)]
    coefficients: Coefficients,
    /// A matrix is divided by the larger of its norm and this
    #[arg(long, default_value = "1e-7", allow_negative_numbers = true)]
    epsilon: f32,
}

impl Iteration {
    pub fn options(&self, method: Method) -> NewtonSchulzOptions {
        NewtonSchulzOptions {
            steps: self.steps,
            method,
            coefficients: self.coefficients.clone(),
            epsilon: self.epsilon,
        }
    }
}

pub(super) fn dtype(text: &str) -> Result<DType, String> {
    text.parse()
        .ok()
        .filter(|dtype| DType::FLOATS.contains(dtype))
        .ok_or_else(|| "unknown dtype; use f32, f16 or bf16".into())
}

pub(super) fn size(text: &str) -> Result<usize, String> {
    let size = text.trim().parse().ok().filter(|size| (1..=MAX_DIMENSION).contains(size));
    size.ok_or_else(|| format!("use a whole number from 1 to {MAX_DIMENSION}"))
}

pub(super) fn seconds(text: &str) -> Result<f64, String> {
    let seconds = text.trim().parse().ok().filter(|seconds| (0.001..=3600.0).contains(seconds));
    seconds.ok_or_else(|| "use a number of seconds from 0.001 to 3600".into())
}

/// The devices that a selector names. If it would have taken a GPU and found none, says why.
pub(super) fn find_devices(selector: &str) -> Result<Vec<DeviceInfo>> {
    let found = Device::find(selector)?;
    let wants_gpu = selector
        .split(',')
        .any(|part| ["all", "auto"].contains(&part.trim().to_lowercase().as_str()));
    if wants_gpu {
        missing_gpus(&devices()).into_iter().for_each(print::note);
    }
    Ok(found)
}

/// Why cards on the bus are not listed, or else why no GPU is.
pub(super) fn missing_gpus(listed: &[DeviceInfo]) -> Vec<String> {
    let notes = unreached(listed);
    if notes.is_empty() { why_no_gpu(listed).into_iter().collect() } else { notes }
}

fn why_no_gpu(listed: &[DeviceInfo]) -> Option<String> {
    if listed.iter().any(|device| device.kind.is_hardware_gpu()) {
        return None;
    }
    let software: Vec<_> = listed
        .iter()
        .filter(|device| device.kind == DeviceKind::Software)
        .map(|device| device.id.as_str())
        .collect();
    let cure = "if this machine has one, install its Vulkan driver";
    Some(if software.is_empty() {
        format!(
            "only the CPU is used: no Vulkan, Metal, DX12, OpenGL or OpenCL driver offers a GPU; {cure}"
        )
    } else {
        format!(
            "only the CPU is used: no driver offers a hardware GPU ({cure}), and software adapters run only when named: --device {}",
            software.join(",")
        )
    })
}
