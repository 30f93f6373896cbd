//! Each finding in words: the figure, its reference, and what to try.

use crate::lists::counted;
use crate::record::WarningKind;
use crate::report::units::{self, percent};
use crate::verdict::health::{Doubt, Figure, Finding, Item, Outcome, Speed, Standard};

pub(super) const ECC_CURE: &str =
    "check that ECC is on, and that NVML or amdgpu's ras folder can be read";

/// The word for an item whose first finding this is.
pub(super) fn state(outcome: Outcome, finding: &Finding) -> &'static str {
    if matches!(finding, Finding::Untested | Finding::NoCounts) {
        "not tested"
    } else {
        outcome.name()
    }
}

pub(in crate::report) fn rate_text(figure: &Figure, rate: f64) -> String {
    match figure.item {
        Item::Memory | Item::Link => units::byte_rate(rate),
        _ => units::rate_in(figure.dtype, rate),
    }
}

pub(super) fn against(speed: &Speed) -> String {
    match speed.standard {
        Standard::Peers(1) => "its one healthy peer".into(),
        Standard::Peers(count) => format!("the median of {count} healthy peers"),
        Standard::OtherRoutes(count) => {
            format!("{} on any back end", counted(count, "healthy peer"))
        }
        Standard::Baseline => "the baseline".into(),
        Standard::History => "its own earlier runs".into(),
        Standard::EarlierRoute => "earlier runs on another back end or instruction".into(),
        Standard::Published => {
            let on = speed.figure.shortfall.map(|own| format!(" on {}", own.ran));
            format!("what a healthy one reaches{}, by its published peak", on.unwrap_or_default())
        }
        Standard::AnyLink => "the least of any working link".into(),
        Standard::Burst => "its burst".into(),
        Standard::OwnPeak => "its own measured peak".into(),
    }
}

fn disturbed(kind: &WarningKind) -> &'static str {
    match kind {
        WarningKind::Battery => "the machine ran on battery, so plug it in and repeat the run",
        _ => "other programs kept the host busy, so repeat the run when it is idle",
    }
}

fn doubted(doubt: Doubt, standard: Standard) -> &'static str {
    match (doubt, standard) {
        (Doubt::Disturbed(kind), _) => disturbed(kind),
        (Doubt::Neighbours, _) => {
            "a virtual machine's neighbours can cause that, so repeat the run later"
        }
        (Doubt::Margin, Standard::Published) => {
            "that is neither clearly well nor clearly sick, so check its clocks, or give --baseline a run of a healthy one"
        }
        (Doubt::Margin, _) => {
            "noise, or the spread among healthy cards, could explain that, so repeat the run"
        }
        (Doubt::Contested, Standard::Published) => {
            "its peers or its baseline may be as slow, so check the driver, the container and the power limits"
        }
        (Doubt::Contested, Standard::Peers(_) | Standard::Baseline) => {
            "either that one is overclocked, or the others are all slow"
        }
        (Doubt::Contested, _) => {
            "repeat the run on the other back end, to tell a slow card from a slow driver"
        }
    }
}

fn of_speed(speed: &Speed, outcome: Outcome) -> String {
    let Speed { figure, doubt, standard, .. } = speed;
    let [rate, reference] = [speed.rate, speed.reference].map(|own| rate_text(figure, own));
    let facts = format!(
        "{} is {rate}, {} of {reference} ({})",
        figure.title,
        percent(speed.ratio()),
        against(speed)
    );
    let (what, cure) = match figure.item {
        _ if outcome == Outcome::Pass => return facts,
        Item::Memory => ("memory", "check its memory clock, its ECC mode and its error counts"),
        Item::Link => {
            ("link", "check the width and the generation of its PCIe link, and reseat it")
        }
        Item::Sustained => ("sustained", "check its cooling and its power limit"),
        _ => ("arithmetic", "check its power limit, its clocks and its cooling"),
    };
    format!("low {what} speed: {facts}; {}", doubt.map_or(cure, |doubt| doubted(doubt, *standard)))
}

fn untested(item: Item, outcome: Outcome) -> String {
    match item {
        _ if outcome != Outcome::Pass => {
            format!("its {item} speed was not measured; run `tilemark check` on it")
        }
        Item::Ecc => "no error counts were read".into(),
        Item::Sustained => "no soak was run".into(),
        _ => "nothing was measured that could be judged".into(),
    }
}

