//! The result of one case on one device.

use serde::{Deserialize, Serialize};

use crate::names::named;
use crate::tensor::DType;

/// A case's sizes and options. Those at their defaults are left out.
pub type Params = serde_json::Map<String, serde_json::Value>;

/// How a case ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status {
    /// Timed, and the result verified.
    Ok,
    /// The device or the kernel cannot do it.
    Unsupported,
    /// Not tried: too large or too slow.
    Skipped,
    /// A wrong result, or a device error.
    Failed,
}

named!(Status, "status", { Ok => "ok", Unsupported => "unsupported", Skipped => "skipped", Failed => "failed" });

/// One case on one device. Times are seconds for one execution, and absent unless it is ok.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Row {
    /// An id among the record's devices.
    pub device: String,
    /// With `dtype` and `params`, what identifies the case.
    pub op: String,
    /// The working type.
    pub dtype: DType,
    /// Sizes and options.
    pub params: Params,
    /// The variant that ran.
    pub kernel: Option<String>,
    /// What did the work.
    pub arithmetic: Option<String>,
    /// How the case ended.
    pub status: Status,
    /// Why, if it is not ok.
    pub reason: Option<String>,
    /// The relative error that verification found.
    pub error: Option<f64>,
    /// The median sample.
    pub median_s: Option<f64>,
    /// The fastest sample.
    pub min_s: Option<f64>,
    /// Every sample, in order.
    #[serde(default)]
    pub samples_s: Vec<f64>,
    /// The floating-point operations that are executed.
    pub flops: u64,
    /// The bytes of the inputs and the outputs.
    pub bytes: u64,
    /// For Newton-Schulz, the FLOPs of the `polynomial` method.
    pub nominal_flops: Option<u64>,
    /// A robust standard deviation of the samples, over their median.
    pub spread: Option<f64>,
    /// Executions in each sample.
    pub repeats: Option<usize>,
    /// `device` or `wall`.
    pub clock: Option<String>,
    /// Why sampling stopped: `settled` or `budget`.
    pub stopped: Option<String>,
    /// The measured ceiling that binds this case.
    pub ceiling: Option<String>,
    /// The part of that ceiling that it reached.
    pub ceiling_share: Option<f64>,
}

impl Row {
    /// A row with nothing measured.
    pub(crate) fn skipped(device: &str, op: &str, dtype: DType, params: Params) -> Self {
        Self {
            device: device.into(),
            op: op.into(),
            dtype,
            params,
            kernel: None,
            arithmetic: None,
            status: Status::Skipped,
            reason: None,
            error: None,
            median_s: None,
            min_s: None,
            samples_s: vec![],
            flops: 0,
            bytes: 0,
            nominal_flops: None,
            spread: None,
            repeats: None,
            clock: None,
            stopped: None,
            ceiling: None,
            ceiling_share: None,
        }
    }

    /// Executed FLOP/s at the median.
    pub fn flops_per_second(&self) -> Option<f64> {
        Some(self.flops as f64 / self.median_s?)
    }

    /// Bytes per second at the median.
    pub fn bytes_per_second(&self) -> Option<f64> {
        Some(self.bytes as f64 / self.median_s?)
    }

    /// A parameter that is a whole number.
    pub fn number(&self, name: &str) -> Option<u64> {
        self.params.get(name)?.as_u64()
    }

    /// A parameter that is text.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.params.get(name)?.as_str()
    }

    /// The parameters as `m=256 n=256 k=256`.
    pub fn params_text(&self) -> String {
        let pair =
            |(name, value): (&String, &serde_json::Value)| format!("{name}={}", plain(value));
        self.params.iter().map(pair).collect::<Vec<_>>().join(" ")
    }
}

/// A value without JSON's quotes, and nothing for null.
pub(super) fn plain(value: &serde_json::Value) -> String {
    match value {
        serde_json::Value::Null => String::new(),
        serde_json::Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
