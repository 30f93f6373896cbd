//! The machine that a run was made on.

use serde::{Deserialize, Serialize};
use sysinfo::System;

/// A machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Host {
    /// Its host name, or a pseudonym.
    pub name: String,
    /// The operating system and its version.
    pub os: String,
    /// Such as `x86_64`.
    pub arch: String,
    /// The threads that the CPU back end uses.
    pub threads: usize,
    /// Its memory.
    pub memory_bytes: u64,
}

impl Host {
    pub(super) fn this() -> Self {
        let mut system = System::new();
        system.refresh_memory();
        Self {
            name: System::host_name().unwrap_or_default(),
            os: System::long_os_version().unwrap_or_else(|| std::env::consts::OS.into()),
            arch: std::env::consts::ARCH.into(),
            threads: rayon::current_num_threads(),
            memory_bytes: system.total_memory(),
        }
    }
}
