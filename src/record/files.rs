//! Result files on disk.

use std::fs::File;
use std::io::ErrorKind;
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
        let foreign = |error| Error::file(path, format!("is not a tilemark result file ({error})"));
        let bytes = std::fs::read(path).map_err(|error| Error::file(path, error))?;
        let value: serde_json::Value = serde_json::from_slice(&bytes).map_err(foreign)?;
        match value["schema"].as_u64() {
            Some(schema) if schema > SCHEMA.into() => Err(Error::file(
                path,
                format!(
                    "has schema {schema}, and this release reads up to {SCHEMA}; upgrade tilemark"
                ),
            )),
            _ => serde_json::from_value(value).map_err(foreign),
        }
    }
}
