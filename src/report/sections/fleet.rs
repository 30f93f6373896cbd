//! Identical devices against each other.

use super::{detailed, geometric_mean};
use crate::measure::statistics::{median, spread};
use crate::report::chart::{Axis, Guide, Plot, Point, Series};
use crate::report::document::{Block, Section};
use crate::report::fleet::{Fleet, Model};
use crate::report::text::counted;
use crate::report::{Table, units};

/// With fewer, there is no telling which is the odd one.
const LEAST_UNITS: usize = 3;
/// An outlier is off by both this share and this many robust standard deviations.
const LEAST_SHARE: f64 = 0.1;
const DEVIATIONS: f64 = 3.5;
const MOST_NAMED: usize = 50;

pub(super) fn section(fleet: &Fleet) -> Section {
    let mut table = Table::new(&["model", "device", "of the median", "failed cases"]).numeric(2..4);
    let (mut leads, mut charts) = (Vec::new(), Vec::new());
    for (colour, model) in
        fleet.models.iter().enumerate().filter(|(_, model)| model.units.len() >= LEAST_UNITS)
    {
        let mut speeds: Vec<_> = speeds(model).into_iter().zip(&model.units).collect();
        speeds.sort_by(|a, b| a.0.unwrap_or(0.0).total_cmp(&b.0.unwrap_or(0.0)));
        let known: Vec<_> = speeds.iter().filter_map(|(speed, _)| *speed).collect();
        let reach =
            if known.is_empty() { 0.0 } else { LEAST_SHARE.max(DEVIATIONS * spread(&known)) };
        let mut series =
            [("", colour), ("outlier", if colour == 5 { 1 } else { 5 })].map(|(name, colour)| {
                Series { name: name.into(), colour, is_joined: false, points: vec![] }
            });
        let mut outliers = 0;
        for (rank, (speed, unit)) in speeds.into_iter().enumerate() {
            let is_odd =
                unit.failures > 0 || speed.is_some_and(|speed| (speed - 1.0).abs() > reach);
            let share = speed.map(units::percent).unwrap_or_default();
            if is_odd && outliers < MOST_NAMED {
                table.push([&model.label, &unit.label, &share, &unit.failures.to_string()]);
            }
            outliers += usize::from(is_odd);
            let point = |speed| Point {
                at: [(rank + 1) as f64, 100.0 * speed],
                range: None,
                tip: format!("{}: {share}", unit.label),
            };
            series[usize::from(is_odd)].points.extend(speed.map(point));
        }
        let named = if outliers > MOST_NAMED {
            format!("; the slowest {MOST_NAMED} are named")
        } else {
            String::new()
        };
        leads.push(Block::Text(format!(
            "{}: {}, {}{named}.",
            model.label,
            counted(model.units.len(), "device"),
            counted(outliers, "outlier")
        )));
        if colour < detailed(fleet).count() {
            let (x, y) =
                (Axis::linear("devices, slowest first"), Axis::linear("% of the median speed"));
            let plot = Plot {
                x,
                y,
                series: series.into(),
                guides: vec![Guide::Level(100.0, String::new())],
            };
            charts.extend(plot.draw(&model.label, "each device against the median"));
        }
    }
    Section {
        title: "Identical devices",
        guide: "An outlier has a failed case, or is off its model's median by over 10% and by more than the others' scatter explains.",
        blocks: leads
            .into_iter()
            .chain([Block::Table(String::new(), table), Block::Charts(charts)])
            .collect(),
    }
}

/// Each unit's speed over the median of all, on the cases that enough of them ran.
fn speeds(model: &Model) -> Vec<Option<f64>> {
    let mut ratios = vec![Vec::new(); model.units.len()];
    for case in model.measured().filter(|case| case.runs.len() >= LEAST_UNITS) {
        let middle = median(&case.runs.iter().map(|run| run.median_s).collect::<Vec<_>>());
        case.runs.iter().for_each(|run| ratios[run.unit].push(middle / run.median_s));
    }
    ratios.into_iter().map(geometric_mean).collect()
}
