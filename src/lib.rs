//! Matmul, Newton-Schulz and scan kernels for any GPU and for the CPU, and benchmarks that count a
//! time only for a verified result.
//!
//! Open a [`Device`], move values to it, run operations on the resident [`Tensor`]s, and take out
//! what you need. Nothing is read back in between.
//!
//! ```
//! use tilemark::{Device, ScanOp};
//!
//! let device = Device::open("auto")?; // the best GPU, or else the CPU
//! let a = device.tensor(&[2, 2], vec![1.0f32, 2.0, 3.0, 4.0])?;
//! let running = a.matmul(&a)?.scan(ScanOp::Sum, -1)?.values;
//! assert_eq!(running.into_vec::<f32>()?, [7.0, 17.0, 15.0, 37.0]);
//! # Ok::<(), tilemark::Error>(())
//! ```
//!
//! [`Device::run_into`] and its like work on [`View`]s of your own slices, which the CPU does not copy.
//!
//! Every device works in f32, f16 and bf16, with sums in f32. [`DType`] has the types that only some
//! multiply. To run one operation many times,
//! [`Device::prepare`] it. [`measure`] has the benchmarks and [`record`] their file format.
//!
//! Types that may gain fields are made with `new` or `default`, and changed with `with_…` methods or
//! by assignment. Only a [`record::Record`] has a stable serialised form.

// Some of the crate serves only the program, and the linker drops that from a build without it.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

// Each module uses only those above it, which `tests/structure` holds.
mod error;

mod lists;
mod locks;

mod temporary;

mod atomic_file;
mod names;
mod setters;
mod statistics;

mod isa;
#[doc(hidden)]
pub mod workers;

pub mod tensor;

pub mod op;

pub mod verify;

pub mod record;

#[doc(hidden)]
pub mod hardware;

mod platform;

#[cfg(feature = "report")]
mod verdict;

#[cfg(feature = "report")]
pub mod report;

#[doc(hidden)]
pub mod backend;

mod engine;

pub mod measure;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;

#[doc(inline)]
pub use backend::{Feature, OpenOptions, Span, Timing, devices};
pub use engine::select::select;
pub use engine::{Device, KernelChoice, MatmulOptions, Orthogonalised, Prepared, Scanned, Tensor};
pub use error::{Error, Result};
#[doc(no_inline)]
pub use half::{bf16, f16};
pub use op::{Along, Coefficients, Method, NewtonSchulzOptions, ScanOp};
pub use platform::diagnosis::unreached;
#[doc(inline)]
pub use record::{DeviceInfo, DeviceKind};
pub use tensor::{Array, DType, Element, SliceMut, Spec, View};

/// The manual's examples are tests.
#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
struct Manual;
