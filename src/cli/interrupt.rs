//! Ctrl-C, and a scheduler's request to stop.

use std::sync::atomic::{AtomicBool, Ordering};

static REQUESTED: AtomicBool = AtomicBool::new(false);

/// From now on a signal only sets the flag, so that the command can save what it has.
pub(super) fn catch() {
    // Without a handler the signal ends the process, and the rows saved so far stay.
    let _ = ctrlc::set_handler(|| REQUESTED.store(true, Ordering::Relaxed));
}

pub(super) fn is_requested() -> bool {
    REQUESTED.load(Ordering::Relaxed)
}
