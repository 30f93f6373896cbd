//! The public face of the back ends: devices, resident tensors, and the choice of kernel.

pub(crate) mod bus;
mod choice;
mod device;
mod info;
mod ops;
mod prepared;
mod select;
mod tensor;
mod tuning;

pub use bus::unreached;
pub use choice::KernelChoice;
pub use device::{Device, OpenOptions};
pub use info::{DeviceInfo, DeviceKind, devices};
pub use ops::{Epilogue, Orthogonalised, Scanned};
pub use prepared::Prepared;
pub use select::select;
pub use tensor::Tensor;
pub(crate) use tuning::{Ranking, class_of};

/// Locks guard only plain data that every writer leaves whole, so a panic elsewhere spoils nothing.
fn unpoisoned<T>(lock: std::sync::LockResult<T>) -> T {
    lock.unwrap_or_else(std::sync::PoisonError::into_inner)
}
