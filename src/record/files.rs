//! Result files on disk.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use super::{Record, SCHEMA};
use crate::atomic_file::AtomicFile;
use crate::{Error, Result};

/// The JSON and CSV files of one run, under a name that no other run has.
#[derive(Debug)]
pub struct Destination {
    json: PathBuf,
}

impl Destination {
    /// Claims a name in `folder` and saves `record` there, so that a folder that cannot be written
    /// shows before anything is measured.
    pub fn claim(folder: &Path, record: &Record) -> Result<Self> {
        let unwritable = |error: std::io::Error| {
            Error::file(
                folder,
                format!("cannot save results there ({error}); choose another folder"),
            )
        };
        std::fs::create_dir_all(folder).map_err(unwritable)?;
        let time: String = record.started.chars().filter(char::is_ascii_alphanumeric).collect();
        for attempt in 1.. {
            let suffix = if attempt == 1 { String::new() } else { format!("-{attempt}") };
            let destination =
                Self { json: folder.join(format!("{time}-{}{suffix}.json", record.tool.suite)) };
            if destination.csv().exists() {
                continue;
            }
            match File::create_new(&destination.json) {
                Ok(_) => return destination.save(record).map(|()| destination),
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                Err(error) => return Err(unwritable(error)),
            }
        }
        unreachable!("a folder holds finitely many names")
    }

    /// The files of a run that goes on, with `record` saved there.
    pub fn reopen(json: &Path, record: &Record) -> Result<Self> {
        if json.extension().is_none_or(|ending| ending != "json") {
            return Err(Error::file(json, "needs a name that ends in .json; rename it"));
        }
        let destination = Self { json: json.to_owned() };
        destination.save(record).map(|()| destination)
    }

    /// Replaces both files, each atomically.
    pub fn save(&self, record: &Record) -> Result<()> {
        AtomicFile::save(&self.json, record.to_json().as_bytes())?;
        AtomicFile::save(&self.csv(), record.to_csv().as_bytes())
    }

    /// The JSON file.
    pub fn json(&self) -> &Path {
        &self.json
    }

    /// The CSV file.
    pub fn csv(&self) -> PathBuf {
        self.json.with_extension("csv")
    }
}

impl Record {
    /// Reads a JSON result file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::from_json(&decoded(&read_whole(path)?)).map_err(|cause| Error::file(path, cause))
    }

    pub(super) fn from_json(text: &str) -> Result<Self, String> {
        #[derive(serde::Deserialize)]
        struct Version {
            schema: u32,
        }
        let record = serde_json::from_str::<Self>(text);
        // A newer file may well not parse, and then its schema is the cause to name.
        let schema = match &record {
            Ok(record) => Some(record.schema),
            Err(_) => serde_json::from_str::<Version>(text).ok().map(|version| version.schema),
        };
        if let Some(schema) = schema.filter(|&schema| schema > SCHEMA) {
            return Err(format!(
                "has schema {schema}, and this release reads up to {SCHEMA}; upgrade tilemark"
            ));
        }
        let record = record.map_err(|error| format!("is not a tilemark result file ({error})"))?;
        record.validate().map(|()| record)
    }

    /// Refuses what no run can have given, and what would make a chart meaningless.
    pub(super) fn validate(&self) -> Result<(), String> {
        let ids: HashSet<_> = self.devices.iter().map(|device| &device.id).collect();
        for row in &self.results {
            if !ids.contains(&row.device) {
                return Err(format!(
                    "has a row of the device '{}', which it does not list",
                    row.device
                ));
            }
            let mut times =
                [row.median_s, row.min_s, row.ci_low_s, row.ci_high_s].into_iter().flatten();
            if let Some(time) = times.find(|time| !(1e-12..1e9).contains(time)) {
                return Err(format!(
                    "gives {} the impossible time of {time} s; mend or remove that row",
                    row.title()
                ));
            }
        }
        Ok(())
    }
}

/// Far above a real result file, and low enough that a wrong file is refused before it is read.
const MOST_BYTES: u64 = 256 << 20;

pub(super) fn read_whole(path: &Path) -> Result<Vec<u8>> {
    let unreadable = |error| Error::file(path, error);
    let file = File::open(path).map_err(unreadable)?;
    let (size, mut bytes) = (file.metadata().map_err(unreadable)?.len(), Vec::new());
    if size <= MOST_BYTES {
        // A pipe has no size.
        file.take(MOST_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    }
    if size.max(bytes.len() as u64) > MOST_BYTES {
        return Err(Error::file(path, "is larger than the limit of 256 MiB for a result file"));
    }
    Ok(bytes)
}

/// Text as editors, shells and spreadsheets save it: UTF-8, UTF-16 or Windows-1252.
pub(super) fn decoded(bytes: &[u8]) -> Cow<'_, str> {
    let without_mark = match bytes {
        [0, _, ..] => encoding_rs::UTF_16BE,
        [_, 0, ..] => encoding_rs::UTF_16LE,
        _ if std::str::from_utf8(bytes).is_ok() => encoding_rs::UTF_8,
        _ => encoding_rs::WINDOWS_1252,
    };
    without_mark.decode(bytes).0
}
