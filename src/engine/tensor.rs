//! Tensors that live on a device.

use std::fmt;
use std::sync::Arc;

use super::Device;
use super::host_array::HostArray;
use crate::error::{Result, require};
use crate::gpu::kernel::Layout;
use crate::gpu::runtime::{Buffers, Gpu};
use crate::tensor::{Array, DType, Spec};

const NO_INDICES: &str = "no operation takes indices; upload f32, f16 or bf16";

/// A tensor in a device's memory. Clones share it.
#[derive(Clone)]
pub struct Tensor {
    pub(super) device: Device,
    spec: Spec,
    storage: Storage,
}

#[derive(Clone)]
enum Storage {
    Host(Arc<HostArray>),
    Gpu(Buffers),
}

impl Device {
    /// Copies an array to the device.
    pub fn upload(&self, array: &Array) -> Result<Tensor> {
        require!(array.dtype() != DType::I64, "{NO_INDICES}");
        let tensor = self.zeros(array.spec(), None)?;
        tensor.overwrite(array)?;
        Ok(tensor)
    }

    /// A new tensor. On a GPU it has the usual layout unless one is given.
    pub(super) fn zeros(&self, spec: &Spec, layout: Option<&Layout>) -> Result<Tensor> {
        let storage = match &self.0.gpu {
            Some(gpu) => {
                let layout = layout.cloned().unwrap_or_else(|| Layout::new(spec, &gpu.limits));
                self.require_room(layout.all_bytes())?;
                Storage::Gpu(gpu.runtime.allocate(&layout)?)
            }
            None => Storage::Host(Arc::new(HostArray::new(Array::zeros(&spec.shape, spec.dtype)?))),
        };
        Ok(Tensor { device: self.clone(), spec: spec.clone(), storage })
    }
}

impl Tensor {
    /// The device that holds it.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The shape and the element type.
    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    /// The length of each dimension, outermost first.
    pub fn shape(&self) -> &[usize] {
        &self.spec.shape
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.spec.dtype
    }

    /// Copies the tensor to the host, once the work that produces it has finished.
    pub fn download(&self) -> Result<Array> {
        let mut array = Array::zeros(self.shape(), self.dtype())?;
        self.download_into(&mut array).map(|()| array)
    }

    /// As [`Tensor::download`], into an array of the same shape and type.
    pub fn download_into(&self, array: &mut Array) -> Result<()> {
        self.require_like(array)?;
        match self.on_gpu() {
            Some((gpu, buffers)) => gpu.download(buffers, array)?,
            None => array.bytes_mut().copy_from_slice(self.on_host().snapshot()?.bytes()),
        }
        Ok(())
    }

    /// Replaces the contents with an array of the same shape and type. Clones and
    /// [`Prepared`](crate::Prepared) operations see the new ones.
    pub fn overwrite(&self, array: &Array) -> Result<()> {
        self.require_like(array)?;
        require!(array.dtype() != DType::I64, "{NO_INDICES}");
        match self.on_gpu() {
            Some((gpu, buffers)) => gpu.upload(array, buffers)?,
            None => self.on_host().change(|own| own.bytes_mut().copy_from_slice(array.bytes()))?,
        }
        Ok(())
    }

    fn require_like(&self, array: &Array) -> Result<()> {
        require!(
            *array.spec() == self.spec,
            "the array must be {}, not {}",
            self.spec,
            array.spec()
        );
        Ok(())
    }

    /// Sets every bit: a NaN in each float type, and no valid index.
    pub(crate) fn poison(&self) -> Result<()> {
        match self.on_gpu() {
            Some((gpu, buffers)) => gpu.poison(buffers)?,
            None => self.on_host().change(|own| own.bytes_mut().fill(0xff))?,
        }
        Ok(())
    }

    pub(super) fn on_gpu(&self) -> Option<(&Gpu, &Buffers)> {
        match (&self.device.0.gpu, &self.storage) {
            (Some(gpu), Storage::Gpu(buffers)) => Some((&gpu.runtime, buffers)),
            _ => None,
        }
    }

    pub(super) fn on_host(&self) -> &HostArray {
        match &self.storage {
            Storage::Host(array) => array,
            Storage::Gpu(_) => unreachable!("a tensor is used only on its own device"),
        }
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Tensor({} on {})", self.spec, self.device.info().id)
    }
}
