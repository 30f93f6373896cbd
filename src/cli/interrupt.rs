//! Ctrl-C, and a scheduler's request to stop.

use std::sync::atomic::{AtomicBool, Ordering};

static REQUESTED: AtomicBool = AtomicBool::new(false);

/// From now on a signal only sets the flag, so that the command can save what it has.
pub(super) fn catch() {
    #[cfg(unix)]
    // SAFETY: no handler of ours is involved.
    let is_under_nohup = unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) == libc::SIG_IGN };
    // Without a handler the signal ends the process, and the rows saved so far stay.
    let _ = ctrlc::set_handler(|| REQUESTED.store(true, Ordering::Relaxed));
    #[cfg(unix)]
    if is_under_nohup {
        // SAFETY: as above.
        unsafe { libc::signal(libc::SIGHUP, libc::SIG_IGN) };
    }
}

pub(super) fn is_requested() -> bool {
    REQUESTED.load(Ordering::Relaxed)
}
