//! A device's tuning file, which other processes, drivers and releases may share.

use std::path::{Path, PathBuf};

use super::contents::{Contents, SCHEMA, Stamp};
use crate::atomic_file::AtomicFile;
use crate::engine::{DeviceInfo, DeviceKind, Feature};
use crate::gpu::kernel::shader_version;
use crate::{Error, Result};

pub(in crate::engine) struct Tuning {
    pub(super) contents: Contents,
    path: Option<PathBuf>,
}

/// Why a file cannot be used.
enum Unusable {
    Damaged(String),
    Newer(u64),
}

impl Tuning {
    /// Reads a device's file, with a note if it no longer serves.
    pub fn load(
        info: &DeviceInfo,
        unused: &[Feature],
        folder: Option<&Path>,
    ) -> (Self, Option<String>) {
        let stamp = Stamp {
            device: info.name.clone(),
            driver: info.driver.clone(),
            shaders: shader_version(),
        };
        let mut tuning = Self { contents: Contents::empty(&stamp), path: None };
        let Some(path) = folder.map(|folder| folder.join(file_name(info, unused))) else {
            return (tuning, None);
        };
        let note = |state: String| Some(format!("{}: the tuning cache {state}", path.display()));
        let fault = match read(&path, &stamp) {
            Ok(contents) => {
                tuning.contents = contents;
                let was_tuned = !tuning.contents.current.classes.is_empty();
                tuning.contents.turn_to(&stamp);
                (was_tuned && tuning.contents.current.classes.is_empty())
                    .then(|| "is stale: the driver or the shaders have changed".into())
            }
            Err(Unusable::Damaged(cause)) => Some(format!("is damaged ({cause})")),
            Err(Unusable::Newer(schema)) => {
                return (
                    tuning,
                    note(format!(
                        "has schema {schema}, and this release reads up to {SCHEMA}, so it is left alone and tuning is not saved; upgrade tilemark, or set TILEMARK_CACHE_DIR"
                    )),
                );
            }
        };
        tuning.path = Some(path.clone());
        if fault.is_some() {
            // Saved now, so that the note is given once. If that fails, the next save will say why.
            let _ = tuning.save();
        }
        (
            tuning,
            fault.and_then(|fault| note(format!("{fault}; it is rebuilt as kernels are tuned"))),
        )
    }

    pub(super) fn save(&mut self) -> Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        let stamp = self.contents.current.stamp.clone();
        // Another process may have tuned other classes since this one started.
        match read(path, &stamp) {
            Ok(mut saved) => {
                saved.turn_to(&stamp);
                saved.current.classes.append(&mut self.contents.current.classes);
                saved.paces.append(&mut self.contents.paces);
                self.contents = saved;
            }
            Err(Unusable::Newer(_)) => {
                return Err(Error::file(path, "a newer release has taken it over"));
            }
            Err(Unusable::Damaged(_)) => {}
        }
        path.parent()
            .map_or(Ok(()), std::fs::create_dir_all)
            .map_err(|error| Error::file(path, error))?;
        let text = serde_json::to_vec_pretty(&self.contents).expect("every key is a string");
        AtomicFile::save(path, &text)
    }
}

fn file_name(info: &DeviceInfo, unused: &[Feature]) -> String {
    // The CPU's "driver" is its number of threads, and each number keeps its own tuning.
    let threads = if info.kind == DeviceKind::Cpu { info.driver.as_str() } else { "" };
    let lacking: String = unused.iter().map(|feature| format!("no {feature} ")).collect();
    let text = format!("{lacking}{} {} {threads}", info.backend(), info.name).to_lowercase();
    let words: Vec<_> = text
        .split(|character: char| !character.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    format!("{:.120}.json", words.join("-"))
}

/// An absent file is an empty one with this `stamp`.
fn read(path: &Path, stamp: &Stamp) -> Result<Contents, Unusable> {
    if !path.exists() {
        return Ok(Contents::empty(stamp));
    }
    let damaged = |error: &dyn ToString| Unusable::Damaged(error.to_string());
    let bytes = std::fs::read(path).map_err(|error| damaged(&error))?;
    let fields: serde_json::Value =
        serde_json::from_slice(&bytes).map_err(|error| damaged(&error))?;
    match fields["schema"].as_u64() {
        Some(schema) if schema > SCHEMA.into() => Err(Unusable::Newer(schema)),
        _ => serde_json::from_value(fields).map_err(|error| damaged(&error)),
    }
}
