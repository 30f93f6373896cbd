//! The Rust types of elements.

use std::panic::{RefUnwindSafe, UnwindSafe};

use half::{bf16, f16};

use super::DType;
use crate::error::{Result, require};

/// A Rust type whose slices can be tensors: `f32`, `f64`, [`f16`], [`bf16`], `i8`, `i32` or `i64`.
pub trait Element:
    bytemuck::Pod + Send + Sync + RefUnwindSafe + UnwindSafe + sealed::Sealed
{
    /// The same type, as a value.
    const DTYPE: DType;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! elements {
    ($($type:ty => $dtype:ident),+) => {$(
        impl sealed::Sealed for $type {}

        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }
    )+};
}
elements!(f32 => F32, f64 => F64, f16 => F16, bf16 => BF16, i8 => I8, i32 => I32, i64 => I64);

pub(crate) fn require_element<T: Element>(held: DType) -> Result<()> {
    require!(
        held == T::DTYPE,
        "the elements are {held}, not {}; convert them with `to_dtype`",
        T::DTYPE
    );
    Ok(())
}
