//! The course of a sustained load.

use serde::{Deserialize, Serialize};

/// A soak: each interval, and what they come to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Soak {
    /// The best FLOP/s that was held for a few intervals near the start.
    pub burst_flops_per_s: Option<f64>,
    /// The median FLOP/s of the last third.
    pub sustained_flops_per_s: Option<f64>,
    /// When the rate fell below 95% of the burst for good.
    pub throttled_at_s: Option<f64>,
    /// In the last third, if power was read.
    pub gflops_per_watt: Option<f64>,
    /// In order.
    pub intervals: Vec<Interval>,
}

/// About a second of a soak.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Interval {
    /// When it ended, from the start of the load.
    pub time_s: f64,
    /// Absent if the result was wrong.
    pub flops_per_s: Option<f64>,
    /// What was wrong with the result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wrong: Option<String>,
    /// In degrees Celsius.
    pub temperature_c: Option<f64>,
    /// Of the cores.
    pub clock_mhz: Option<f64>,
    /// In watts.
    pub power_w: Option<f64>,
}
