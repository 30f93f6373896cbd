//! Whole cards for each use that they are bought for, at the better of our rate and their vendor's library's.

use itertools::Itertools;

use super::caveats::Caveat;
use super::fleet::{Fleet, Model};
use super::headroom::{Headroom, Understatement};
use super::prices::Prices;
use super::ranking::{Contender, Ranking};
use super::scores::{Scores, USUAL_SHAPE};
use crate::names::private_names;
use crate::op::ScanOp;
use crate::platform::published::Published;
use crate::record::{DeviceKind, Network, Operation, Row, WarningKind};
use crate::statistics::median_of;
use crate::tensor::DType;

/// A lead of less than this is none.
const TIE: f64 = 1.03;

private_names! {
    Use {
        Training => "training",
        Inference => "inference",
        Decoding => "decoding",
        Hpc => "HPC",
        Muon => "Muon",
        Scans => "scans",
    }
}

/// One whole card in one setup.
pub(crate) struct Candidate<'a> {
    pub model: &'a Model,
    /// The shortest that tells it from the others.
    pub name: String,
    pub price: Option<f64>,
    pub watts: Option<f64>,
    pub caveats: &'a [Caveat],
    /// In the order of [`Use::ALL`].
    pub rates: Vec<Result<UseRate<'a>, Option<&'static str>>>,
}

#[derive(Clone, Copy)]
pub(crate) struct UseRate<'a> {
    /// Operations, bytes or matrices per second.
    pub rate: f64,
    pub dtype: DType,
    /// The vendor's library, if the rate is its.
    pub library: Option<&'a str>,
    /// Why the card could do better, and an estimate of that rate.
    pub understated: Option<(Understatement, f64)>,
}

/// Who leads in one use, by speed or by speed for the price.
pub(crate) struct Lead<'a> {
    pub first: &'a Candidate<'a>,
    /// The next other card, and the leader's figure over its.
    pub second: Option<(&'a Candidate<'a>, f64)>,
    /// A card that was measured below its ability, and could be ahead.
    pub could_lead: Option<&'a Candidate<'a>>,
}

impl Lead<'_> {
    pub fn is_tie(&self) -> bool {
        self.second.is_some_and(|(_, ratio)| ratio < TIE)
    }

    pub fn winner(&self) -> Option<&Candidate<'_>> {
        (self.could_lead.is_none() && !self.is_tie()).then_some(self.first)
    }
}

impl Use {
    /// Whether a card must hold the model for it.
    pub fn runs_the_model(self) -> bool {
        matches!(self, Self::Training | Self::Inference | Self::Decoding)
    }

    fn dtypes(self) -> &'static [DType] {
        match self {
            Self::Training => &[DType::BF16],
            Self::Inference => &[DType::FP8, DType::I8],
            Self::Hpc => &[DType::F64],
            Self::Decoding | Self::Muon | Self::Scans => &[],
        }
    }

    /// A model's best row for it, with its rate.
    fn best(self, model: &Model) -> Option<(&Row, f64)> {
        let (scores, rows) = (Scores::of(model), model.measured().map(|case| &case.row));
        let found: Vec<_> = match self {
            Self::Decoding => scores.memory.iter().map(|own| (own.row, own.rate)).collect(),
            Self::Muon => {
                let usual = scores
                    .newton_schulz
                    .iter()
                    .filter(|own| [own.row.params.rows, own.row.params.cols] == USUAL_SHAPE);
                usual.filter_map(|own| Some((own.row, 1.0 / own.row.median_s?))).collect()
            }
            Self::Scans => {
                let is_sum = |row: &&Row| {
                    row.op == Operation::Scan
                        && row.params.op == Some(ScanOp::Sum)
                        && !row.params.reverse
                };
                let beyond_caches =
                    rows.filter(is_sum).filter(|row| row.cache_resident != Some(true));
                let largest = beyond_caches.max_set_by_key(|row| row.flops);
                largest.into_iter().filter_map(|row| Some((row, row.bytes_per_second()?))).collect()
            }
            _ => self
                .dtypes()
                .iter()
                .filter_map(|&own| scores.product(own))
                .map(|own| (own.row, own.rate))
                .collect(),
        };
        found
            .into_iter()
            .filter(|(row, _)| !row.has_warning(WarningKind::Emulated))
            .max_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// The error has a word if the card lacks the use's types.
    fn rate<'a>(
        self,
        fleet: &'a Fleet,
        model: &'a Model,
    ) -> Result<UseRate<'a>, Option<&'static str>> {
        let (ours, yardstick) = (self.best(model), fleet.yardstick_of(model));
        // A library has no probe of the memory.
        let theirs = yardstick.filter(|_| self != Self::Decoding).and_then(|own| self.best(own));
        let of_library = theirs.filter(|theirs| ours.is_none_or(|ours| theirs.1 > ours.1));
        let Some((row, rate)) = of_library.or(ours) else {
            let (scores, published) = (Scores::of(model), Published::of(&model.device));
            let lacks: Option<Vec<_>> =
                self.dtypes().iter().map(|&own| scores.lack(own, published)).collect();
            return Err(lacks.and_then(|words| words.into_iter().max()));
        };
        let (rate, library) = (
            rate * model.whole_card(),
            of_library.and(yardstick).and_then(|own| own.library.as_deref()),
        );
        let headroom = Headroom::of(fleet, model, &[(row.case(), 1.0)]);
        let understated = headroom
            .understatement
            .filter(|_| theirs.is_none())
            .map(|why| (why, rate * headroom.possible));
        Ok(UseRate { rate, dtype: row.dtype, library, understated })
    }

    /// Among some cards, by their rates over what `cost` gives each.
    pub fn lead<'a>(
        self,
        cards: &[&'a Candidate<'a>],
        cost: impl Fn(&Candidate) -> Option<f64>,
    ) -> Option<Lead<'a>> {
        let entry =
            |&card: &&'a Candidate<'a>| Some((card, card.rates[self as usize].ok()?, cost(card)?));
        let mut entries = Vec::from_iter(cards.iter().filter_map(entry));
        entries.sort_by(|a, b| (b.1.rate / b.2).total_cmp(&(a.1.rate / a.2)));
        let &(first, best, best_cost) = entries.first()?;
        let figure = best.rate / best_cost;
        let rivals = || entries.iter().filter(|(card, ..)| card.hardware() != first.hardware());
        // Two that lack the same instruction would gain alike, and a card's other setup may speak for it.
        let could_pass = |(card, own, cost): &&(&Candidate, UseRate, f64)| {
            let is_whole = |(other, rate, _): &(&Candidate, UseRate, f64)| {
                other.hardware() == card.hardware() && rate.understated.is_none()
            };
            own.understated.is_some_and(|(why, possible)| {
                let is_alike = why != Understatement::IdleUnits
                    && best.understated.is_some_and(|own| own.0 == why);
                possible / cost > figure && !is_alike && !entries.iter().any(is_whole)
            })
        };
        let second = rivals().next().map(|&(card, own, cost)| (card, figure * cost / own.rate));
        Some(Lead { first, second, could_lead: rivals().find(could_pass).map(|own| own.0) })
    }
}

