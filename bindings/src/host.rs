//! Runs on the memory of Python's arrays.
//!
//! `tilemark/_memory.py` describes each array that it passes, and keeps it alive during the call. As in NumPy,
//! it is for the caller not to change an array in another thread meanwhile.

use std::ops::Range;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use tilemark::{Array, DType, Element, Error, Result, SliceMut, Spec, View, bf16, f16};

use crate::exception;
use crate::process::Process;
use crate::request::Request;

/// The address, the type, the shape, and the strides in elements unless it is dense.
pub type Description = (usize, PyBackedStr, Vec<usize>, Option<Vec<usize>>);

pub struct Memory {
    address: usize,
    spec: Spec,
    strides: Option<Vec<usize>>,
}

/// Calls a generic function for the Rust type of `$dtype`.
macro_rules! typed {
    ($dtype:expr, $function:ident($($argument:expr),*)) => {
        match $dtype {
            DType::F32 => $function::<f32>($($argument),*),
            DType::F16 => $function::<f16>($($argument),*),
            DType::BF16 => $function::<bf16>($($argument),*),
            DType::F64 => $function::<f64>($($argument),*),
            DType::I8 => $function::<i8>($($argument),*),
            DType::I32 => $function::<i32>($($argument),*),
            DType::I64 => $function::<i64>($($argument),*),
            other => Err(Error::Invalid(format!("an array cannot hold {other}; use another type"))),
        }
    };
}

impl Memory {
    pub fn of((address, dtype, shape, strides): Description) -> PyResult<Self> {
        Ok(Self { address, spec: Spec::new(&shape, dtype.parse().map_err(exception)?), strides })
    }

    pub fn dense(address: usize, spec: Spec) -> Self {
        Self { address, spec, strides: None }
    }

    /// The elements from the first to the last.
    fn span(&self) -> usize {
        self.strides
            .as_ref()
            .map_or(self.spec.elements(), |strides| View::span(&self.spec.shape, strides))
    }

    fn addresses(&self) -> Range<usize> {
        self.address
            ..self.address.saturating_add(self.span().saturating_mul(self.spec.dtype.size()))
    }

    fn overlaps(&self, other: &Self) -> bool {
        let (own, other) = (self.addresses(), other.addresses());
        own.start < other.end && other.start < own.end
    }

    fn elements<T: Element>(&self) -> Result<*mut [T]> {
        let (first, span) = (std::ptr::with_exposed_provenance_mut::<T>(self.address), self.span());
        if span > 0 && (first.is_null() || !first.is_aligned()) {
            return Err(Error::Invalid(
                "a tensor has no memory of its own, or that is not aligned; pass a plain copy"
                    .into(),
            ));
        }
        Ok(std::ptr::slice_from_raw_parts_mut(
            if span == 0 { std::ptr::dangling_mut() } else { first },
            span,
        ))
    }

    /// # Safety
    /// The array must be as it was described, and no slice for writing may overlap it.
    pub unsafe fn view(&self) -> Result<View<'_>> {
        fn view<T: Element>(memory: &Memory) -> Result<View<'_>> {
            // SAFETY: the promise made to the outer function.
            let (values, shape) = (unsafe { &*memory.elements::<T>()? }, &memory.spec.shape);
            memory.strides.as_ref().map_or_else(
                || View::new(values, shape),
                |strides| View::strided(values, shape, strides),
            )
        }
        typed!(self.spec.dtype, view(self))
    }

    /// # Safety
    /// The array must be dense, writable and as it was described, and nothing else may refer to it.
    pub unsafe fn slice_mut(&self) -> Result<SliceMut<'_>> {
        fn slice<T: Element>(memory: &Memory) -> Result<SliceMut<'_>> {
            // SAFETY: the promise made to the outer function.
            Ok(unsafe { &mut *memory.elements::<T>()? }.into())
        }
        typed!(self.spec.dtype, slice(self))
    }
}

/// Runs on the CPU. `place` is given the shape and the type of each of the first `count` outputs, and gives the
/// address of dense memory for it, apart from the other outputs.
#[pyfunction]
pub fn run(
    python: Python,
    request: &Request,
    inputs: Vec<Description>,
    place: &Bound<PyAny>,
    count: usize,
) -> PyResult<()> {
    let process = Process::current(python)?;
    let inputs = inputs.into_iter().map(Memory::of).collect::<PyResult<Vec<_>>>()?;
    let op =
        request.op(&Vec::from_iter(inputs.iter().map(|input| &input.spec))).map_err(exception)?;
    let placed = |spec: Spec| {
        Ok(Memory::dense(place.call1((&spec.shape, spec.dtype.name()))?.extract()?, spec))
    };
    let outputs = op.outputs().map_err(exception)?.into_iter().take(count).map(placed);
    let outputs = outputs.collect::<PyResult<Vec<_>>>()?;
    process.detached(python, || {
        let copy = |input: &Memory| {
            let is_overwritten = outputs.iter().any(|output| output.overlaps(input));
            // SAFETY: nothing is borrowed for writing yet.
            is_overwritten.then(|| unsafe { input.view() }?.to_array()).transpose()
        };
        let copies = inputs.iter().map(copy).collect::<Result<Vec<Option<Array>>>>()?;
        let views = inputs.iter().zip(&copies).map(|(input, copy)| match copy {
            Some(copy) => Ok(copy.view()),
            // SAFETY: it overlaps no output.
            None => unsafe { input.view() },
        });
        // SAFETY: the outputs lie apart, and each input that overlaps one has been copied.
        let slices = outputs.iter().map(|output| unsafe { output.slice_mut() });
        let (views, slices) = (views.collect::<Result<Vec<_>>>()?, slices.collect::<Result<_>>()?);
        let elements = views.iter().map(|view| view.spec().elements()).sum();
        process.helped(elements, || process.cpu.run_into(&op, &views, slices))
    })
}
