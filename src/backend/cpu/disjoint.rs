//! One output written by several threads, each in its own rectangle.

use std::marker::PhantomData;

use crate::tensor::DType;
use crate::tensor::convert::FloatsMut;

/// Rectangles of a row-major array interleave in memory, so slices cannot split them.
pub(super) struct Disjoint<'a> {
    start: *mut u8,
    elements: usize,
    dtype: DType,
    array: PhantomData<&'a mut [u8]>,
}

// SAFETY: this stands for an exclusive borrow of plain bytes, and its accessors make their callers
// promise that no two live ranges overlap.
unsafe impl Sync for Disjoint<'_> {}

impl<'a> Disjoint<'a> {
    pub fn new(array: FloatsMut<'a>) -> Self {
        let (elements, dtype) = (array.len(), array.dtype());
        Self { start: array.stored().as_mut_ptr(), elements, dtype, array: PhantomData }
    }

    pub fn address(&self, element: usize) -> *mut u8 {
        self.start.wrapping_add(element * self.dtype.size())
    }

    /// The address of the first element, and the bytes of each.
    pub fn start_and_size(&self) -> (*const u8, usize) {
        (self.start, self.dtype.size())
    }

    /// # Safety
    /// No other live range may overlap this one.
    #[inline(always)]
    pub unsafe fn floats(&self, start: usize, length: usize) -> FloatsMut<'a> {
        // SAFETY: the caller's promise.
        FloatsMut::new(self.dtype, unsafe { self.bytes(start, length) })
    }

    /// # Safety
    /// No other live range may overlap this one.
    #[inline(always)]
    pub unsafe fn values<T: bytemuck::Pod>(&self, start: usize, length: usize) -> &'a mut [T] {
        // SAFETY: the caller's promise.
        bytemuck::cast_slice_mut(unsafe { self.bytes(start, length) })
    }

    #[inline(always)]
    unsafe fn bytes(&self, start: usize, length: usize) -> &'a mut [u8] {
        assert!(start <= self.elements && length <= self.elements - start);
        let size = self.dtype.size();
        // SAFETY: the range lies in the borrowed array, and the caller promises that it is unshared.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(start * size), length * size) }
    }
}
