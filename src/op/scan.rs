//! Inclusive scans along one dimension, with PyTorch's meaning.

use serde::{Deserialize, Serialize};

use crate::error::{Result, require};
use crate::names::named;
use crate::setters::setters;
use crate::tensor::{DType, Spec};

/// What a scan accumulates. A NaN spreads to every later element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ScanOp {
    /// `torch.cumsum`.
    Sum,
    /// `torch.cumprod`.
    Prod,
    /// `torch.logcumsumexp`.
    LogSumExp,
    /// `torch.cummax`: a tie takes the later index, and so does a later NaN.
    Max,
    /// `torch.cummin`, with the same rule for indices.
    Min,
    /// `h[t] = a[t]·h[t−1] + x[t]`, with `h[0] = x[0]`. The gates `a` are a second input, like the first.
    Linear,
}

named!(ScanOp, "scan operation", {
    Sum => "sum" | "cumsum",
    Prod => "prod" | "cumprod" | "product",
    LogSumExp => "logsumexp" | "logcumsumexp",
    Max => "max" | "cummax",
    Min => "min" | "cummin",
    Linear => "linear",
});

impl ScanOp {
    /// Whether the scan also gives indices.
    pub fn has_indices(self) -> bool {
        matches!(self, Self::Max | Self::Min)
    }

    pub(crate) fn takes_whole_numbers(self) -> bool {
        !matches!(self, Self::LogSumExp | Self::Linear)
    }
}

/// The dimension along which a scan runs, and from which end. A plain number runs forwards, and a
/// negative one counts from the last dimension.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Along {
    dim: isize,
    reverse: bool,
}

impl Along {
    /// From the last element of `dim` to the first.
    pub fn reversed(dim: isize) -> Self {
        Self::new(dim, true)
    }

    /// In either direction.
    pub fn new(dim: isize, reverse: bool) -> Self {
        Self { dim, reverse }
    }
}

impl From<isize> for Along {
    fn from(dim: isize) -> Self {
        Self::new(dim, false)
    }
}

/// A scan of one tensor. The outputs are the values and, for max and min, their indices.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Scan {
    /// What is accumulated.
    pub op: ScanOp,
    /// The shape of the input and of the outputs.
    pub shape: Vec<usize>,
    /// The dimension along which it runs.
    pub dim: usize,
    /// The type of the input and of the values.
    pub dtype: DType,
    /// It runs from the last element to the first. Indices still count from the first.
    pub reverse: bool,
}

setters!(Scan { with_reverse => reverse: bool });

impl Scan {
    /// A scan along dimension number `dim`.
    pub fn new(op: ScanOp, shape: &[usize], dim: usize, dtype: DType) -> Self {
        Self { op, shape: shape.to_vec(), dim, dtype, reverse: false }
    }

    /// A scan along each row of a matrix.
    pub fn rows(op: ScanOp, rows: usize, cols: usize, dtype: DType) -> Self {
        Self::new(op, &[rows, cols], 1, dtype)
    }

    /// A scan of a tensor.
    pub fn of(op: ScanOp, input: &Spec, along: impl Into<Along>) -> Result<Self> {
        let Along { dim, reverse } = along.into();
        let rank = input.shape.len().max(1) as isize;
        require!(
            (-rank..rank).contains(&dim),
            "dim {dim} is out of range for the shape {:?}; use {} to {}",
            input.shape,
            -rank,
            rank - 1
        );
        Ok(Self {
            op,
            shape: input.shape.clone(),
            dim: dim.rem_euclid(rank) as usize,
            dtype: input.dtype,
            reverse,
        })
    }

    /// The shape as `[outer, length, inner]`, with the scan along the middle.
    pub fn extents(&self) -> [usize; 3] {
        match self.shape.split_at_checked(self.dim) {
            Some((outer, [length, inner @ ..])) => [
                Spec::new(outer, self.dtype).elements(),
                *length,
                Spec::new(inner, self.dtype).elements(),
            ],
            _ => [1; 3],
        }
    }
}
