//! The tuning cache: for each class of shapes, the kernels that were right, fastest first.

mod class;
mod contents;
mod file;

use std::sync::MutexGuard;

pub(crate) use class::class_of;
pub(crate) use contents::Ranking;
pub(super) use file::Tuning;

use super::Device;
use crate::locks::unpoisoned;

const MOST_PACES: usize = 64;

impl Device {
    fn tuning(&self) -> MutexGuard<'_, Tuning> {
        unpoisoned(self.0.tuning.lock())
    }

    pub(crate) fn ranking(&self, class: &str) -> Option<Ranking> {
        self.tuning().contents.current.classes.get(class).cloned()
    }

    /// The kernel that last won under another driver or release.
    pub(crate) fn earlier_winner(&self, class: &str) -> Option<String> {
        let tuning = self.tuning();
        let mut rankings = tuning.contents.earlier.iter().rev();
        rankings.find_map(|rankings| rankings.classes.get(class)?.kernels.first()).cloned()
    }

    pub(crate) fn record_ranking(&self, class: String, ranking: Ranking) {
        let saved = self.tuning().update(|contents| {
            contents.current.classes.insert(class, ranking);
        });
        if let Err(error) = saved {
            self.note(format!(
                "tuning was not saved ({error}); set TILEMARK_CACHE_DIR to a writable folder"
            ));
        }
    }

    /// The CPU's speed during the last cases on this host.
    pub(crate) fn paces(&self) -> Vec<f64> {
        self.tuning().contents.paces.get(&host_name()).cloned().unwrap_or_default()
    }

    pub(crate) fn record_pace(&self, pace: f64) {
        // Without it a slow host goes unflagged, which is not worth a note.
        let _ = self.tuning().update(|contents| {
            let paces = contents.paces.entry(host_name()).or_default();
            paces.push(pace.round());
            paces.drain(..paces.len().saturating_sub(MOST_PACES));
        });
    }
}

fn host_name() -> String {
    sysinfo::System::host_name().unwrap_or_default()
}
