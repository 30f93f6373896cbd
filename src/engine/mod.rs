//! The public face of the back ends: devices, resident tensors, and the choice of kernel.

mod choice;
mod device;
mod find;
mod ops;
mod prepared;
pub(crate) mod route_race;
pub(crate) mod routes;
pub(crate) mod select;
mod self_check;
mod slices;
mod tensor;
mod tuning;

pub use choice::KernelChoice;
pub use device::Device;
pub use ops::{MatmulOptions, Orthogonalised, Scanned};
pub use prepared::Prepared;
pub(crate) use self_check::SMALL_PRODUCT;
pub use tensor::Tensor;
pub(crate) use tuning::{ClassTuning, class_of};
