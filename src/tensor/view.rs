//! The caller's own memory, as an operand and as the place for a result.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::convert::{Floats, FloatsMut};
use super::{Array, DType, Element, Spec};
use crate::error::{Result, require};

/// A borrowed tensor, which may be transposed or sliced.
///
/// ```
/// use tilemark::View;
///
/// let values = [1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0];
/// let columns = View::new(&values, &[2, 3])?.narrow(1, 1..3)?.transposed()?;
/// assert_eq!(columns.to_array()?.as_slice::<f32>()?, [2.0, 5.0, 3.0, 6.0]);
/// # Ok::<(), tilemark::Error>(())
/// ```
#[derive(Clone)]
pub struct View<'a> {
    spec: Cow<'a, Spec>,
    /// In elements. There are none if it is dense and row-major.
    strides: Option<Vec<usize>>,
    /// From the first element to the last.
    bytes: &'a [u8],
}

impl<'a> View<'a> {
    /// All of `values`, in row-major order.
    pub fn new<T: Element>(values: &'a [T], shape: &[usize]) -> Result<Self> {
        let spec = Spec::new(shape, T::DTYPE);
        spec.require_elements(values.len())?;
        Ok(Self { spec: Cow::Owned(spec), strides: None, bytes: cast_slice(values) })
    }

    /// Starts at the first of `values`, and moves by a stride for each step along a dimension.
    /// Strides count elements, and one of zero repeats them.
    pub fn strided<T: Element>(
        values: &'a [T],
        shape: &[usize],
        strides: &[usize],
    ) -> Result<Self> {
        Self::checked(cast_slice(values), Spec::new(shape, T::DTYPE), strides.to_vec())
    }

    fn checked(bytes: &'a [u8], spec: Spec, strides: Vec<usize>) -> Result<Self> {
        spec.validate()?;
        let (shape, size) = (&spec.shape, spec.dtype.size());
        require!(
            strides.len() == shape.len(),
            "the shape {shape:?} needs a stride for each dimension, not {strides:?}"
        );
        let (span, held) = (Self::span(shape, &strides), bytes.len() / size);
        require!(
            span <= held,
            "the shape {shape:?} with the strides {strides:?} reaches {span} elements, but there are {held}"
        );
        let mut dimensions = shape.iter().zip(&strides).rev().filter(|&(&length, _)| length != 1);
        let is_dense = span == 0
            || dimensions
                .try_fold(1, |dense, (length, &stride)| (stride == dense).then(|| dense * length))
                .is_some();
        Ok(Self {
            bytes: &bytes[..span * size],
            strides: (!is_dense).then_some(strides),
            spec: Cow::Owned(spec),
        })
    }

    /// The number of elements from the first to the last, saturating.
    pub fn span(shape: &[usize], strides: &[usize]) -> usize {
        if shape.contains(&0) {
            return 0;
        }
        let reaches =
            shape.iter().zip(strides).map(|(length, &stride)| (length - 1).saturating_mul(stride));
        reaches.fold(1, usize::saturating_add)
    }

    /// `values` must be all the elements of `spec`.
    pub(crate) fn dense(spec: &'a Spec, values: Floats<'a>) -> Self {
        Self { spec: Cow::Borrowed(spec), strides: None, bytes: values.stored() }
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

    /// The same with its last two dimensions exchanged.
    pub fn transposed(&self) -> Result<Self> {
        let (mut spec, mut strides) = (self.spec().clone(), self.strides());
        let rank = strides.len();
        require!(rank >= 2, "{spec} has no transpose; it needs at least two dimensions");
        spec.shape.swap(rank - 2, rank - 1);
        strides.swap(rank - 2, rank - 1);
        Self::checked(self.bytes, spec, strides)
    }

    /// The part that lies in `range` along dimension number `dim`.
    pub fn narrow(&self, dim: usize, range: Range<usize>) -> Result<Self> {
        let (mut spec, strides) = (self.spec().clone(), self.strides());
        require!(
            spec.shape
                .get(dim)
                .is_some_and(|&length| range.start <= range.end && range.end <= length),
            "{spec} has no {range:?} along dimension {dim}"
        );
        spec.shape[dim] = range.len();
        let first = if spec.elements() == 0 { 0 } else { range.start * strides[dim] };
        Self::checked(self.floats().from(first).stored(), spec, strides)
    }

    /// A dense copy.
    pub fn to_array(&self) -> Result<Array> {
        let mut array = Array::zeros(self.shape(), self.dtype())?;
        let to = array.bytes_mut();
        match (&self.strides, self.dtype().size()) {
            (None, _) => to.copy_from_slice(self.bytes),
            (Some(strides), 1) => gather::<u8>(self.bytes, self.shape(), strides, to),
            (Some(strides), 2) => gather::<u16>(self.bytes, self.shape(), strides, to),
            (Some(strides), 4) => gather::<u32>(self.bytes, self.shape(), strides, to),
            (Some(strides), _) => gather::<u64>(self.bytes, self.shape(), strides, to),
        }
        Ok(array)
    }

    /// The memory from the first element to the last.
    #[doc(hidden)]
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    pub(crate) fn floats(&self) -> Floats<'a> {
        Floats::new(self.dtype(), self.bytes)
    }

