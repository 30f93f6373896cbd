//! Dense row-major arrays in host memory.

use std::fmt;

use rayon::prelude::*;

use super::convert::{Floats, FloatsMut};
use super::memory::Memory;
use super::{DType, Element, require_element};
use crate::error::{Result, require};

/// The longest that any one dimension may be. Shaders index with 32 bits.
pub const MAX_DIMENSION: usize = (1 << 31) - (1 << 16);

/// The most elements that a tensor may have; far more than any memory holds.
const MAX_ELEMENTS: usize = 1 << 46;

/// Elements that one thread converts at a time.
const CHUNK: usize = 1 << 16;

/// The shape and element type of a tensor.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Spec {
    /// The length of each dimension, outermost first.
    pub shape: Vec<usize>,
    /// The element type.
    pub dtype: DType,
}

impl Spec {
    /// A shape and a type.
    pub fn new(shape: &[usize], dtype: DType) -> Self {
        Self { shape: shape.to_vec(), dtype }
    }

    /// The number of elements, saturating.
    pub fn elements(&self) -> usize {
        self.shape.iter().fold(1, |count, &length| count.saturating_mul(length))
    }

    /// Bytes on the host, saturating.
    pub fn bytes(&self) -> u64 {
        (self.elements() as u64).saturating_mul(self.dtype.size() as u64)
    }

    /// Checks the limits that keep all index arithmetic from overflowing.
    pub(crate) fn validate(&self) -> Result<()> {
        let shape = &self.shape;
        require!(
            shape.iter().all(|&length| length <= MAX_DIMENSION),
            "shape {shape:?} has a dimension longer than the limit of {MAX_DIMENSION}"
        );
        let span = shape.iter().fold(1usize, |count, &length| count.saturating_mul(length.max(1)));
        require!(span <= MAX_ELEMENTS, "shape {shape:?} has more than the limit of 2^46 elements");
        Ok(())
    }

    pub(super) fn require_elements(&self, given: usize) -> Result<()> {
        self.validate()?;
        let wanted = self.elements();
        require!(given == wanted, "{self} has {wanted} elements, but the data has {given}");
        Ok(())
    }

    /// The same type and number of elements under another shape.
    pub(crate) fn reshaped(&self, shape: &[usize]) -> Result<Self> {
        let spec = Self::new(shape, self.dtype);
        spec.validate()?;
        require!(
            spec.elements() == self.elements(),
            "cannot reshape {self} to {shape:?}; keep the number of elements"
        );
        Ok(spec)
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {:?}", self.dtype, self.shape)
    }
}

/// A dense row-major array in host memory.
///
/// ```
/// use tilemark::{Array, DType};
///
/// let array = Array::from_f32(&[2, 2], &[1.0, 2.0, 3.0, 3.4445])?;
/// assert_eq!(array.to_dtype(DType::BF16)?.to_f32(), [1.0, 2.0, 3.0, 3.4375]);
/// # Ok::<(), tilemark::Error>(())
/// ```
pub struct Array {
    spec: Spec,
    memory: Memory,
}

impl Array {
    /// An array of zeros.
    pub fn zeros(shape: &[usize], dtype: DType) -> Result<Self> {
        let spec = Spec::new(shape, dtype);
        spec.validate()?;
        Ok(Self { memory: Memory::zeroed(spec.bytes() as usize)?, spec })
    }

    /// Takes over `values`, which are in row-major order, without a copy.
    pub fn from_vec<T: Element>(shape: &[usize], values: Vec<T>) -> Result<Self> {
        let spec = Spec::new(shape, T::DTYPE);
        spec.require_elements(values.len())?;
        Ok(Self { spec, memory: Memory::of_vec(values) })
    }

    /// Zeros that [`Array::into_vec`] hands over without a copy. They are not aligned to a cache line.
    pub(crate) fn zeros_in_vec(spec: &Spec) -> Result<Self> {
        spec.validate()?;
        let zeroed = match spec.dtype {
            DType::F32 => Memory::zeroed_vec::<f32>,
            DType::F16 => Memory::zeroed_vec::<half::f16>,
            DType::BF16 => Memory::zeroed_vec::<half::bf16>,
            DType::F64 => Memory::zeroed_vec::<f64>,
            DType::I8 | DType::FP8 => Memory::zeroed_vec::<i8>,
            DType::I32 | DType::TF32 => Memory::zeroed_vec::<i32>,
            DType::I64 => Memory::zeroed_vec::<i64>,
        };
        Ok(Self { memory: zeroed(spec.elements())?, spec: spec.clone() })
    }

    /// An f32 array that holds `values` in row-major order.
    pub fn from_f32(shape: &[usize], values: &[f32]) -> Result<Self> {
        Self::from_bytes(shape, DType::F32, bytemuck::cast_slice(values))
    }

    /// An f64 array that holds `values` in row-major order.
    pub fn from_f64(shape: &[usize], values: &[f64]) -> Result<Self> {
        Self::from_bytes(shape, DType::F64, bytemuck::cast_slice(values))
    }

