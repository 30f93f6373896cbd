//! Micro-kernels: a micro-panel of A times a panel of B, with the accumulators in registers.
//!
//! Each is a row of [`table`]. Operands are words as large as an accumulator, so that one loop nest
//! serves them all.

#[cfg(target_arch = "x86_64")]
mod amx;
#[cfg(all(test, target_arch = "x86_64"))]
mod amx_model;
#[cfg(target_arch = "aarch64")]
mod arm;
mod broadcast;
#[cfg(all(test, target_arch = "x86_64"))]
mod pairs_model;
mod portable;
mod row;
#[cfg(target_arch = "x86_64")]
mod x86;
#[cfg(target_arch = "x86_64")]
mod x86_int8;

pub(super) use self::row::{MAX_ACCUMULATORS, MicroCall};
pub(in crate::backend::cpu) use self::row::{MicroKernel, PEAK_UNIT};
use crate::isa;
use crate::record::MmaKind;
use crate::tensor::DType;

/// Those of one type of operand are in the order of their instruction sets, and then of their widths.
#[cfg(target_arch = "x86_64")]
const OWN_ROWS: &[MicroKernel] = &[
    x86::AVX2,
    x86::AVX512_NARROW,
    x86::AVX512,
    x86::AVX512_BF16_NARROW,
    x86::AVX512_BF16,
    amx::AMX,
    x86::AVX2_F64,
    x86::AVX512_F64,
    x86_int8::AVX2,
    x86_int8::AVX_VNNI,
    x86_int8::AVX512_VNNI,
    amx::AMX_INT8,
];
#[cfg(target_arch = "aarch64")]
const OWN_ROWS: &[MicroKernel] =
    &[arm::NEON, arm::NEON_BF16, arm::NEON_F64, arm::NEON_DOT, arm::NEON_I8MM];
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
const OWN_ROWS: &[MicroKernel] = &[];

pub(super) fn table() -> impl DoubleEndedIterator<Item = &'static MicroKernel> + Clone {
    portable::ROWS.iter().chain(OWN_ROWS)
}

impl MicroKernel {
    /// The best for `dtype` that needs no optional feature. It multiplies a half type in f32.
    pub fn plain(dtype: DType) -> &'static Self {
        Self::best(dtype.on_vector_units(), false).expect("the portable rows need nothing")
    }

    /// The best that multiplies `dtype` as it is, and that a device can be opened without.
    pub fn optional(dtype: DType) -> Option<&'static Self> {
        Self::best(dtype, true)
    }

    fn best(dtype: DType, is_optional: bool) -> Option<&'static Self> {
        let is_own = |row: &Self| {
            let is_plain = row.kind == MmaKind::DotProduct && dtype != DType::BF16;
            row.packing.dtype() == dtype && is_plain != is_optional
        };
        let is_usable = |row: &Self| {
            row.isa <= isa::current() && row.extension.is_none_or(isa::Extension::is_in_use)
        };
        table().rfind(|row| is_own(row) && is_usable(row))
    }

    /// This row, or a narrower one of its kind that has room for `cols` columns.
    pub fn narrowed_to(&'static self, cols: usize) -> &'static Self {
        let kind = |row: &Self| (row.isa, row.extension, row.packing);
        table().find(|row| kind(row) == kind(self) && cols <= row.nr).unwrap_or(self)
    }
}

/// The rows that this CPU has, and x86's for bf16 and AMX on models of their instructions.
#[cfg(test)]
pub(super) fn runnable() -> impl Iterator<Item = &'static MicroKernel> {
    let best = isa::available().into_iter().max();
    let rows = table().filter(move |row| {
        Some(row.isa) <= best && row.extension.is_none_or(isa::Extension::is_present)
    });
    #[cfg(target_arch = "x86_64")]
    let rows =
        rows.chain([&amx_model::MODELLED, &amx_model::MODELLED_INT8, &pairs_model::MODELLED]);
    rows
}
