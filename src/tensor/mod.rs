//! Host arrays, element types and the files that hold them.

mod array;
pub(crate) mod bfloat;
pub(crate) mod convert;
mod dtype;
mod element;
mod foreign;
pub(crate) mod fp8;
mod loss;
pub(crate) mod memory;
pub mod npy;
mod random;
pub mod safetensors;
mod view;

pub use array::{Array, MAX_DIMENSION, Spec};
pub use dtype::DType;
pub use element::Element;
pub(crate) use element::require_element;
pub use foreign::Loaded;
pub(crate) use loss::Loss;
pub(crate) use random::Random;
pub use view::{SliceMut, View};
