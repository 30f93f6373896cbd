//! The interface between the engine and whatever computes, and the back ends behind it.

mod clock;
mod cpu;
pub mod gpu;
mod interface;
mod kernel;
mod options;
mod registry;

pub use clock::{Span, Timing};
pub(crate) use interface::sized;
pub use interface::{
    Backend, Compiled, Context, Executable, Given, Host, SUBMISSION_SECONDS, Storage,
};
pub use kernel::{Eligibility, Family, Kernel};
pub use options::{Feature, OpenOptions};
pub(crate) use registry::backend_of;
pub use registry::{backends, devices, register};
