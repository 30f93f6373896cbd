//! How a run ends in the terminal: its headline figures, its caveats and its conclusion.

use super::tables::{layers, shares};
use super::{Table, findings, units};
use crate::platform::published::Published;
use crate::record::Experiment;
use crate::tensor::DType;
use crate::verdict::basis::Basis;
use crate::verdict::fleet::{Fleet, Model};
use crate::verdict::layers::LayerTimes;
use crate::verdict::ranking::{Contender, Ranking};
use crate::verdict::scores::{Score, Scores};

pub(crate) enum Clause {
    /// A paragraph, which may be wrapped. An empty one is a gap.
    Text(String),
    /// A line of at most 80 columns whose spaces align it.
    Aligned(String),
    Table(Table),
}

/// For each device that a vendor's library also ran: every case, and then the means.
pub(crate) fn against_libraries(fleet: &Fleet) -> Vec<Clause> {
    let mut parts = Vec::new();
    for model in &fleet.models {
        let Some(library) = fleet.yardstick_of(model) else { continue };
        let name = library.library.as_deref().unwrap_or_default();
        parts.extend([
            gap(),
            Clause::Text(format!("{} against {name} ({})", model.label, library.device.driver)),
            Clause::Table(shares::table(model, library)),
        ]);
        let remarks = library.remarks.iter();
        parts.extend(remarks.map(|remark| Clause::Text(format!("- {name}: {remark}"))));
    }
    let means = library_means(fleet);
    if !means.is_empty() {
        parts.push(gap());
    }
    parts.extend(means.into_iter().map(Clause::Text));
    parts
}

/// A sentence for each device that a vendor's library also ran.
pub(crate) fn library_means(fleet: &Fleet) -> Vec<String> {
    let sentence = |model: &Model| {
        let library = fleet.yardstick_of(model)?;
        let (name, (workloads, _)) =
            (library.library.as_deref()?, shares::by_workload(model, library));
        let means =
            workloads.iter().map(|own| format!("{} in {}", units::percent(own.mean), own.label));
        Some(match Vec::from_iter(means).join(", ") {
            means if means.is_empty() => {
                format!(
                    "{}: our speed cannot be compared with that of {name}, which emulates these types or did not run these cases.",
                    model.label
                )
            }
            means => format!("{}: our share of the speed of {name} is {means}.", model.label),
        })
    };
    fleet.models.iter().filter_map(sentence).collect()
}

/// A sentence for each pass of `bench model`, for when the tables are for a program.
pub(crate) fn layer_totals(fleet: &Fleet) -> Vec<String> {
    let mut sentences = Vec::new();
    for model in fleet.models.iter().filter(|model| model.library.is_none()) {
        for times in LayerTimes::of(model) {
            let named = |total| format!("{}, {}, {total}", model.label, times.dtype);
            sentences.extend(layers::totals(&times).into_iter().map(named));
            sentences.extend(layers::fit(model, times.network));
        }
    }
    sentences
}

/// The ending of `bench model`.
pub(crate) fn of_layers(fleet: &Fleet) -> Vec<Clause> {
    let (mut parts, mut limits) = (Vec::new(), Vec::new());
    for model in &fleet.models {
        for times in LayerTimes::of(model) {
            let caption = Clause::Text(layers::caption(&model.label, &times));
            parts.extend([gap(), caption, Clause::Table(layers::table(&times))]);
            let fit = layers::fit(model, times.network);
            parts.extend(layers::totals(&times).into_iter().chain(fit).map(Clause::Text));
            limits.extend(layers::footprint(times.network));
            limits.extend(layers::limits(&times));
        }
    }
    let ranking = Ranking::on(fleet, Basis::Passes);
    let caveats = findings::caveats_of_devices(&ranking);
    let notes = caveats.into_iter().chain(crate::lists::distinct(limits));
    let notes = notes.chain(findings::winner(&ranking)).chain(findings::by_operation(&ranking));
    parts.extend([gap()].into_iter().chain(notes.map(Clause::Text)));
    parts
}

/// The ending of the suites that find what a device can do.
pub(crate) fn of_devices(fleet: &Fleet) -> Vec<Clause> {
    let ranking = Ranking::of(fleet);
    let heading = |cells: [&str; 5]| line("", cells.map(|cell| Some(cell.into())));
    let devices = || ranking.contenders.iter().filter(|own| own.model.library.is_none());
    let mut parts = Vec::from_iter(devices().flat_map(figures));
    if !parts.is_empty() {
        let names = heading(["f32", "f16", "bf16", "memory", "Newton-Schulz"]);
        let units = heading(["TFLOP/s", "TFLOP/s", "TFLOP/s", "GB/s", "one matrix"]);
        parts.splice(..0, [gap(), names, units]);
    }
    let optional = Vec::from_iter(devices().flat_map(optional_figures));
    if !optional.is_empty() {
        let headings =
            [DType::OPTIONAL.map(DType::name), DType::OPTIONAL.map(units::of_arithmetic)]
                .map(|cells| optional_line("", cells.map(|cell| Some(cell.into()))));
        parts.extend([gap()].into_iter().chain(headings).chain(optional));
    }
    parts.push(gap());
    let has_others = |own: &Contender| others(own.model).iter().any(Option::is_some);
    let credit = devices()
        .any(has_others)
        .then(|| "The report says who the others are, and how they measured.".into());
    let notes = findings::caveats_of_devices(&ranking).into_iter().chain(credit);
    let by_type = findings::by_operation(&ranking).filter(|_| ranking.basis == Basis::BestShapes);
    parts.extend(notes.chain([findings::conclusion(&ranking)]).chain(by_type).map(Clause::Text));
    parts
}