    /// An array of the little-endian elements in `bytes`, in row-major order.
    pub fn from_bytes(shape: &[usize], dtype: DType, bytes: &[u8]) -> Result<Self> {
        let spec = Spec::new(shape, dtype);
        require!(
            spec.bytes() == bytes.len() as u64,
            "{spec} takes {} bytes, but the data has {}",
            spec.bytes(),
            bytes.len()
        );
        let mut array = Self::zeros(shape, dtype)?;
        array.bytes_mut().copy_from_slice(bytes);
        Ok(array)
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

    /// The elements, which must be of this type.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        require_element::<T>(self.dtype()).map(|()| self.memory.as_slice())
    }

    /// The same, for writing.
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        require_element::<T>(self.dtype()).map(|()| self.memory.as_mut_slice())
    }

    /// The elements, which must be of this type. There is no copy if they came from
    /// [`Array::from_vec`], from a download, or from an operation that was run once.
    pub fn into_vec<T: Element>(self) -> Result<Vec<T>> {
        require_element::<T>(self.dtype()).and_then(|()| self.memory.into_vec())
    }

    /// The elements as stored.
    pub fn bytes(&self) -> &[u8] {
        self.memory.as_slice()
    }

    /// The elements as stored, for writing.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        self.memory.as_mut_slice()
    }

    /// The same elements under another shape.
    pub fn reshape(mut self, shape: &[usize]) -> Result<Self> {
        self.spec = self.spec.reshaped(shape)?;
        Ok(self)
    }

    /// A copy, or an error if memory is short.
    pub fn try_clone(&self) -> Result<Self> {
        Self::from_bytes(self.shape(), self.dtype(), self.bytes())
    }

    /// A copy in another type, rounded to nearest even. A whole type takes its nearest value.
    pub fn to_dtype(&self, dtype: DType) -> Result<Self> {
        if dtype == self.dtype() {
            return self.try_clone();
        }
        let mut converted = Self::zeros(self.shape(), dtype)?;
        let chunks = converted.floats_mut().par_chunks(CHUNK).enumerate();
        chunks.for_each(|(index, mut chunk)| chunk.convert_from(self.floats().from(index * CHUNK)));
        Ok(converted)
    }

    /// The elements as f32, in row-major order.
    pub fn to_f32(&self) -> Vec<f32> {
        let mut values = vec![0.0; self.spec.elements()];
        self.floats().widen_into(&mut values);
        values
    }

    /// The elements as f64, in row-major order.
    pub fn to_f64(&self) -> Vec<f64> {
        self.floats().to_f64(self.spec.elements())
    }

    /// The number of floating-point elements that pass a test in f32, such as [`f32::is_nan`].
    pub fn count(&self, test: impl Fn(f32) -> bool) -> usize {
        if self.dtype().is_float() { self.count_f64(|value| test(value as f32)) } else { 0 }
    }

    pub(crate) fn count_f64(&self, test: impl Fn(f64) -> bool) -> usize {
        let mut count = 0;
        self.for_each(|value| count += usize::from(test(value)));
        count
    }

    /// Visits the elements in order.
    pub(crate) fn for_each(&self, mut visit: impl FnMut(f64)) {
        let elements = self.spec.elements();
        let mut spare = vec![0.0; CHUNK.min(elements)];
        for start in (0..elements).step_by(CHUNK) {
            let values = &mut spare[..CHUNK.min(elements - start)];
            self.floats().from(start).read_f64(values);
            values.iter().for_each(|&value| visit(value));
        }
    }

    /// The elements, if they are i64.
    pub fn as_i64(&self) -> Option<&[i64]> {
        (self.dtype() == DType::I64).then(|| self.memory.as_slice())
    }

    pub(crate) fn floats(&self) -> Floats<'_> {
        Floats::new(self.dtype(), self.bytes())
    }

    pub(crate) fn floats_mut(&mut self) -> FloatsMut<'_> {
        FloatsMut::new(self.dtype(), self.bytes_mut())
    }

    /// Fills the array in parallel: `produce` gets the index of a chunk's first element.
    pub(crate) fn fill_chunks(&mut self, produce: impl Fn(usize, &mut [f32]) + Sync) {
        self.floats_mut().par_chunks(CHUNK).enumerate().for_each_init(
            Vec::new,
            |values, (index, mut chunk)| {
                values.resize(chunk.len(), 0.0);
                produce(index * CHUNK, values);
                chunk.narrow_from(0, values);
            },
        );
    }
}

impl Clone for Array {
    /// Panics if memory is short, where [`Array::try_clone`] gives an error.
    fn clone(&self) -> Self {
        self.try_clone().unwrap_or_else(|error| panic!("{error}"))
    }
}

impl PartialEq for Array {
    /// Compares bit for bit, so equal NaNs are equal.
    fn eq(&self, other: &Self) -> bool {
        self.spec == other.spec && self.bytes() == other.bytes()
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Array({})", self.spec)
    }
}
