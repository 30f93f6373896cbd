//! The optional features of a GPU, which some drivers crash on.

use crate::gpu::kernel::Limits;
use crate::names::named;

/// A feature that a device can be opened without.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Feature {
    /// Tensor cores and their like.
    MatrixUnits,
    /// Operations among the lanes of a subgroup. Matrix units need them.
    Subgroups,
}

named!(Feature, "feature", { MatrixUnits => "matrix units", Subgroups => "subgroups" });

impl Feature {
    pub(super) fn remove_from(self, limits: &mut Limits) {
        limits.matrix_units.clear();
        if self == Self::Subgroups {
            limits.subgroups = None;
        }
    }
}