fn figures(contender: &Contender) -> Vec<Clause> {
    let (model, scores) = (contender.model, Scores::of(contender.model));
    let [f32, f16, bf16] = DType::FLOATS.map(|dtype| scores.product(dtype));
    let iteration = if contender.is_sum { None } else { scores.newton_schulz.as_ref() };
    let all = [f32, f16, bf16, scores.memory.as_ref(), iteration];
    let rate = |score: Option<&Score>, unit: f64| {
        Some(units::figure(contender.factor() * score?.rate / unit))
    };
    let time = iteration.and_then(|Score { row, .. }| {
        Some(format!("{} {} {}", units::time(row.median_s?), row.dtype, row.params.short()))
    });
    let shares =
        |share: fn(&Score) -> Option<f64>| all.map(|score| share(score?).map(units::percent));
    let mut lines = vec![
        ("best", [rate(f32, 1e12), rate(f16, 1e12), rate(bf16, 1e12), rate(all[3], 1e9), time]),
        ("of measured peak", shares(|score| score.of_measured)),
        ("of published peak", shares(|score| score.of_published)),
        ("others measured", others(model)),
    ];
    // A sum has the shares of its dies.
    lines.truncate(if contender.is_sum { 1 } else { lines.len() });
    lines.retain(|(_, cells)| cells.iter().any(Option::is_some));

    let count = (model.cards.len() > contender.devices())
        .then(|| format!(", the median of {}", model.cards.len()));
    let mut parts = vec![Clause::Text(contender.label.clone() + &count.unwrap_or_default())];
    parts.extend(lines.into_iter().map(|(name, cells)| line(name, cells)));
    parts.extend(best_shapes(contender, &scores, &DType::FLOATS));
    if parts.len() > 1 { parts } else { vec![] }
}

fn best_shapes(contender: &Contender, scores: &Scores, dtypes: &[DType]) -> Vec<Clause> {
    let rows = dtypes.iter().filter_map(|&dtype| scores.product(dtype)).map(|score| &score.row);
    let winners = rows.filter(|row| row.experiment == Some(Experiment::Best) && !contender.is_sum);
    winners
        .map(|row| Clause::Aligned(format!("  best {} shape, verified: {}", row.dtype, row.params)))
        .collect()
}

/// The lines of a device's products in the optional types, if it ran any or lacks any.
fn optional_figures(contender: &Contender) -> Vec<Clause> {
    let (scores, published) = (Scores::of(contender.model), Published::of(&contender.model.device));
    let rate = |dtype| {
        let rate =
            scores.product(dtype).map(|own| units::figure(contender.factor() * own.rate / 1e12));
        rate.or(scores.lack(dtype, published).map(Into::into))
    };
    let shares = |share: fn(&Score) -> Option<f64>| {
        DType::OPTIONAL.map(|dtype| {
            share(scores.product(dtype).filter(|_| !contender.is_sum)?).map(units::percent)
        })
    };
    let mut lines = vec![
        ("best", DType::OPTIONAL.map(rate)),
        ("of measured peak", shares(|score| score.of_measured)),
        ("of published peak", shares(|score| score.of_published)),
    ];
    lines.retain(|(_, cells)| cells.iter().any(Option::is_some));
    let title = (!lines.is_empty()).then(|| Clause::Text(contender.label.clone()));
    title
        .into_iter()
        .chain(lines.into_iter().map(|(name, cells)| optional_line(name, cells)))
        .chain(best_shapes(contender, &scores, &DType::OPTIONAL))
        .collect()
}

fn optional_line(name: &str, cells: [Option<String>; 4]) -> Clause {
    let cells = cells.map(|cell| format!("{:>10}", cell.unwrap_or_default())).concat();
    Clause::Aligned(format!("  {name:17}{}", &cells[1..]).trim_end().into())
}

/// The highest rate that others have published in each type.
fn others(model: &Model) -> [Option<String>; 5] {
    let [f32, f16, bf16] = DType::FLOATS.map(|dtype| {
        let own = Published::of(&model.device)?.measurements().filter(|own| own.dtype == dtype);
        own.map(|own| own.tflops).reduce(f64::max).map(units::figure)
    });
    [f32, f16, bf16, None, None]
}

fn line(name: &str, cells: [Option<String>; 5]) -> Clause {
    let [f32, f16, bf16, memory, iteration] = cells.map(Option::unwrap_or_default);
    let line = format!("  {name:17}{f32:>9}{f16:>9}{bf16:>9}{memory:>8}  {iteration:.24}");
    Clause::Aligned(line.trim_end().into())
}

fn gap() -> Clause {
    Clause::Text(String::new())
}
