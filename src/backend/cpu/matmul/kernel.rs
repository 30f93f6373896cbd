//! The CPU's kernels for a product, and which is the default.

use super::micro::MicroKernel;
use super::packed::Blocking;
use super::{skinny, small};
use crate::backend::{self, Eligibility, Family, Feature};
use crate::hardware::Mma;
use crate::op::ProductShape;
use crate::platform::cores::l2_bytes;
use crate::tensor::DType;

/// Beyond this, no product is thin enough for tuning to try the skinny kernel.
const THIN: usize = 64;
/// With more rows than this, transposing a layer's weights costs little beside the arithmetic.
const MOST_SWAPPED: usize = 256;

#[derive(Clone, Copy, Debug)]
pub(in crate::backend::cpu) enum LoopNest {
    /// Register tiles over packed panels: for products that arithmetic bounds.
    Packed(Blocking),
    /// Streams the large operand once, unpacked: for products that memory bounds.
    Skinny,
    /// The packed kernel on the transposed product. It reads a layer's weights in place, and transposes only
    /// the few rows that they multiply.
    Swapped(Blocking),
    /// Register tiles over operands where they lie: for batches of small matrices.
    Small,
}

impl LoopNest {
    /// The best for `shape` first. That includes any of the CPU's optional `mmas` that takes its type.
    pub fn ranked(shape: &ProductShape, mmas: &[Mma]) -> Vec<backend::Kernel> {
        let is_small = small::fits(shape);
        let shape = &*shape.stacked();
        let mma = mmas.iter().find(|mma| mma.dtype == shape.dtype).copied();
        let native = MicroKernel::optional(shape.dtype).filter(|_| mma.is_some());
        let blocked = |names: [&'static str; 3],
                       nest: fn(Blocking) -> Self,
                       shape: &ProductShape| {
            let kernel = |name, micro| {
                backend::Kernel::new(
                    name,
                    Family::Other(name),
                    nest(Blocking::for_shape(micro, l2_bytes(), shape)),
                )
            };
            let native = native.map(|micro| {
                let mut kernel = kernel(names[if shape.dtype == DType::I8 { 2 } else { 1 }], micro);
                (kernel.mma, kernel.feature) = (mma, Some(Feature::MatrixUnits));
                kernel
            });
            native.into_iter().chain([kernel(names[0], MicroKernel::plain(shape.dtype))])
        };
        let mut kernels = Vec::from_iter(blocked(
            ["packed", "packed-bf16", "packed-matrix"],
            Self::Packed,
            shape,
        ));
        // The last to be offered as the best comes first.
        let mut offer = |offered: Vec<backend::Kernel>, is_candidate: bool, is_best: bool| {
            let eligibility =
                if is_candidate { Eligibility::Candidate } else { Eligibility::Fallback };
            let at = if is_best { 0 } else { kernels.len() };
            kernels.splice(
                at..at,
                offered.into_iter().map(|mut kernel| {
                    kernel.eligibility = eligibility;
                    kernel
                }),
            );
        };
        let is_layer = shape.transpose_b && shape.m < shape.n;
        let swapped =
            blocked(["swapped", "swapped-bf16", "swapped-matrix"], Self::Swapped, &shape.swapped());
        let is_best = is_layer && shape.m <= MOST_SWAPPED && 4 * shape.m <= shape.n.min(shape.k);
        offer(swapped.collect(), is_layer && shape.m <= 4 * MOST_SWAPPED, is_best);
        if shape.dtype.fits_f32() {
            let skinny = backend::Kernel::new("skinny", Family::Skinny, Self::Skinny);
            offer(vec![skinny], shape.m.min(shape.n) <= THIN, skinny::suits(shape));
        }
        if is_small {
            let small = backend::Kernel::new("small", Family::Other("small"), Self::Small);
            offer(vec![small], true, small::suits(shape, native.is_some()));
        }
        kernels
    }

    pub fn blocking(self) -> Option<Blocking> {
        match self {
            Self::Packed(blocking) | Self::Swapped(blocking) => Some(blocking),
            Self::Skinny | Self::Small => None,
        }
    }

    /// The packed kernel that needs no optional feature.
    pub fn packed(shape: &ProductShape) -> Self {
        Self::Packed(Blocking::for_shape(MicroKernel::plain(shape.dtype), l2_bytes(), shape))
    }

    pub fn flushes_subnormals(self) -> bool {
        self.blocking().is_some_and(|blocking| blocking.micro.packing.dtype() == DType::BF16)
    }
}
