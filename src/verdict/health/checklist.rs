//! A card's checklist. It passes only on evidence of right results, of its arithmetic and of its memory.

use itertools::Itertools;

use super::evidence::{CardEvidence, STALE_AFTER};
use super::figure::Item;
use super::finding::{Finding, Findings, Outcome, REQUIRED, Standard, worst};
use super::load;
use super::speeds::{Examination, Trial};
use crate::record::DeviceKind;

pub(super) fn of(examination: &Examination, trials: &[Trial]) -> Vec<(Item, Findings)> {
    let Examination { card, evidence, .. } = examination;
    let speed = |item| examination.verdict(item, trials);
    let results = results(card, evidence.newest);
    let arithmetic =
        Vec::from_iter(speed(Item::Arithmetic).into_iter().chain(examination.remarks(trials)));
    let held_memory = card.soaks().any(|(.., soak)| soak.held_bytes.is_some());
    let is_unchecked =
        !held_memory && card.soaks().any(|(run, ..)| run.is_check() && !run.unfinished);
    let unchecked = is_unchecked.then_some((Outcome::Inconclusive, Finding::MemoryUnchecked));

    let sets_endurance =
        |own: &Trial| (own.item(), own.reference.standard) == (Item::Sustained, Standard::Baseline);
    let mut sustained =
        load::endurance(examination, trials.iter().any(sets_endurance)).unwrap_or_default();
    // A card that starts slow, or throttles, also ends slow.
    if worst(&arithmetic).max(worst(&sustained)) != Outcome::Fail {
        sustained.extend(speed(Item::Sustained));
    }

    // The lack of a speed is no news where there are no results.
    let has_results = card.parts().any(|part| part.verified > 0);
    let lists = [
        results,
        arithmetic,
        speed(Item::Memory).into_iter().chain(unchecked).collect(),
        load::link(card).into_iter().chain(speed(Item::Link)).collect(),
        sustained,
        load::ecc(card),
    ];
    let finish = |(&item, mut findings): (&Item, Findings)| {
        let is_required = REQUIRED.contains(&item);
        if findings.is_empty() || is_required && item != Item::Results && speed(item).is_none() {
            let outcome =
                if is_required && has_results { Outcome::Inconclusive } else { Outcome::Pass };
            findings.insert(0, (outcome, Finding::Untested));
        }
        findings.sort_by_key(|&(outcome, _)| std::cmp::Reverse(outcome));
        (item, findings)
    };
    Item::ALL.iter().zip(lists).map(finish).collect()
}

/// Whether the card has results, and they are right and recent.
pub(super) fn results(card: &CardEvidence, newest: i64) -> Findings {
    let verified = card.parts().map(|part| part.verified).sum();
    let age = newest - card.newest();
    let is_unfinished = card.runs.iter().any(|(run, _)| run.unfinished);
    let mut finished = card.runs.iter().filter(|(run, _)| !run.unfinished);
    let silent = finished.rfind(|(_, parts)| parts.iter().all(|part| !part.has_rows));
    // Only a later run of the same suite does again what a mishap left undone.
    let suites = card.runs.iter().map(|(run, _)| (&run.tool.suite, run.second));
    let (newest_of, since) = (suites.into_grouping_map().max(), card.newest() - STALE_AFTER);
    let latest =
        card.runs.iter().filter(|(run, _)| run.second == newest_of[&run.tool.suite].max(since));
    let undated = card.runs.iter().find(|(run, _)| run.second == 0 && card.newest() > 0);
    let mishap = latest.flat_map(|(_, parts)| parts).find_map(|part| part.first_mishap.clone());
    vec![if let Some(first) = card.parts().find_map(|part| part.first_failure.clone()) {
        let count = card.parts().map(|part| part.failures).sum();
        (
            Outcome::Fail,
            Finding::Failed { first, count, is_cpu: card.device.kind == DeviceKind::Cpu },
        )
    } else if let Some(mishap) = mishap {
        (Outcome::Inconclusive, Finding::Mishap(mishap))
    } else if verified == 0 && (silent.is_some() || !is_unfinished) {
        (Outcome::Fail, Finding::NoResults { suite: None })
    } else if let Some((run, _)) = silent {
        (Outcome::Fail, Finding::NoResults { suite: Some(run.tool.suite.clone()) })
    } else if is_unfinished {
        (Outcome::Inconclusive, Finding::Unfinished)
    } else if let Some((run, _)) = undated {
        (Outcome::Inconclusive, Finding::Undated(run.started.clone()))
    } else if age > STALE_AFTER {
        (Outcome::Inconclusive, Finding::Stale(age / 86_400))
    } else {
        (Outcome::Pass, Finding::Verified(verified))
    }]
}
