//! The Muon experiment's table: methods by schedule, fastest first.

use super::{Table, distinct, units};
use crate::record::Row;

/// A heading, and the `schedule` and `chains` of its rows.
const SCHEDULES: [(&str, Option<&str>, Option<u64>); 5] = [
    ("alone", None, None),
    ("in sequence", Some("sequence"), None),
    ("2 chains", Some("chains"), Some(2)),
    ("3 chains", Some("chains"), Some(3)),
    ("batched", Some("batched"), None),
];

fn matrices(row: &Row) -> f64 {
    row.number("count").unwrap_or(1) as f64
}

fn seconds_each(row: &Row) -> Option<f64> {
    Some(row.median_s? / matrices(row))
}

pub(super) fn tables(rows: &[&Row]) -> Vec<(String, Table)> {
    let key = |row: &Row| {
        Some((row.dtype, row.number("rows")?, row.number("cols")?, row.number("steps")?))
    };
    let table = |own @ (dtype, height, width, steps)| {
        let rows: Vec<&Row> = rows.iter().copied().filter(|row| key(row) == Some(own)).collect();
        (
            format!(
                "µs per matrix: {height}x{width} {dtype}, {steps} steps. Rates count executed FLOPs, at the best schedule."
            ),
            table(&rows),
        )
    };
    distinct(rows.iter().filter_map(|row| key(row))).into_iter().map(table).collect()
}

fn table(rows: &[&Row]) -> Table {
    let of = |method| rows.iter().copied().filter(move |row| row.text("method") == Some(method));
    let time = |row: &Row| seconds_each(row).unwrap_or(f64::INFINITY);
    let methods = distinct(rows.iter().filter_map(|row| row.text("method")));
    let mut bests: Vec<_> = methods
        .into_iter()
        .filter_map(|method| Some((method, of(method).min_by(|a, b| time(a).total_cmp(&time(b)))?)))
        .collect();
    bests.sort_by(|a, b| time(a.1).total_cmp(&time(b.1)));

    let header = [
        &["method"][..],
        &SCHEDULES.map(|schedule| schedule.0),
        &["GFLOP executed", "GFLOP nominal", "TFLOP/s", "error"],
    ]
    .concat();
    let mut table = Table::new(&header).numeric(1..header.len());
    for (method, best) in bests {
        let times = SCHEDULES.map(|(_, schedule, chains)| {
            let row = of(method)
                .find(|row| row.text("schedule") == schedule && row.number("chains") == chains)?;
            Some(
                seconds_each(row)
                    .map_or(row.status.to_string(), |seconds| units::figure(seconds * 1e6)),
            )
        });
        let each = |flops: u64| units::figure(flops as f64 / matrices(best) / 1e9);
        let rate = best.flops_per_second().map(|rate| units::figure(rate / 1e12));
        let others = [
            Some(each(best.flops)),
            best.nominal_flops.map(each),
            rate,
            best.error.map(|error| format!("{error:.1e}")),
        ];
        table.push(
            [Some(method.to_owned())]
                .into_iter()
                .chain(times)
                .chain(others)
                .map(Option::unwrap_or_default),
        );
    }
    table
}
