//! The native part of the Python package. `tilemark/_native.pyi` has its types.

mod host;
#[cfg(target_os = "linux")]
mod openmp;
mod process;
mod request;
mod resident;

use std::ffi::OsString;

use pyo3::exceptions::{PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use tilemark::Error;

fn exception(error: Error) -> PyErr {
    let text = error.to_string();
    match error {
        Error::Invalid(_) => PyValueError::new_err(text),
        Error::OutOfMemory { .. } => PyMemoryError::new_err(text),
        _ => PyRuntimeError::new_err(text),
    }
}

/// Runs the program, and gives its status. `launcher` starts another process of it.
#[pyfunction]
fn main(python: Python, words: Vec<OsString>, launcher: Vec<OsString>) -> u8 {
    python.detach(|| tilemark::cli::hosted(words, launcher))
}

#[pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use super::host::run;
    #[pymodule_export]
    use super::main;
    #[pymodule_export]
    use super::process::has_fast_bf16;
    #[pymodule_export]
    use super::request::Request;
    #[pymodule_export]
    use super::resident::{Device, Tensor};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
