//! The tuning cache: for each class of shapes, the kernels that were right, fastest first.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Device, DeviceInfo, DeviceKind, Feature, unpoisoned};
use crate::atomic_file::AtomicFile;
use crate::gpu::kernel::shader_version;
use crate::op::Step;
use crate::{Error, Result};

const SCHEMA: u32 = 1;
const MOST_PACES: usize = 64;

/// What tuning found for one class.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Ranking {
    /// Verified kernels, the fastest first.
    pub kernels: Vec<String>,
    /// Kernels that gave a wrong result or did not compile.
    #[serde(default)]
    pub wrong: Vec<String>,
}

/// What a ranking holds for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Stamp {
    schema: u32,
    device: String,
    driver: String,
    shaders: String,
}

#[derive(Serialize, Deserialize)]
struct Contents {
    #[serde(flatten)]
    stamp: Stamp,
    classes: BTreeMap<String, Ranking>,
    /// The CPU's own speed during the last cases, by host: a home folder may serve a cluster.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    paces: BTreeMap<String, Vec<f64>>,
}

impl Contents {
    fn empty(stamp: Stamp) -> Self {
        Self { stamp, classes: BTreeMap::new(), paces: BTreeMap::new() }
    }
}

pub(super) struct Tuning {
    contents: Contents,
    path: Option<PathBuf>,
}

impl Tuning {
    /// Reads a device's file. One that cannot be used is emptied, with a note.
    pub fn load(
        info: &DeviceInfo,
        without: &[Feature],
        folder: Option<&Path>,
    ) -> (Self, Option<String>) {
        let stamp = Stamp {
            schema: SCHEMA,
            device: info.name.clone(),
            driver: info.driver.clone(),
            shaders: shader_version(),
        };
        let path = folder.map(|folder| folder.join(file_name(info, without)));
        let mut tuning = Self { contents: Contents::empty(stamp), path };
        match tuning.path.as_deref().map(|path| read(path, &tuning.contents.stamp)) {
            Some(Ok(contents)) => tuning.contents = contents,
            Some(Err(error)) => {
                // Emptied now, so that the note is given once. If that fails, saving will say why.
                let _ = tuning.save();
                return (tuning, Some(format!("{error}; it is rebuilt as kernels are tuned")));
            }
            None => {}
        }
        (tuning, None)
    }

    fn record(&mut self, class: String, ranking: Ranking) -> Result<()> {
        self.contents.classes.insert(class, ranking);
        self.save()
    }

    fn save(&mut self) -> Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        // Another process may have tuned other classes since this one started.
        if let Ok(mut saved) = read(path, &self.contents.stamp) {
            saved.classes.append(&mut self.contents.classes);
            saved.paces.append(&mut self.contents.paces);
            self.contents = saved;
        }
        path.parent()
            .map_or(Ok(()), std::fs::create_dir_all)
            .map_err(|error| Error::file(path, error))?;
        AtomicFile::save(
            path,
            &serde_json::to_vec_pretty(&self.contents).map_err(|error| Error::file(path, error))?,
        )
    }
}

fn host_name() -> String {
    sysinfo::System::host_name().unwrap_or_default()
}

fn file_name(info: &DeviceInfo, without: &[Feature]) -> String {
    // The CPU's "driver" is its number of threads, and each number keeps its own tuning.
    let threads = if info.kind == DeviceKind::Cpu { info.driver.as_str() } else { "" };
    let lacking: String = without.iter().map(|feature| format!("no {feature} ")).collect();
    let text = format!("{lacking}{} {} {threads}", info.backend(), info.name).to_lowercase();
    let words: Vec<_> = text
        .split(|character: char| !character.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    format!("{:.120}.json", words.join("-"))
}

fn read(path: &Path, stamp: &Stamp) -> Result<Contents> {
    if !path.exists() {
        return Ok(Contents::empty(stamp.clone()));
    }
    let bytes = std::fs::read(path)
        .map_err(|error| Error::file(path, format!("the tuning cache is unreadable ({error})")))?;
    match serde_json::from_slice::<Contents>(&bytes) {
        Ok(contents) if contents.stamp == *stamp => Ok(contents),
        Ok(_) => Err(Error::file(
            path,
            "the tuning cache is stale: the driver or the shaders have changed",
        )),
        Err(error) => Err(Error::file(path, format!("the tuning cache is damaged ({error})"))),
    }
}

impl Device {
    pub(crate) fn ranking(&self, class: &str) -> Option<Ranking> {
        unpoisoned(self.0.tuning.lock()).contents.classes.get(class).cloned()
    }

    /// The CPU's speed during the last cases on this host.
    pub(crate) fn paces(&self) -> Vec<f64> {
        unpoisoned(self.0.tuning.lock())
            .contents
            .paces
            .get(&host_name())
            .cloned()
            .unwrap_or_default()
    }

    pub(crate) fn record_pace(&self, pace: f64) {
        let mut tuning = unpoisoned(self.0.tuning.lock());
        let paces = tuning.contents.paces.entry(host_name()).or_default();
        paces.push(pace.round());
        paces.drain(..paces.len().saturating_sub(MOST_PACES));
        // Without it a slow host goes unflagged, which is not worth a note.
        let _ = tuning.save();
    }

    pub(crate) fn record_ranking(&self, class: String, ranking: Ranking) {
        let saved = unpoisoned(self.0.tuning.lock()).record(class, ranking);
        if let Err(error) = saved {
            self.note(format!(
                "tuning was not saved ({error}); set TILEMARK_CACHE_DIR to a writable folder"
            ));
        }
    }
}

/// The name of the class of shapes that are tuned together with `step`'s.
pub(crate) fn class_of(step: &Step) -> Option<String> {
    // The nearest power of `base`, up to `most`; beyond that, more of the same changes nothing.
    let near = |size: usize, base: usize, most: usize| {
        base.pow((size.clamp(1, most) as f64).log(base as f64).round() as u32)
    };
    // Kernels for thin shapes and short rows hold a power of two, so those round up.
    let held = |size: usize, up_to: usize, base, most| {
        if size <= up_to {
            size.max(4).next_power_of_two()
        } else {
            near(size, base, most).max(2 * up_to)
        }
    };
    match step {
        Step::Product(product) => {
            let shape = &product.shape;
            let [a, b] = [shape.transpose_a, shape.transpose_b]
                .map(|transposed| if transposed { 't' } else { 'n' });
            let [m, n] = [shape.m, shape.n].map(|side| held(side, 16, 2, 4096));
            let (batch, k) = (near(shape.count(), 8, 4096), near(shape.k, 4, 65_536));
            Some(format!("matmul {} {a}{b} batch={batch} m={m} n={n} k={k}", shape.dtype))
        }
        Step::Scan { scan, .. } => {
            let [outer, length, inner] = scan.extents();
            let (outer, length) = (near(outer, 4, 16_384), held(length, 4096, 4, 1 << 24));
            let inner = if scan.dim + 1 < scan.shape.len() {
                format!(" inner={}", near(inner, 4, 1 << 20))
            } else {
                String::new()
            };
            Some(format!("scan {} {} rows={outer} length={length}{inner}", scan.op, scan.dtype))
        }
        _ => None,
    }
}
