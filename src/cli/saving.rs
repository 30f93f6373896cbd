//! A run's record and its files, kept in step.

use std::path::Path;
use std::time::{Duration, Instant};

use super::options::Format;
use super::{Ending, print, show};
use crate::Result;
use crate::atomic_file::AtomicFile;
use crate::record::{Destination, Record};
use crate::report::Report;

/// A save that takes longer than this is repeated only after ten times as long, so that a run of
/// many thousand cases is not spent on saving.
const QUICK_SAVE: Duration = Duration::from_millis(200);

pub(super) struct Saving {
    pub record: Record,
    destination: Destination,
    not_before: Instant,
    has_warned: bool,
}

impl Saving {
    /// Claims new files in `folder`.
    pub fn begin(mut record: Record, folder: &Path, anonymous: bool) -> Result<Self> {
        if cfg!(debug_assertions) {
            print::note("this is a debug build, so its times mean little; build with --release");
        }
        if anonymous {
            record.host.name.clear();
        }
        (record.unfinished, record.tool.arguments) = (true, arguments_without_paths());
        let destination = Destination::claim(folder, &record)?;
        Ok(Self { record, destination, not_before: Instant::now(), has_warned: false })
    }

    /// Goes on in the file that `record` was read from.
    pub fn resume(record: Record, file: &Path) -> Result<Self> {
        let destination = Destination::reopen(file, &record)?;
        Ok(Self { record, destination, not_before: Instant::now(), has_warned: false })
    }

    pub fn file(&self) -> &Path {
        self.destination.json()
    }

    /// A failure does not stop the run: the folder may have room again, and the table is printed.
    pub fn checkpoint(&mut self) {
        let started = Instant::now();
        if started < self.not_before {
            return;
        }
        if let Err(error) = self.destination.save(&self.record)
            && !std::mem::replace(&mut self.has_warned, true)
        {
            print::note(format!("results are not being saved ({error}); free some space"));
        }
        if started.elapsed() > QUICK_SAVE {
            self.not_before = Instant::now() + 10 * started.elapsed();
        }
    }

    /// Prints the results even if saving fails, and saves them even if printing does.
    pub fn finish(&self, format: Format) -> Result<Ending> {
        let page = self.file().with_extension("html");
        let saved = self.destination.save(&self.record).and_then(|()| {
            AtomicFile::save(&page, Report::of([self.record.clone()]).to_html().as_bytes())
        });
        print::result(&show::record(&self.record, format))?;
        saved?;
        print::note(format!(
            "saved {}, with a .csv and the report {}",
            self.file().display(),
            page.display()
        ));
        Ok(if self.record.any_failed() { Ending::CaseFailed } else { Ending::Done })
    }
}

fn arguments_without_paths() -> Vec<String> {
    let mut arguments =
        std::env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned());
    let mut kept = Vec::new();
    while let Some(argument) = arguments.next() {
        match argument.split_once('=').map_or((&*argument, false), |(flag, _)| (flag, true)) {
            ("--out" | "--trace", true) => {}
            ("--out" | "--trace", false) => drop(arguments.next()),
            _ => kept.push(argument),
        }
    }
    kept
}