    pub(crate) fn is_dense(&self) -> bool {
        self.strides.is_none()
    }

    /// Whether the elements of each row are adjacent.
    pub(crate) fn has_whole_rows(&self) -> bool {
        self.strides
            .as_ref()
            .is_none_or(|strides| strides.last() == Some(&1) || self.shape().last() == Some(&1))
    }

    /// One matrix of a batch that has whole rows, and the elements from one row to the next.
    #[inline(always)]
    pub(crate) fn matrix(&self, index: usize) -> (Floats<'a>, usize) {
        let (batch, &[rows, cols]) = self.shape().split_last_chunk().expect("it has matrices");
        let (first, pitch) = match &self.strides {
            None => (index * rows * cols, cols),
            Some(strides) => {
                (offset(batch, strides, index), if rows == 1 { cols } else { strides[batch.len()] })
            }
        };
        (self.floats().from(first), pitch)
    }

    fn strides(&self) -> Vec<usize> {
        let dense = |dim: usize| self.shape()[dim + 1..].iter().product();
        self.strides.clone().unwrap_or_else(|| (0..self.shape().len()).map(dense).collect())
    }
}

/// Where the element lies that would be number `index` in row-major order.
fn offset(shape: &[usize], strides: &[usize], mut index: usize) -> usize {
    let mut offset = 0;
    for (length, stride) in shape.iter().zip(strides).rev() {
        offset += index % length * stride;
        index /= length;
    }
    offset
}

fn gather<T: Pod>(from: &[u8], shape: &[usize], strides: &[usize], to: &mut [u8]) {
    let (from, last) = (cast_slice::<_, T>(from), shape.len() - 1);
    for (row, to) in cast_slice_mut::<_, T>(to).chunks_mut(shape[last]).enumerate() {
        let from = &from[offset(&shape[..last], strides, row)..];
        match strides[last] {
            1 => to.copy_from_slice(&from[..to.len()]),
            stride => to.iter_mut().enumerate().for_each(|(col, to)| *to = from[col * stride]),
        }
    }
}

impl Array {
    /// All of it, borrowed.
    pub fn view(&self) -> View<'_> {
        View::dense(self.spec(), self.floats())
    }
}

impl fmt::Debug for View<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "View({}, strides {:?})", self.spec, self.strides())
    }
}

/// The place for a result, which fills it in row-major order. It is made from a mutable slice, `Vec` or
/// [`Array`] that has the result's type and its number of elements.
pub struct SliceMut<'a>(pub(crate) FloatsMut<'a>);

impl SliceMut<'_> {
    /// The element type.
    pub fn dtype(&self) -> DType {
        self.0.dtype()
    }

    #[doc(hidden)]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        self.0.reborrow().stored()
    }

    pub(crate) fn require_room_for(&self, spec: &Spec) -> Result<()> {
        let (length, dtype, wanted) = (self.0.len(), self.dtype(), spec.elements());
        require!(
            (length, dtype) == (wanted, spec.dtype),
            "the result is {spec}, so its place needs {wanted} elements of that type, not {length} of {dtype}"
        );
        Ok(())
    }
}

impl<'a, T: Element> From<&'a mut [T]> for SliceMut<'a> {
    fn from(values: &'a mut [T]) -> Self {
        Self(FloatsMut::new(T::DTYPE, cast_slice_mut(values)))
    }
}

impl<'a, T: Element, const N: usize> From<&'a mut [T; N]> for SliceMut<'a> {
    fn from(values: &'a mut [T; N]) -> Self {
        values.as_mut_slice().into()
    }
}

impl<'a, T: Element> From<&'a mut Vec<T>> for SliceMut<'a> {
    fn from(values: &'a mut Vec<T>) -> Self {
        values.as_mut_slice().into()
    }
}

impl<'a> From<&'a mut Array> for SliceMut<'a> {
    fn from(array: &'a mut Array) -> Self {
        Self(array.floats_mut())
    }
}

impl fmt::Debug for SliceMut<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "SliceMut({} of {})", self.0.len(), self.dtype())
    }
}
