//! Locks guard only plain data that every writer leaves whole, so a panic elsewhere spoils nothing.

use std::sync::{LockResult, PoisonError};

pub(crate) fn unpoisoned<T>(lock: LockResult<T>) -> T {
    lock.unwrap_or_else(PoisonError::into_inner)
}
