//! What the planner needs to know about a device.

use crate::tensor::DType;

/// A shape and type that the device's matrix units multiply, with f32 sums.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MatrixUnit {
    /// 8 or 16.
    pub side: usize,
    /// f16 or f32.
    pub dtype: DType,
}

/// A device's limits and optional features.
#[derive(Clone, Debug, PartialEq)]
pub struct Limits {
    /// The most bytes in one buffer.
    pub buffer_bytes: u64,
    /// The most workgroups along each dimension of a grid.
    pub grid: u32,
    /// The most invocations in a workgroup.
    pub threads: usize,
    /// Bytes of workgroup memory.
    pub workgroup_bytes: usize,
    /// The least and the greatest subgroup size, if there are subgroups.
    pub subgroups: Option<(usize, usize)>,
    /// The matrix units.
    pub matrix_units: Vec<MatrixUnit>,
    /// Whether matrix fragments load from arrays of vectors. On Metal they do not.
    pub loads_fragments_from_vectors: bool,
}

impl Limits {
    /// The subgroup size, if it cannot vary.
    pub fn fixed_subgroup(&self) -> Option<usize> {
        self.subgroups.filter(|(least, greatest)| least == greatest).map(|(size, _)| size)
    }
}

impl Default for Limits {
    /// What WebGPU guarantees.
    fn default() -> Self {
        Self {
            buffer_bytes: 128 << 20,
            grid: 65_535,
            threads: 256,
            workgroup_bytes: 16 << 10,
            subgroups: None,
            matrix_units: vec![],
            loads_fragments_from_vectors: false,
        }
    }
}
