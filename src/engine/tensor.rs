//! Tensors that live on a device.

use std::borrow::Borrow;
use std::fmt;
use std::sync::Arc;

use super::{Device, KernelChoice};
use crate::backend::Storage;
use crate::error::{Result, require};
use crate::op::Recipe;
use crate::tensor::{Array, DType, Element, SliceMut, Spec, View, require_element};

/// A tensor in a device's memory. Clones share it.
#[derive(Clone)]
pub struct Tensor {
    pub(super) device: Device,
    pub(super) spec: Spec,
    pub(crate) storage: Arc<dyn Storage>,
}

impl Device {
    /// Copies an array to the device.
    pub fn upload(&self, array: &Array) -> Result<Tensor> {
        self.upload_view(&array.view())
    }

    /// Copies a view to the device.
    pub fn upload_view(&self, view: &View) -> Result<Tensor> {
        if !view.is_dense() {
            return self.adopt(view.to_array()?);
        }
        let storage = self.context().allocate(view.spec())?;
        storage.write(view)?;
        Ok(Tensor { device: self.clone(), spec: view.spec().clone(), storage })
    }

    /// Moves an array to the device. The CPU makes no copy.
    pub fn adopt(&self, array: Array) -> Result<Tensor> {
        let Some(host) = self.context().host() else { return self.upload(&array) };
        Ok(Tensor {
            device: self.clone(),
            spec: array.spec().clone(),
            storage: host.adopt(array.into()),
        })
    }

    /// Moves `values`, which are in row-major order, to the device. The CPU makes no copy.
    ///
    /// ```
    /// use tilemark::{DType, Device};
    ///
    /// let device = Device::open("auto")?;
    /// let a = device.tensor(&[2, 2], vec![1.0f32, 2.0, 3.0, 4.0])?.to_dtype(DType::BF16)?;
    /// let square = a.matmul(&a)?.reshape(&[4])?.to_dtype(DType::F32)?;
    /// assert_eq!(square.into_vec::<f32>()?, [7.0, 10.0, 15.0, 22.0]);
    /// # Ok::<(), tilemark::Error>(())
    /// ```
    pub fn tensor<T: Element>(&self, shape: &[usize], values: Vec<T>) -> Result<Tensor> {
        self.adopt(Array::from_vec(shape, values)?)
    }

    pub(crate) fn upload_all(
        &self,
        arrays: impl IntoIterator<Item: Borrow<Array>>,
    ) -> Result<Vec<Tensor>> {
        arrays.into_iter().map(|array| self.upload(array.borrow())).collect()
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
        let mut array = Array::zeros_in_vec(&self.spec)?;
        self.download_into(&mut array).map(|()| array)
    }

    /// As [`Tensor::download`]. The CPU makes no copy, unless another tensor shares the elements.
    pub fn into_array(self) -> Result<Array> {
        let Some(host) = self.device.context().host() else { return self.download() };
        let shared = host.share(&self.storage)?;
        drop(self.storage);
        Arc::try_unwrap(shared).or_else(|shared| shared.try_clone())?.reshape(&self.spec.shape)
    }

    /// The elements, which must be of this type, in row-major order. It copies only as [`Tensor::into_array`]
    /// and [`Array::into_vec`] do.
    pub fn into_vec<T: Element>(self) -> Result<Vec<T>> {
        require_element::<T>(self.dtype())?;
        self.into_array()?.into_vec()
    }

    /// Copies the elements into the caller's memory.
    pub fn copy_to<'a>(&self, to: impl Into<SliceMut<'a>>) -> Result<()> {
        let to = to.into();
        to.require_room_for(&self.spec)?;
        self.storage.read(to)
    }

    /// A new tensor with the same elements under another shape. The CPU makes no copy until one of the two
    /// is overwritten.
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        self.cast(self.spec.reshaped(shape)?)
    }

    /// A new tensor in another type, rounded as by [`Array::to_dtype`].
    pub fn to_dtype(&self, dtype: DType) -> Result<Self> {
        self.cast(Spec::new(self.shape(), dtype))
    }

    fn cast(&self, spec: Spec) -> Result<Self> {
        let (device, context) = (&self.device, self.device.context());
        if let Some(host) = context.host().filter(|_| spec.dtype == self.dtype()) {
            let storage = host.adopt(host.share(&self.storage)?);
            return Ok(Self { device: device.clone(), spec, storage });
        }
        let recipe = Recipe::cast(self.spec.clone(), spec.clone());
        // A GPU converts only among the types that all its kernels take.
        if recipe.steps().any(|step| context.kernels(step).is_empty()) {
            return device.adopt(self.download()?.to_dtype(spec.dtype)?.reshape(&spec.shape)?);
        }
        Ok(device.run_recipe(recipe, &[self], &KernelChoice::Auto)?.remove(0))
    }

    /// As [`Tensor::download`], into an array of the same shape and type.
    pub fn download_into(&self, array: &mut Array) -> Result<()> {
        self.require_like(array)?;
        self.storage.read(array.into())
    }

    /// Replaces the contents with an array of the same shape and type. Clones and
    /// [`Prepared`](crate::Prepared) operations see the new ones.
    pub fn overwrite(&self, array: &Array) -> Result<()> {
        self.require_like(array)?;
        self.storage.write(&array.view())
    }

    fn require_like(&self, array: &Array) -> Result<()> {
        let (own, given) = (&self.spec, array.spec());
        require!(own == given, "the array must be {own}, not {given}");
        Ok(())
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Tensor({} on {})", self.spec, self.device.info().id)
    }
}