impl<'a> Candidate<'a> {
    /// Splits are left out, as are software adapters beside hardware, and CPUs beside several GPUs.
    pub fn all(fleet: &'a Fleet, ranking: &'a Ranking, prices: &Prices) -> Vec<Self> {
        let is_card = |(_, own): &(usize, &Contender)| {
            !own.is_sum && own.model.library.is_none() && own.model.device.members.is_empty()
        };
        let mut singles = Vec::from_iter(ranking.contenders.iter().enumerate().filter(is_card));
        let gpus =
            singles.iter().filter(|(_, own)| own.model.device.kind.is_hardware_gpu()).count();
        singles.retain(|(_, own)| match own.model.device.kind {
            DeviceKind::Cpu => gpus < 2,
            DeviceKind::Software => gpus == 0,
            _ => true,
        });
        let candidate = |(index, own): (usize, &'a Contender)| {
            let model = own.model;
            let price = prices
                .of_contenders
                .get(index)
                .copied()
                .flatten()
                .map(|own| own * model.whole_card());
            let rates = Use::ALL.iter().map(|own| own.rate(fleet, model)).collect();
            Self {
                model,
                name: String::new(),
                price,
                watts: watts(model),
                caveats: &own.caveats,
                rates,
            }
        };
        let mut all = Vec::from_iter(singles.into_iter().map(candidate));
        let namesakes = all.iter().map(Self::hardware).counts();
        for card in &mut all {
            let details = card
                .model
                .title
                .details
                .iter()
                .filter(|own| *own != super::setup::ONE_DIE)
                .join(", ");
            let name = card.hardware();
            card.name = if namesakes[&name] > 1 && !details.is_empty() {
                format!("{name} [{details}]")
            } else {
                name
            };
        }
        all
    }

    /// Its model as a buyer names it.
    fn hardware(&self) -> String {
        let Some(known) = Published::of(&self.model.device) else {
            return self.model.title.name.clone();
        };
        let makers = ["NVIDIA", "GeForce", "AMD", "Radeon", "Intel", "Apple"];
        known
            .model
            .trim_end_matches(" (one die)")
            .split(' ')
            .filter(|word| !makers.contains(word))
            .join(" ")
    }
}

/// What a whole card drew in its soaks, or else what it is rated for.
fn watts(model: &Model) -> Option<f64> {
    let intervals = model
        .soaks
        .iter()
        .filter_map(|(_, row)| row.soak.as_ref())
        .flat_map(|soak| &soak.intervals);
    let drawn =
        median_of(intervals.filter_map(|own| own.power_w).filter(|_| model.whole_card() == 1.0));
    drawn.or_else(|| Some(Published::of(&model.device)?.watts? * model.whole_card()))
}

/// Each model that `bench model` ran, once.
pub(crate) fn networks(fleet: &Fleet) -> Vec<&Network> {
    let mut all: Vec<&Network> = Vec::new();
    for network in fleet.models.iter().flat_map(|model| &model.networks) {
        if !all.iter().any(|known| known.is_same_model(network)) {
            all.push(network);
        }
    }
    all
}
