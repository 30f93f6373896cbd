//! The Muon experiment's table: methods by schedule, fastest first.

use crate::lists::distinct;
use crate::record::{Params, Row, Schedule, Status};
use crate::report::{Table, units};

/// A heading, and the `schedule` and `chains` of its rows.
pub(in crate::report) const SCHEDULES: [(&str, Option<Schedule>, Option<u64>); 5] = [
    ("alone", None, None),
    ("in sequence", Some(Schedule::Sequence), None),
    ("2 chains", Some(Schedule::Chains), Some(2)),
    ("3 chains", Some(Schedule::Chains), Some(3)),
    ("batched", Some(Schedule::Batched), None),
];

/// An index into [`SCHEDULES`].
pub(in crate::report) fn schedule(row: &Row) -> Option<usize> {
    SCHEDULES.iter().position(|own| own.1 == row.params.schedule && own.2 == row.params.chains)
}

pub(in crate::report) fn matrices(row: &Row) -> f64 {
    row.params.count.unwrap_or(1) as f64
}

fn seconds_each(row: &Row) -> Option<f64> {
    Some(row.median_s? / matrices(row))
}

/// The rows of each shape, type and number of steps that was tried.
pub(in crate::report) fn groups<'a>(rows: &[&'a Row]) -> Vec<(String, Vec<&'a Row>)> {
    let name = |row: &Row| {
        let Params { rows: height, cols: width, steps, .. } = row.params;
        let name = format!("{}x{} {}, {} steps", height?, width?, row.dtype, steps?);
        (matrices(row) > 0.0).then_some(name)
    };
    let group = |own: String| {
        let members = rows.iter().copied().filter(|row| name(row).as_ref() == Some(&own)).collect();
        (own, members)
    };
    let tried = rows.iter().filter(|row| row.status != Status::Skipped);
    distinct(tried.filter_map(|row| name(row))).into_iter().map(group).collect()
}

pub(in crate::report) fn tables(rows: &[&Row]) -> Vec<(String, Table)> {
    let captioned = |(name, rows): (String, Vec<&Row>)| {
        (
            format!("µs per matrix: {name}. Rates count executed FLOPs, at the best schedule."),
            table(&rows),
        )
    };
    groups(rows).into_iter().map(captioned).collect()
}

fn table(rows: &[&Row]) -> Table {
    let of = |method| rows.iter().copied().filter(move |row| row.params.method == Some(method));
    let time = |row: &Row| seconds_each(row).unwrap_or(f64::INFINITY);
    let methods = distinct(rows.iter().filter_map(|row| row.params.method));
    let best = |method| Some((method, of(method).min_by(|a, b| time(a).total_cmp(&time(b)))?));
    let mut bests: Vec<_> = methods.into_iter().filter_map(best).collect();
    bests.sort_by(|a, b| time(a.1).total_cmp(&time(b.1)));

    let mut table = Table::default().numeric(1..SCHEDULES.len() + 5);
    for (method, best) in bests {
        let time = |index| {
            let row = of(method).find(|row| schedule(row) == Some(index))?;
            Some(seconds_each(row).map_or(row.status.to_string(), |each| units::figure(each * 1e6)))
        };
        let times = SCHEDULES.iter().enumerate().map(|(index, own)| (own.0, time(index)));
        let each = |flops: u64| units::figure(flops as f64 / matrices(best) / 1e9);
        table.push_named([("method", Some(method.to_string()))].into_iter().chain(times).chain([
            ("GFLOP executed", Some(each(best.flops))),
            ("GFLOP nominal", best.nominal_flops.map(each)),
            ("TFLOP/s", best.flops_per_second().map(|rate| units::figure(rate / 1e12))),
            ("error", best.error.map(units::error)),
        ]));
    }
    table
}
