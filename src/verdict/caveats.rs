//! What changes the reading of a device's figures.

use super::fleet::Model;
use super::headroom::Understatement;
use crate::lists::{counted, distinct};
use crate::record::{DeviceKind, Warning, WarningKind};
use crate::statistics::median;

/// A busy host is worth a caveat once it has disturbed this share of the cases.
const BUSY_SHARE: f64 = 0.25;

pub(super) const UNDERSTATED: &str = "understated";

#[derive(Clone, PartialEq)]
pub(crate) struct Caveat {
    /// A few words, for a chart or a file.
    pub tag: &'static str,
    /// Whole sentences, which follow the device's name.
    pub text: String,
    /// Whether the device's title already says it.
    pub is_in_title: bool,
}

impl Caveat {
    fn new(tag: &'static str, text: impl Into<String>) -> Self {
        Self { tag, text: text.into(), is_in_title: false }
    }

    /// What it means to someone who is choosing a card, if a table of rates does not show that.
    pub fn for_buyers(&self) -> Option<&'static str> {
        Some(match self.tag {
            "failed" => "some tests failed on it, so check it before you rely on these figures.",
            "battery" => "it ran on battery, and is faster when it is plugged in.",
            "software" => "it is a program that imitates a GPU, and no card.",
            "unverified" => "its results were not checked.",
            "lost feature" | "untuned" | "busy host" => {
                "it was not measured at its best, so repeat the run."
            }
            "throttles" => "it slows down under a long load.",
            _ => return None,
        })
    }

    fn titled(tag: &'static str, text: &str) -> Self {
        Self { is_in_title: true, ..Self::new(tag, text) }
    }
}

/// The gravest come first. `has_sum` says whether its two dies are also shown together.
pub(super) fn of(model: &Model, has_sum: bool) -> Vec<Caveat> {
    let failures = model.failures;
    let is_one_die = model.setup.is_die && model.setup.members == 1;
    let runs: usize = model.cases.values().map(|case| case.runs.len()).sum();
    let warned = |kind| model.remarks.warned(kind);
    let busy =
        warned(WarningKind::BusyHost).filter(|own| own.count as f64 >= BUSY_SHARE * runs as f64);
    let caveats = [
        (failures > 0).then(|| {
            Caveat::new("failed", format!("{} failed, so the figures leave that work out.", counted(failures, "case")))
        }),
        understatement(model).map(|why| {
            Caveat::new(UNDERSTATED, format!("Its f16 and bf16 speed is understated: {why}."))
        }),
        understated_optional_types(model),
        model.setup.on_battery.then(|| {
            Caveat::titled("battery", "It ran on battery, which lowers its clocks.")
        }),
        is_one_die.then(|| {
            let sum = " The sum adds the rates of dies that ran one at a time.";
            let text = "These figures are for one of the card's two dies.".to_owned();
            Caveat::titled("one die", &(text + if has_sum { sum } else { "" }))
        }),
        (model.device.kind == DeviceKind::Software).then(|| {
            let text = "This GPU driver runs on the CPU. Its speed says nothing about any GPU.";
            Caveat::titled("software", text)
        }),
        (!model.is_verified).then(|| {
            let text = "A file in torchure.py's format does not say whether its results were verified, or how they were timed.";
            Caveat::new("unverified", text)
        }),
        warned(WarningKind::LostFeature).map(|own| Caveat::new("lost feature", format!("It was {}.", own.text))),
        warned(WarningKind::Untuned).map(|own| {
            let cases = counted(own.count, "case");
            Caveat::new("untuned", format!("{cases} ran on untuned kernels, which may not be the fastest; repeat the run with tuning."))
        }),
        busy.map(|own| {
            let cases = counted(own.count, "case");
            Caveat::new("busy host", format!("Other programs disturbed {cases}; close them and repeat the run."))
        }),
        warned(WarningKind::AbovePeak).map(|_| {
            Caveat::new("above peak", "A rate is above its measured peak; repeat the run on an idle machine.")
        }),
        throttling(model),
    ];
    caveats.into_iter().flatten().collect()
}

fn understatement(model: &Model) -> Option<String> {
    if !model.has_idle_units {
        return model
            .measured()
            .find_map(|case| case.shortfall.filter(|_| !case.row.dtype.is_optional()))
            .map(|own| own.to_string());
    }
    let idle = model.measured().filter(|case| case.row.used_matrix_units() == Some(false));
    let mut warnings = idle.flat_map(|case| &case.row.warnings);
    let told =
        warnings.find(|own| own.kind == WarningKind::Understated && own.text != Warning::UNTOLD);
    Some(told.map_or("its matrix units were idle".into(), |own| format!("{:.600}", own.text)))
}

fn understated_optional_types(model: &Model) -> Option<Caveat> {
    let cases = model
        .measured()
        .filter(|case| case.row.dtype.is_optional() && Understatement::of(model, case).is_some());
    let names = distinct(cases.map(|case| case.row.dtype.name())).join(" and ");
    let text = format!(
        "Its {names} speed is understated, because it did not run on the card's best instruction."
    );
    (!names.is_empty()).then(|| Caveat::new("understated types", text))
}

fn throttling(model: &Model) -> Option<Caveat> {
    let soaks: Vec<_> = model.soaks.iter().filter_map(|(_, row)| row.soak.as_deref()).collect();
    let throttled = soaks.iter().filter(|soak| soak.throttled_at_s.is_some());
    let shares: Vec<_> = throttled.filter_map(|soak| soak.sustained_share()).collect();
    (2 * shares.len() > soaks.len()).then(|| {
        let percent = 100.0 * median(&shares);
        let text = format!("Under a long load it holds {percent:.0}% of its first speed.");
        Caveat::new("throttles", text)
    })
}
