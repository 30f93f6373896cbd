//! A folder that appears complete or not at all.

use std::fs::File;
use std::path::{Path, PathBuf};

use crate::atomic_file::{AtomicFile, outwait_readers};
use crate::{Error, Result, temporary};

/// A temporary folder beside its destination. Dropping it leaves the destination untouched.
pub(super) struct NewFolder {
    temporary: temporary::Folder,
    path: PathBuf,
}

impl NewFolder {
    /// No system replaces a folder's files in one step, so the destination must be absent or empty.
    pub fn create(named: &Path) -> Result<Self> {
        let path = named.canonicalize().or_else(|_| std::path::absolute(named));
        let path = path.map_err(|error| Error::io(named, error))?;
        if path.exists() && !path.read_dir().is_ok_and(|mut files| files.next().is_none()) {
            let cause =
                "exists and is not an empty folder; name a new or an empty one for the output";
            return Err(Error::file(named, cause));
        }
        if is_in_use(&path) {
            let inner = named.join("model");
            let cause = format!(
                "is the current folder or a mount point, and cannot be replaced; name a folder inside it, such as {}",
                inner.display()
            );
            return Err(Error::file(named, cause));
        }
        let temporary =
            temporary::Folder::create_in(path.parent().unwrap_or(&path)).map_err(|error| {
                let cause = error.kind();
                Error::file(named, format!("cannot write there ({cause}); choose another folder"))
            })?;
        if let Ok(existing) = path.metadata() {
            // Best effort: some file systems have no permissions to carry over.
            let _ = std::fs::set_permissions(temporary.path(), existing.permissions());
        }
        Ok(Self { temporary, path })
    }

    /// Where to write a file of the folder.
    pub fn place(&self, name: impl AsRef<Path>) -> PathBuf {
        self.temporary.path().join(name)
    }

    pub fn copy_in(&self, source: &Path, name: impl AsRef<Path>) -> Result<()> {
        let place = self.place(name);
        let made = place.parent().map_or(Ok(()), std::fs::create_dir_all);
        made.map_err(|error| Error::io(&place, error))?;
        let mut original = File::open(source).map_err(|error| Error::io(source, error))?;
        let mut copy = AtomicFile::create(&place)?;
        copy.write(|file| std::io::copy(&mut original, file).map(drop))?;
        copy.commit()
    }

    pub fn commit(self) -> Result<()> {
        // Windows renames onto no folder. One that is absent or no longer empty stays as it is.
        let _ = std::fs::remove_dir(&self.path);
        outwait_readers(|| std::fs::rename(self.temporary.path(), &self.path)).map_err(|error| {
            let complete = self.temporary.keep();
            let cause =
                format!("{error}; the complete result is in {}, so move it", complete.display());
            Error::file(&self.path, cause)
        })
    }
}

fn is_in_use(folder: &Path) -> bool {
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        let device = |path: &Path| path.metadata().ok().map(|own| own.dev());
        if device(folder).is_some_and(|own| Some(own) != folder.parent().and_then(device)) {
            return true;
        }
    }
    Path::new(".").canonicalize().is_ok_and(|current| current == folder)
}
