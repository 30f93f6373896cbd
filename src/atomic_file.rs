//! Files that appear whole or not at all.

use std::fs::{File, create_dir_all};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;

use crate::{Error, Result, temporary};

/// Makes the folder of a file of the cache. While the result lives, other processes wait to read and
/// change that folder's files. A folder that cannot be locked is used all the same.
pub(crate) fn cache_lock(file: &Path) -> Option<File> {
    create_dir_all(file.parent()?).ok()?;
    let path = file.with_file_name(".lock");
    // A cache that another user made may be writable although its lock is not.
    let writable = File::options().append(true).read(true).create(true).open(&path);
    writable.or_else(|_| File::open(&path)).ok().filter(|lock| lock.lock().is_ok())
}

/// Windows renames nothing that a program has open, and virus scanners open every new file for a
/// moment. So there `rename` is repeated for two seconds.
pub(crate) fn outwait_readers(mut rename: impl FnMut() -> io::Result<()>) -> io::Result<()> {
    const ACCESS_DENIED: i32 = 5;
    const SHARING_VIOLATION: i32 = 32;
    let deadline = Instant::now() + Duration::from_secs(2);
    loop {
        let Err(error) = rename() else { return Ok(()) };
        if !cfg!(windows)
            || !matches!(error.raw_os_error(), Some(ACCESS_DENIED | SHARING_VIOLATION))
        {
            return Err(error);
        }
        if Instant::now() > deadline {
            let cure = "close any program that has it open, or check its permissions";
            return Err(io::Error::other(format!("{error}; {cure}")));
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A temporary file beside its destination. Dropping it leaves the destination untouched.
#[derive(Debug)]
pub(crate) struct AtomicFile {
    temporary: NamedTempFile,
    path: PathBuf,
}

impl AtomicFile {
    pub fn create(path: &Path) -> Result<Self> {
        // Renaming onto a link would replace the link and leave its target stale.
        let target = if path.is_symlink() { path.canonicalize().ok() } else { None };
        if target.as_deref().and_then(Path::parent).is_some_and(|folder| folder.ends_with("blobs"))
        {
            let cause = "links into a download cache, whose files other revisions share; write somewhere else";
            return Err(Error::file(path, cause));
        }
        let path = target.unwrap_or_else(|| path.to_owned());
        let existing = path.metadata().ok();
        if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            return Err(Error::file(&path, "is not a regular file; name a file to write"));
        }
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        let temporary = temporary::file_in(folder.unwrap_or(Path::new("."))).map_err(|error| {
            let cause = error.kind();
            Error::file(&path, format!("cannot write there ({cause}); choose another folder"))
        })?;
        if let Some(existing) = existing {
            // Best effort: some file systems have no permissions to carry over.
            let _ = temporary.as_file().set_permissions(existing.permissions());
        }
        Ok(Self { temporary, path })
    }

    /// Runs `write` on the temporary file, and names the destination if it fails.
    pub fn write(&mut self, write: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
        write(self.temporary.as_file_mut()).map_err(|error| Error::io(&self.path, error))
    }

    pub fn commit(mut self) -> Result<()> {
        self.write(|file| file.sync_all())?;
        let mut unmoved = Some(self.temporary);
        let persist = || {
            let temporary = unmoved.take().expect("a failure gives the file back");
            temporary.persist(&self.path).map(drop).map_err(|failure| {
                unmoved = Some(failure.file);
                failure.error
            })
        };
        outwait_readers(persist).map_err(|error| Error::io(&self.path, error))
    }

    /// Replaces a file of the cache, under its [`cache_lock`].
    pub fn save_json(path: &Path, value: &impl serde::Serialize) -> Result<()> {
        Self::save(path, &serde_json::to_vec_pretty(value).expect("every key is a string"))
    }

    /// Replaces `path` with `bytes`.
    pub fn save(path: &Path, bytes: &[u8]) -> Result<()> {
        let mut file = Self::create(path)?;
        file.write(|file| io::Write::write_all(file, bytes))?;
        file.commit()
    }
}
