//! One line for each result.

use super::{Table, units};
use crate::record::{Row, Status};

pub(super) fn table<'a>(rows: impl Iterator<Item = &'a Row>) -> Table {
    let mut table = Table::new(&[
        "op",
        "dtype",
        "case",
        "time",
        "rate",
        "spread",
        "error",
        "of ceiling",
        "kernel",
    ])
    .numeric(3..8);
    for row in rows {
        let cells = [
            Some(row.op.clone()),
            Some(row.dtype.to_string()),
            Some(case(row)),
            if row.status == Status::Ok {
                row.median_s.map(units::time)
            } else {
                Some(row.status.to_string())
            },
            rate(row),
            row.spread.map(|spread| format!("{:.1}%", 100.0 * spread)),
            row.error
                .map(|error| if error == 0.0 { "exact".into() } else { format!("{error:.1e}") }),
            row.ceiling_share
                .zip(row.ceiling.as_ref())
                .map(|(share, ceiling)| format!("{} {ceiling}", units::percent(share))),
            row.kernel.clone().filter(|_| row.op != "ceiling"),
        ];
        table.push(cells.map(Option::unwrap_or_default));
    }
    table
}

/// The sizes joined by `x`, then whatever else is not the default.
fn case(row: &Row) -> String {
    const SIZES: [&str; 5] = ["m", "n", "k", "rows", "cols"];
    let sizes: Vec<_> =
        SIZES.iter().filter_map(|name| Some(row.number(name)?.to_string())).collect();
    let others =
        row.params.iter().filter_map(|(name, value)| match (name.as_str(), value.as_str()) {
            (name, _)
                if SIZES.contains(&name)
                    || name == "kernel"
                    || (name == "steps" && *value == 5) =>
            {
                None
            }
            ("method", Some("auto")) => None,
            (_, Some(text)) => Some(text.to_owned()),
            _ if *value == true => Some(name.clone()),
            _ => Some(format!("{name}={value}")),
        });
    [sizes.join("x")].into_iter().chain(others).collect::<Vec<_>>().join(" ").trim().to_owned()
}

fn rate(row: &Row) -> Option<String> {
    let bound_by = row.ceiling.as_deref().or(row.text("of"));
    Some(if row.op == "scan" || matches!(bound_by, Some("read" | "copy")) {
        format!("{} GB/s", units::figure(row.bytes_per_second()? / 1e9))
    } else {
        format!("{} TFLOP/s", units::figure(row.flops_per_second()? / 1e12))
    })
}
