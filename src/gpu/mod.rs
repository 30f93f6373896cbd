//! The GPU back end. [`kernel`] plans work as plain data, and [`runtime`] runs it.

pub mod kernel;
pub mod runtime;
