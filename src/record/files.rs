//! Reads and writes a result file.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::{Record, SCHEMA};
use crate::atomic_file::AtomicFile;
use crate::{Error, Result};

impl Record {
    /// Reads a JSON result file.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::from_json(&read_text(path, MOST_RESULT_MIB)?)
            .map_err(|cause| Error::file(path, cause))
    }

    /// Saves it as JSON. A file that is there is replaced only by a complete one that
    /// [`Record::read`] accepts.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        let refused = |cause| Error::file(path.as_ref(), format!("not saved: the record {cause}"));
        self.validate().map_err(refused)?;
        AtomicFile::save(path.as_ref(), self.to_json().as_bytes())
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
            let id = &row.device;
            if !ids.contains(id) {
                return Err(format!("has a row of the device '{id}', which it does not list"));
            }
            let mut times =
                [row.median_s, row.min_s, row.ci_low_s, row.ci_high_s].into_iter().flatten();
            if let Some(time) = times.find(|time| !(1e-12..1e9).contains(time)) {
                return Err(format!(
                    "gives {} the impossible time of {time} s; mend or remove that row",
                    row.title()
                ));
            }
            let burst = row.soak.as_ref().and_then(|soak| soak.burst_flops_per_s);
            if burst.is_some_and(|rate| rate < 1.0) {
                return Err(
                    "gives a soak a burst of under 1 FLOP/s; mend or remove that row".into()
                );
            }
        }
        Ok(())
    }
}

/// These are far above real files, and low enough that parsing a wrong file cannot exhaust memory.
pub(super) const MOST_RESULT_MIB: u64 = 256;
pub(crate) const MOST_SETTINGS_MIB: u64 = 8;

/// Reads UTF-8, or UTF-16 that begins with its byte order mark.
pub(crate) fn read_text(path: &Path, most_mib: u64) -> Result<String> {
    let (unreadable, most) = (|error| Error::io(path, error), most_mib << 20);
    let file = File::open(path).map_err(unreadable)?;
    let (size, mut bytes) = (file.metadata().map_err(unreadable)?.len(), Vec::new());
    if size <= most {
        // A pipe has no size.
        file.take(most + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    }
    if size.max(bytes.len() as u64) > most {
        let cause =
            format!("is larger than the limit of {most_mib} MiB for such a file; check the path");
        return Err(Error::file(path, cause));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
