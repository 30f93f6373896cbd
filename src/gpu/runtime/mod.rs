//! Runs planned programs through wgpu. It only allocates, copies, compiles, dispatches and times.

mod adapters;
mod buffers;
mod clock;
mod executable;
mod gpu;
mod receipts;

pub use adapters::{Adapter, adapters};
pub use buffers::Buffers;
pub use clock::{Clock, Timing};
pub use executable::Executable;
pub use gpu::Gpu;
