//! Results as text for people.

mod muon;
mod rows;
mod scan_grid;
mod table;
pub(super) mod units;

pub(super) use table::Table;

use super::options::Format;
use super::print::inert;
use crate::record::{Record, Row, Status};

/// A whole run, in the layout that suits its suite.
pub(super) fn record(record: &Record, format: Format) -> String {
    match format {
        Format::Json => return record.to_json(),
        Format::Csv => return record.to_csv(),
        Format::Table | Format::Markdown => {}
    }
    let mut blocks = Vec::new();
    for device in &record.devices {
        let title = format!("{}: {} ({}; {})", device.id, device.name, device.kind, device.driver);
        blocks.push(if format == Format::Markdown {
            format!("## {}\n", table::escaped(&title))
        } else {
            inert(&title) + "\n"
        });
        let all: Vec<&Row> = record.rows_of(device).collect();
        let ceilings =
            || (String::new(), rows::table(all.iter().copied().filter(|row| row.op == "ceiling")));
        let tables = match record.tool.suite.as_str() {
            "muon" => [ceilings()].into_iter().chain(muon::tables(&all)).collect(),
            "scan-grid" => [ceilings()].into_iter().chain(scan_grid::tables(&all)).collect(),
            _ => vec![(String::new(), rows::table(all.iter().copied()))],
        };
        for (caption, table) in tables.into_iter().filter(|(_, table)| !table.is_empty()) {
            blocks.extend((!caption.is_empty()).then(|| caption + "\n"));
            blocks.push(table.render(format));
        }
        blocks.extend(Some(reasons(&all, format)).filter(|text| !text.is_empty()));
    }
    blocks.join("\n")
}

/// Why rows are not ok. Rows that share a reason share a line.
fn reasons(rows: &[&Row], format: Format) -> String {
    let unfinished: Vec<_> = rows.iter().filter(|row| row.status != Status::Ok).collect();
    let mut text = String::new();
    for (index, row) in unfinished.iter().enumerate() {
        if unfinished[..index].iter().any(|earlier| earlier.reason == row.reason) {
            continue;
        }
        let others =
            unfinished[index + 1..].iter().filter(|later| later.reason == row.reason).count();
        let more = if others > 0 { format!(" and {others} more") } else { String::new() };
        let line = format!(
            "{} {} {} {}{more}: {}",
            row.status,
            row.op,
            row.dtype,
            row.params_text(),
            row.reason.as_deref().unwrap_or_default()
        );
        text += &format!(
            "- {}\n",
            if format == Format::Markdown { table::escaped(&line) } else { inert(&line) }
        );
    }
    text
}

/// The distinct values, in order.
fn distinct<T: PartialEq>(values: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for value in values {
        if !kept.contains(&value) {
            kept.push(value);
        }
    }
    kept
}