pub(super) fn sentence(item: Item, outcome: Outcome, finding: &Finding) -> String {
    let at = |absent: &[String]| {
        if absent.is_empty() {
            String::new()
        } else {
            format!(", with none at {}", absent.join(", "))
        }
    };
    match finding {
        Finding::Verified(count) => format!("{} matched the reference", counted(*count, "result")),
        Finding::Failed { first, count, is_cpu } => {
            let more = (*count > 1).then(|| format!(", and {} more cases failed", count - 1));
            let cure = match is_cpu {
                true => "and test the memory if it recurs",
                false => "update the driver, and replace the card if it recurs",
            };
            format!("{first}{}; undo any overclock, {cure}", more.unwrap_or_default())
        }
        Finding::Mishap(case) => {
            format!("{case}; that says nothing against the card, but repeat the run")
        }
        Finding::NoResults { suite } => {
            let suite = suite.as_ref().map(|suite| format!(" in `{suite}`")).unwrap_or_default();
            format!(
                "no results{suite}, though it is listed; run `tilemark selftest` on it, and read the kernel's log"
            )
        }
        Finding::Unfinished => {
            "its run did not finish; repeat it, and remove the unfinished file".into()
        }
        Finding::Stale(days) => format!(
            "its latest run is {days} days older than the newest; test it again, or remove its files"
        ),
        Finding::Untested => untested(item, outcome),
        Finding::MemoryUnchecked => {
            "its memory was not checked; give --memory a size that it can hold".into()
        }
        Finding::Speed(speed) => of_speed(speed, outcome),
        Finding::NothingToCompare => {
            format!(
                "no peer, baseline or published figure says how fast its {item} should be; give --baseline a run of a healthy one"
            )
        }
        Finding::UnusableBaseline(Some(kind)) => format!(
            "the baseline was disturbed ({kind}), so it proves nothing; make another on an idle machine that is plugged in"
        ),
        Finding::UnusableBaseline(None) => {
            "the baseline has only the run that is judged; give it an earlier one".into()
        }
        Finding::Throttled { speed, from_s, reasons, is_laptop } => {
            let from = from_s.map(|seconds| format!(" from {seconds:.0} s on")).unwrap_or_default();
            let reasons = if reasons.is_empty() {
                String::new()
            } else {
                format!(" (the driver names: {})", reasons.join(", "))
            };
            let cure = match (outcome, speed.doubt) {
                _ if *is_laptop => {
                    "a laptop is expected to, and only --baseline can fail it for that"
                }
                (Outcome::Pass, _) => "that alone does not fail it",
                (_, Some(doubt)) => doubted(doubt, speed.standard),
                (_, None) => "check its fans, its airflow and its power supply",
            };
            let [sustained, burst] =
                [speed.rate, speed.reference].map(|own| rate_text(&speed.figure, own));
            format!(
                "it throttles{from} to {sustained}, {} of its burst of {burst}{reasons}; {cure}",
                percent(speed.ratio())
            )
        }
        Finding::Dipped(dips, disturbance) => {
            let cure =
                disturbance.map_or("check its power supply, its cables and its fans", disturbed);
            format!("under load its rate dipped {} times to under half; {cure}", dips.deep())
        }
        Finding::Undated(text) => format!(
            "one of its runs began at '{text}', so their order is unknown; write that like 2026-12-20T10:00:00Z"
        ),
        Finding::OnBattery => "it ran on battery, and may be faster when it is plugged in".into(),
        Finding::IdleMatrixUnits { unlike_peers } => {
            let contrast =
                if *unlike_peers { "where its peers use theirs" } else { "and so untested" };
            format!(
                "its matrix units were idle, {contrast}; check its driver, and the routes that `tilemark devices` lists"
            )
        }
        Finding::LesserInstruction { shortfall, unlike_peers } => {
            let rest = if *unlike_peers {
                format!(
                    "others of its model reach {}, so update tilemark and the driver, and repeat the run",
                    shortfall.missing
                )
            } else {
                "no more is expected of it".into()
            };
            format!("its f16 and bf16 speed is understated: {shortfall}; {rest}")
        }
        Finding::Negotiated(link) => {
            let cure = match outcome {
                Outcome::Pass => "",
                Outcome::Inconclusive => "; plug the machine in, and repeat the run",
                Outcome::Fail => {
                    "; reseat it, and check any riser and whether the slot shares its lanes"
                }
            };
            let (share, most) =
                (percent(link.share()), format!("{}.0 x{}", link.most_generation, link.most_width));
            format!(
                "under load its link is PCIe {}.0 x{}, {share} of the {most} that it and its slot allow{cure}",
                link.generation, link.width
            )
        }
        Finding::Errors([0, 0]) => "its memory had no errors under load".into(),
        Finding::Errors([corrected, 0]) => {
            format!("ECC corrected errors in its memory: {corrected}; replace it if they recur")
        }
        Finding::Errors([_, uncorrected]) => {
            format!("ECC could not correct errors in its memory: {uncorrected}; replace it")
        }
        Finding::Repairs(repairs) if repairs.has_failed => {
            "its driver could not remap a bad row of memory; replace it".into()
        }
        Finding::Repairs(repairs) if repairs.is_pending => {
            "bad memory stays in use until it is reset; reset it, and test it again".into()
        }
        Finding::Repairs(repairs) => format!(
            "spares have replaced {} of its memory; that is normal while they are few",
            counted(repairs.remapped_rows as usize, "bad row")
        ),
        Finding::NoCounts => {
            format!("it is a data-centre card, and gave no ECC counts; {ECC_CURE}")
        }
        Finding::TooFewGpus { found, expected, absent } => {
            format!(
                "it has {} of the {expected} expected{}; look for the rest with `lspci` and `tilemark devices`",
                counted(*found, "GPU"),
                at(absent)
            )
        }
        Finding::FewerGpusThanUsual { found, absent } => {
            format!(
                "it has {} of the usual {}{}; --expect says how many it must have",
                counted(*found, "GPU"),
                found + absent.len(),
                at(absent)
            )
        }
        Finding::NoGpu => {
            "no GPU was tested; --expect says how many it must have, which may be 0".into()
        }
        Finding::Unreached(note) => note.clone(),
    }
}
