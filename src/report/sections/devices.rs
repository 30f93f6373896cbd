//! The tables: devices and their peaks, what went wrong, and every result.

use super::common::detailed;
use crate::platform::published::Published;
use crate::record::{Quantity, Row, Status};
use crate::report::document::{Block, Section};
use crate::report::{Table, tables, units};
use crate::verdict::fleet::{Fleet, Model};
use crate::verdict::remarks::Cause;

const MOST_REMARKS: usize = 100;
const MOST_RESULTS: usize = 2000;

pub(super) fn section(fleet: &Fleet) -> Section {
    let mut table = Table::default().numeric(2..9);
    for model in &fleet.models {
        let best = |of: Quantity, rate: fn(&Row) -> Option<f64>| {
            let rows = model.cases.values().map(|case| &case.row);
            rows.filter(|row| row.params.of.as_ref() == Some(&of)).filter_map(rate).reduce(f64::max)
        };
        let teraflops = |rate: Option<f64>| rate.map(|rate| units::figure(rate / 1e12));
        let kind = if model.library.is_some() { "yardstick" } else { model.device.kind.name() };
        let gigabytes = |of| best(of, Row::bytes_per_second).map(|rate| units::figure(rate / 1e9));
        let matrix = best(Quantity::Matrix, Row::flops_per_second);
        table.push_named([
            ("device", Some(model.label.clone())),
            ("kind", Some(kind.into())),
            ("count", Some(model.cards.len().to_string())),
            ("vector TFLOP/s", teraflops(model.peaks.vector())),
            ("matrix TFLOP/s", teraflops(matrix)),
            ("memory GB/s", model.peaks.memory().map(|rate| units::figure(rate / 1e9))),
            ("launch", best(Quantity::Launch, |row| row.median_s).map(units::time)),
            ("upload GB/s", gigabytes(Quantity::Upload)),
            ("download GB/s", gigabytes(Quantity::Download)),
            ("driver", Some(model.setup.driver.clone())),
        ]);
    }
    Section {
        title: "Devices",
        guide: "The peaks that were measured on each device, with kernels that do nothing else.",
        blocks: vec![Block::Table(String::new(), table.without_empty_columns())],
    }
}

pub(super) fn problems(fleet: &Fleet) -> Section {
    let mut remarks = Vec::new();
    for model in &fleet.models {
        remarks.extend(model.remarks.iter().map(|remark| (model, remark)));
    }
    remarks.sort_by_key(|(_, remark)| !matches!(remark.cause, Cause::Ended(Status::Failed, _)));
    let mut table = Table::new(&["device", "what", "cases", "why"]);
    for (model, remark) in remarks.iter().take(MOST_REMARKS) {
        table.push([&model.label, remark.kind(), &remark.cases(), &remark.text]);
    }
    let more = remarks.len().saturating_sub(MOST_REMARKS);
    let more = (more > 0).then(|| Block::Text(format!("The result files have {more} more.")));
    Section {
        title: "Problems",
        guide: "What failed or was skipped, and times to distrust. A case that failed or was skipped counts in no figure of this report.",
        blocks: [Block::Table(String::new(), table)].into_iter().chain(more).collect(),
    }
}

pub(super) fn results(fleet: &Fleet) -> Section {
    let table = |(_, model): (usize, &Model)| {
        let (peaks, library) = (Published::of(&model.device), fleet.yardstick_of(model));
        let name = library.and_then(|library| library.library.as_deref()).unwrap_or_default();
        let of_library = format!("of {name}");
        let mut table = Table::default().numeric(3..9);
        for case in model.measured().take(MOST_RESULTS) {
            let row = &case.row;
            let published = peaks.as_ref().and_then(|peaks| peaks.share(row));
            table.push_named([
                ("op", Some(row.op.to_string())),
                ("dtype", Some(row.dtype.to_string())),
                ("case", Some(row.params.short())),
                ("time", row.median_s.map(units::time)),
                ("rate", tables::rate_text(row)),
                ("of peak", tables::peak_text(row)),
                ("of published", published.map(units::percent)),
                (&*of_library, library.and_then(|library| tables::shares::text(case, library))),
                ("error", row.error.map(units::error)),
                ("arithmetic", row.arithmetic.as_ref().map(ToString::to_string)),
                ("kernel", row.kernel.clone()),
                ("flags", Some(tables::flags_text(row))),
            ]);
        }
        let mut caption = model.label.clone();
        if model.measured().nth(MOST_RESULTS).is_some() {
            caption += &format!(": the first {MOST_RESULTS}");
        }
        Block::Details(caption, table.without_empty_columns())
    };
    Section {
        title: "All results",
        guide: "Each measured case, with what arithmetic ran and its share of the peak that binds it.",
        blocks: detailed(fleet).map(table).collect(),
    }
}
