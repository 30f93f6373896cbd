//! Verdicts on cards and hosts, and their grounds.

use super::figure::{Figure, Item};
use crate::hardware::Shortfall;
use crate::names::private_names;
use crate::record::{Dips, MemoryRepairs, PcieLink, WarningKind};
use crate::verdict::identity::CardKey;

private_names! {
    /// The worst decides.
    Outcome {
        Pass => "pass",
        Inconclusive => "inconclusive",
        Fail => "fail",
    }
}

/// A card passes only if these do.
pub(super) const REQUIRED: [Item; 3] = [Item::Results, Item::Arithmetic, Item::Memory];

/// What a speed is held against.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Standard {
    /// The healthy ones among the other cards of its model, by their number.
    Peers(usize),
    /// The same on any back end.
    OtherRoutes(usize),
    Baseline,
    /// Its earlier runs among the results.
    History,
    /// Its baseline or its history on another back end or instruction.
    EarlierRoute,
    /// What a healthy card reaches of the published peak.
    Published,
    AnyLink,
    /// A soak's own first seconds.
    Burst,
    OwnPeak,
}

/// Why a speed that is short of its reference does not fail the card.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Doubt {
    Disturbed(&'static WarningKind),
    /// The intervals, or the differences among healthy cards, could explain it.
    Margin,
    /// A virtual machine cannot see its neighbours.
    Neighbours,
    /// The cards that it is compared with say otherwise, or the reference is a single one among slow ones.
    Contested,
}

/// A figure beside its reference.
#[derive(Clone)]
pub(crate) struct Speed {
    pub figure: Figure,
    pub rate: f64,
    pub reference: f64,
    pub standard: Standard,
    pub doubt: Option<Doubt>,
}

#[derive(Clone)]
pub(crate) enum Finding {
    Verified(usize),
    /// The first case that failed with its reason, and the number of all.
    Failed {
        first: String,
        count: usize,
        is_cpu: bool,
    },
    /// A case that a compiler refused, or whose worker was killed.
    Mishap(String),
    /// In one suite, or in any.
    NoResults {
        suite: Option<String>,
    },
    Unfinished,
    /// By how many days its newest run is older than the newest of all.
    Stale(i64),
    Untested,
    MemoryUnchecked,
    Speed(Speed),
    NothingToCompare,
    /// All that the baseline has of it was disturbed, or else is the run that is judged.
    UnusableBaseline(Option<&'static WarningKind>),
    Throttled {
        speed: Speed,
        from_s: Option<f64>,
        reasons: Vec<String>,
        is_laptop: bool,
    },
    Undated(String),
    Dipped(Dips, Option<&'static WarningKind>),
    OnBattery,
    /// Whether others of its model use theirs.
    IdleMatrixUnits {
        unlike_peers: bool,
    },
    /// Whether others of its model reach the better one, on the same back end.
    LesserInstruction {
        shortfall: Shortfall,
        unlike_peers: bool,
    },
    Negotiated(PcieLink),
    /// The corrected and the uncorrected errors of its soaks.
    Errors([u64; 2]),
    Repairs(MemoryRepairs),
    /// A data-centre card was soaked, and its driver counted nothing.
    NoCounts,
    /// Fewer than `--expect`, with the addresses at which it or most other hosts have had one.
    TooFewGpus {
        found: usize,
        expected: usize,
        absent: Vec<String>,
    },
    FewerGpusThanUsual {
        found: usize,
        absent: Vec<String>,
    },
    NoGpu,
    Unreached(String),
}

/// Each finding with what it comes to.
pub(crate) type Findings = Vec<(Outcome, Finding)>;

pub(crate) struct CardHealth {
    pub key: CardKey,
    /// Its weakest figure over that of its healthy peers, if it has any.
    pub of_peers: Option<f64>,
    pub failures: usize,
    pub pci: Option<String>,
    pub id: String,
    pub name: String,
    /// Every item in order, each with its worst finding first.
    pub checklist: Vec<(Item, Findings)>,
}

pub(crate) struct HostHealth {
    pub name: String,
    /// Those of the host itself.
    pub findings: Findings,
    pub cards: Vec<CardHealth>,
}

pub(crate) struct Health {
    pub hosts: Vec<HostHealth>,
    /// Files that could not be read, any of which may hold a fault.
    pub unreadable: usize,
}

pub(crate) fn worst(findings: &Findings) -> Outcome {
    findings.iter().map(|&(outcome, _)| outcome).max().unwrap_or(Outcome::Pass)
}

impl Speed {
    pub fn ratio(&self) -> f64 {
        self.rate / self.reference
    }
}

impl Finding {
    /// Whether it is worth saying even of a card that passes.
    pub fn is_remarkable(&self) -> bool {
        match self {
            Self::Verified(_) | Self::Speed(_) | Self::Negotiated(_) => false,
            Self::Untested | Self::NoCounts | Self::NothingToCompare => false,
            Self::Errors(counts) => *counts != [0; 2],
            _ => true,
        }
    }

    pub fn speed(&self) -> Option<&Speed> {
        match self {
            Self::Speed(speed) | Self::Throttled { speed, .. } => Some(speed),
            _ => None,
        }
    }
}

impl CardHealth {
    pub fn outcome(&self) -> Outcome {
        self.findings().map(|(_, outcome, _)| outcome).max().unwrap_or(Outcome::Pass)
    }

    pub fn findings(&self) -> impl Iterator<Item = (Item, Outcome, &Finding)> {
        self.checklist.iter().flat_map(|(item, findings)| {
            findings.iter().map(|(outcome, finding)| (*item, *outcome, finding))
        })
    }

    /// Whether a peak or a copy fell short, which another try might not.
    pub fn has_doubtful_peak(&self) -> bool {
        let short = self.findings().filter(|&(_, outcome, _)| outcome != Outcome::Pass);
        let mut speeds = short.filter_map(|(.., finding)| finding.speed());
        speeds.any(|speed| speed.figure.peak.is_some() || speed.figure.item == Item::Link)
    }
}

impl HostHealth {
    pub fn outcome(&self) -> Outcome {
        self.cards.iter().map(CardHealth::outcome).fold(worst(&self.findings), Ord::max)
    }
}

impl Health {
    pub fn outcome(&self) -> Outcome {
        let is_incomplete = self.unreadable > 0 || self.hosts.is_empty();
        let least = if is_incomplete { Outcome::Inconclusive } else { Outcome::Pass };
        self.hosts.iter().map(HostHealth::outcome).fold(least, Ord::max)
    }

    pub fn cards(&self) -> impl Iterator<Item = &CardHealth> + Clone {
        self.hosts.iter().flat_map(|host| &host.cards)
    }
}
