//! What a report says, in order. A section with no data is left out.

mod devices;
mod experiments;
mod fleet;
mod ranking;
mod rates;
mod soak;
mod yardstick;

use super::document::{Document, Section};
use super::fleet::{Fleet, Model};
use super::text::counted;
use super::{tables, units};
use crate::record::Row;

/// Models that get charts and tables of their own.
const MOST_DETAILED: usize = 12;

pub(super) fn document(fleet: &Fleet) -> Document {
    let mut sections = vec![
        ranking::section(fleet),
        fleet::section(fleet),
        devices::section(fleet),
        yardstick::section(fleet),
        rates::rooflines(fleet),
        rates::shapes(fleet),
        experiments::sweep(fleet),
        experiments::scan_grid(fleet),
        experiments::muon(fleet),
        experiments::fusion(fleet),
        experiments::splits(fleet),
        soak::section(fleet),
        devices::problems(fleet),
        devices::results(fleet),
    ];
    sections.iter_mut().for_each(|section| section.blocks.retain(|block| !block.is_empty()));
    sections.retain(|section: &Section| !section.blocks.is_empty());

    let hardware: Vec<_> = fleet.models.iter().filter(|model| model.library.is_none()).collect();
    let title = match hardware[..] {
        [only] => format!("tilemark: {}", only.device.name),
        _ => "tilemark: devices compared".into(),
    };
    let days = match (fleet.days.first(), fleet.days.last()) {
        (Some(first), Some(last)) if first != last => format!(", {first} to {last}"),
        (Some(day), _) => format!(", {day}"),
        _ => String::new(),
    };
    let units = hardware.iter().map(|model| model.units.len()).sum();
    let subtitle = format!(
        "{} on {}{days}. Error bars are 95% confidence intervals, or with several runs the range of nine in ten.",
        counted(fleet.runs, "run"),
        counted(units, "device")
    );
    Document { title, subtitle, sections }
}

/// With the colour that each keeps throughout.
fn detailed(fleet: &Fleet) -> impl Iterator<Item = (usize, &Model)> {
    fleet.models.iter().enumerate().take(MOST_DETAILED)
}

/// `work` over the median, and over the ends of its interval.
fn per_second(row: &Row, work: f64) -> Option<(f64, Option<[f64; 2]>)> {
    let range = row.ci_high_s.zip(row.ci_low_s).map(|(slow, fast)| [work / slow, work / fast]);
    Some((work / row.median_s?, range))
}

/// The work of one execution, and the unit of its rate. Methods of Newton-Schulz execute different
/// FLOPs for one result, so there only time is fair.
fn work(row: &Row) -> (f64, &'static str) {
    match row.op.as_str() {
        "newton-schulz" => (tables::muon::matrices(row), "matrices/s"),
        _ if row.is_streaming() => (row.bytes as f64 / 1e9, "GB/s"),
        _ => (row.flops as f64 / 1e12, "TFLOP/s"),
    }
}

/// Everything about a row, for a tooltip.
fn tip(model: &Model, row: &Row) -> String {
    let facts = [
        row.median_s.map(units::time).or(Some(row.status.to_string())),
        row.reason.clone(),
        tables::rate_text(row),
        row.arithmetic.clone(),
        tables::ceiling_text(row).map(|text| text + " ceiling"),
        Some(tables::flags_text(row)).filter(|text| !text.is_empty()),
    ];
    let facts: Vec<_> = facts.into_iter().flatten().collect();
    format!("{}, {}: {}", model.label, tables::case_title(row), facts.join("; "))
}

fn geometric_mean(ratios: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) =
        ratios.into_iter().fold((0.0, 0u32), |(sum, count), ratio| (sum + ratio.ln(), count + 1));
    (count > 0).then(|| (sum / f64::from(count)).exp())
}
