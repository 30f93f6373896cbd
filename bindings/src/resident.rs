//! Devices, and tensors that stay on them.

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use tilemark::{DeviceKind, KernelChoice};

use crate::host::{Description, Memory};
use crate::process::{Process, may_use_drivers};
use crate::request::Request;

/// Something that may belong to a GPU's driver. A forked process neither uses nor frees that.
struct Guarded<T> {
    value: Option<T>,
    is_on_gpu: bool,
}

impl<T: Sync> Guarded<T> {
    fn new(value: T, device: &tilemark::Device) -> Self {
        Self { value: Some(value), is_on_gpu: device.info().kind != DeviceKind::Cpu }
    }

    fn get(&self) -> &T {
        self.value.as_ref().expect("only `drop` takes it")
    }

    /// Does `work` without the GIL.
    fn with<R: Send>(
        &self,
        python: Python,
        work: impl FnOnce(&T) -> tilemark::Result<R> + Send,
    ) -> PyResult<R> {
        require_drivers(self.is_on_gpu)?;
        Process::current(python)?.detached(python, || work(self.get()))
    }
}

impl<T> Drop for Guarded<T> {
    fn drop(&mut self) {
        if self.is_on_gpu && !may_use_drivers() {
            std::mem::forget(self.value.take());
        }
    }
}

fn require_drivers(are_needed: bool) -> PyResult<()> {
    if are_needed && !may_use_drivers() {
        return Err(PyRuntimeError::new_err(
            "a GPU's driver does not survive a fork; use the CPU here, or start processes with 'spawn'",
        ));
    }
    Ok(())
}

#[pyclass(frozen, module = "tilemark._native")]
pub struct Device(Guarded<tilemark::Device>);

#[pymethods]
impl Device {
    #[new]
    fn new(python: Python, selector: &str) -> PyResult<Self> {
        require_drivers(!selector.trim().eq_ignore_ascii_case("cpu"))?;
        let device =
            Process::current(python)?.detached(python, || tilemark::Device::open(selector))?;
        Ok(Self(Guarded::new(device.clone(), &device)))
    }

    #[getter]
    fn id(&self) -> &str {
        &self.0.get().info().id
    }

    #[getter]
    fn name(&self) -> &str {
        &self.0.get().info().name
    }

    fn take_notes(&self) -> Vec<String> {
        self.0.get().take_notes()
    }

    fn upload(&self, python: Python, array: Description) -> PyResult<Tensor> {
        let memory = Memory::of(array)?;
        // SAFETY: it is as it was described, and nothing here writes.
        self.0
            .with(python, |device| device.upload_view(&unsafe { memory.view() }?))
            .map(Tensor::new)
    }

    fn run(
        &self,
        python: Python,
        request: &Request,
        inputs: Vec<Py<Tensor>>,
    ) -> PyResult<Vec<Tensor>> {
        let inputs = Vec::from_iter(inputs.iter().map(|input| input.get().0.get()));
        let specs = Vec::from_iter(inputs.iter().map(|input| input.spec()));
        let outputs = self.0.with(python, |device| {
            device.run(&request.op(&specs)?, &inputs, &KernelChoice::Auto)
        })?;
        Ok(outputs.into_iter().map(Tensor::new).collect())
    }
}

#[pyclass(frozen, module = "tilemark._native")]
pub struct Tensor(Guarded<tilemark::Tensor>);

impl Tensor {
    fn new(tensor: tilemark::Tensor) -> Self {
        Self(Guarded::new(tensor.clone(), tensor.device()))
    }
}

#[pymethods]
impl Tensor {
    #[getter]
    fn shape(&self) -> Vec<usize> {
        self.0.get().shape().to_vec()
    }

    #[getter]
    fn dtype(&self) -> &'static str {
        self.0.get().dtype().name()
    }

    /// `address` is that of dense memory with its shape and type.
    fn copy_to(&self, python: Python, address: usize) -> PyResult<()> {
        let memory = Memory::dense(address, self.0.get().spec().clone());
        // SAFETY: it is as described, and a tensor never refers to an array's memory.
        self.0.with(python, |tensor| tensor.copy_to(unsafe { memory.slice_mut() }?))
    }

    fn reshape(&self, python: Python, shape: Vec<usize>) -> PyResult<Self> {
        self.0.with(python, |tensor| tensor.reshape(&shape)).map(Self::new)
    }

    fn astype(&self, python: Python, dtype: &str) -> PyResult<Self> {
        self.0.with(python, |tensor| tensor.to_dtype(dtype.parse()?)).map(Self::new)
    }
}
