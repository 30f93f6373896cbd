//! The one error type of the crate.

use std::fmt::Display;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why something could not be done. Each message is one line and names the cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Shapes, types or options that make no sense on any device.
    #[error("{0}")]
    Invalid(String),
    /// A selector that matches no device, or several.
    #[error("{0}")]
    NoDevice(String),
    /// A valid request that this device or kernel cannot serve.
    #[error("{0}")]
    Unsupported(String),
    /// The work does not fit in memory. The device stays usable.
    #[error("needs {needed} bytes, more {place} memory than is free; use a smaller shape")]
    #[non_exhaustive]
    OutOfMemory {
        /// Bytes that the work asked for.
        needed: u64,
        /// `host` or `device`.
        place: &'static str,
    },
    /// The device or its driver failed.
    #[error("{0}")]
    Device(String),
    /// A driver's compiler refused a kernel. The device stays usable.
    #[error("{0}")]
    Compiler(String),
    /// A result did not pass verification.
    #[error("wrong result: {0}")]
    WrongResult(String),
    /// A file could not be read or written.
    #[error("{}: {cause}", path.display())]
    #[non_exhaustive]
    File {
        /// The file at fault.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
}

impl Error {
    /// If it is a lack of memory, restates it as the need of the whole work.
    pub(crate) fn needing(self, needed: u64) -> Self {
        match self {
            Self::OutOfMemory { place, .. } => Self::OutOfMemory { needed, place },
            other => other,
        }
    }

    pub(crate) fn file(path: &Path, cause: impl Display) -> Self {
        Self::File { path: path.to_owned(), cause: cause.to_string() }
    }

    /// The system's own words, and the cure for the usual causes.
    pub(crate) fn io(path: &Path, error: std::io::Error) -> Self {
        let cure = match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::InvalidFilename => {
                "; check the path"
            }
            ErrorKind::PermissionDenied => "; check its permissions and its folder's",
            ErrorKind::AlreadyExists => "; choose another name",
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "; free some space",
            _ => "",
        };
        Self::file(path, format!("{error}{cure}"))
    }
}

/// Returns [`Error::Invalid`] with a formatted message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::Invalid(format!($($message)+)));
        }
    };
}
pub(crate) use require;
