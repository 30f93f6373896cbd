//! The public face of the back ends: devices, resident tensors, and the choice of kernel.

mod allocation;
pub(crate) mod bus;
mod choice;
mod device;
mod feature;
mod host_array;
mod info;
mod ops;
mod prepared;
mod select;
mod tensor;
mod tuning;

pub use bus::unreached;
pub use choice::KernelChoice;
pub use device::{Device, OpenOptions};
pub use feature::Feature;
#[cfg(feature = "cli")]
pub(crate) use info::{BACKENDS, devices_of};
pub use info::{DeviceInfo, DeviceKind, devices};
pub use ops::{MatmulOptions, Orthogonalised, Scanned};
pub use prepared::Prepared;
pub use select::select;
pub use tensor::Tensor;
pub(crate) use tuning::{Ranking, class_of};
