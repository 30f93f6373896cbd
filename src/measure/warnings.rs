//! What a series of samples says against itself.

use crate::record::{Warning, WarningKind};
use crate::statistics::{drift, interval, median, quantile, spread};

/// A median whose confidence interval reaches further than this is noisy.
const NOISY_REACH: f64 = 0.05;
/// A sample this many times the median is an outlier, and this share of them is worth a warning.
const OUTLIER: f64 = 1.5;
const OUTLIER_SHARE: f64 = 0.1;
/// A peak is a median too, so a median may pass it by this much, and one sample by more.
const MEDIAN_SLACK: f64 = 1.1;
const SAMPLE_SLACK: f64 = 1.3;

/// A sample under this is impossibly fast. By its peaks, the case takes `least` seconds.
pub(super) fn least_credible(samples: &[f64], least: Option<f64>) -> f64 {
    let by_peak = least.map_or(0.0, |least| least.min(median(samples)) / SAMPLE_SLACK);
    by_peak.max(quantile(samples, 0.25) / 3.0)
}

pub(super) fn about(samples: &[f64], least: Option<f64>, is_cpu: bool) -> Vec<Warning> {
    let (middle, count, credible) =
        (median(samples), samples.len(), least_credible(samples, least));
    let mut warnings = Vec::new();
    let mut warn =
        |kind, seen: String, cure| warnings.push(Warning::new(kind, format!("{seen}; {cure}")));

    let reach = interval(samples)
        .map_or(spread(samples), |(low, high)| (high - middle).max(middle - low) / middle);
    if reach > NOISY_REACH {
        let seen = format!("the median is known only to {:.0}%", 100.0 * reach);
        warn(WarningKind::Noisy, seen, "close other programs, or raise --sample-time");
    }
    let slow = samples.iter().filter(|&&sample| sample > OUTLIER * middle).count();
    if slow > 1 && slow as f64 > OUTLIER_SHARE * count as f64 {
        let seen = format!("{slow} of {count} samples took over {OUTLIER} times the median");
        warn(WarningKind::Outliers, seen, "close other programs that use the device");
    }
    if let Some(change) = drift(samples) {
        let (moved, cure) = match change {
            ..0.0 => (
                "fell",
                "let the machine cool, and run `tilemark soak` for the rate that it can hold",
            ),
            _ => ("rose", "choose the performance power mode, or raise --sample-time"),
        };
        let seen = format!("the rate {moved} by {:.0}% during the case", 100.0 * change.abs());
        warn(WarningKind::Drift, seen, cure);
    }
    if let fast @ 1.. = samples.iter().filter(|&&sample| sample < credible).count() {
        let seen =
            format!("{fast} of {count} samples were impossibly fast, and `min_s` leaves them out");
        let cure = if is_cpu {
            "repeat the run on an idle machine"
        } else {
            "update the driver if it recurs"
        };
        warn(WarningKind::ImpossibleSample, seen, cure);
    }
    if let Some(least) = least.filter(|&least| least > MEDIAN_SLACK * middle) {
        let seen = format!(
            "the rate is {:.0}% of what the measured peak allows, so one of the two is wrong",
            100.0 * least / middle
        );
        warn(WarningKind::AbovePeak, seen, "repeat the run on an idle machine");
    }
    warnings
}
