//! Finds adapters, and says what each can do.

use std::sync::OnceLock;

use wgpu::{Backend, CooperativeScalarType, Features};

use super::buffers::GUARD_BYTES;
use crate::gpu::kernel::{Limits, MatrixUnit};
use crate::tensor::DType;

/// Element offsets must fit 32 bits, and some drivers treat byte offsets as signed.
const MOST_BUFFER_BYTES: u64 = 1 << 31;

/// One card on one back end.
#[derive(Clone, Debug)]
pub struct Adapter {
    pub(super) adapter: wgpu::Adapter,
}

/// Every adapter that runs compute shaders, preferred back ends first. They are listed once for
/// the life of the process, so their order is stable.
pub fn adapters() -> &'static [Adapter] {
    static ADAPTERS: OnceLock<Vec<Adapter>> = OnceLock::new();
    ADAPTERS.get_or_init(|| {
        // The flags of a debug build would turn off DX12's shader optimiser.
        let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
        descriptor.flags = wgpu::InstanceFlags::empty().with_env();
        // Past its budget a driver may move buffers to host memory, and the time would mislead.
        descriptor.memory_budget_thresholds.for_resource_creation = Some(99);
        let instance = wgpu::Instance::new(descriptor);
        let mut found = pollster::block_on(instance.enumerate_adapters(wgpu::Backends::all()));
        found.retain(|adapter| {
            adapter
                .get_downlevel_capabilities()
                .flags
                .contains(wgpu::DownlevelFlags::COMPUTE_SHADERS)
        });
        let preference = [Backend::Metal, Backend::Vulkan, Backend::Dx12, Backend::Gl];
        found.sort_by_key(|adapter| {
            preference.iter().position(|&backend| backend == adapter.get_info().backend)
        });
        found.into_iter().map(|adapter| Adapter { adapter }).collect()
    })
}

impl Adapter {
    /// What the driver says about it.
    pub fn info(&self) -> wgpu::AdapterInfo {
        self.adapter.get_info()
    }

    /// The optional features that shaders and timing use, where the adapter has them.
    pub(super) fn features(&self) -> Features {
        self.adapter.features()
            & (Features::TIMESTAMP_QUERY
                | Features::SUBGROUP
                | Features::SHADER_F16
                | Features::EXPERIMENTAL_COOPERATIVE_MATRIX)
    }

    /// What the planner needs to know.
    pub fn limits(&self) -> Limits {
        let (limits, info, features) = (self.adapter.limits(), self.info(), self.features());
        let buffer_bytes = limits
            .max_storage_buffer_binding_size
            .min(limits.max_buffer_size)
            .min(MOST_BUFFER_BYTES);
        Limits {
            buffer_bytes: buffer_bytes / 16 * 16 - GUARD_BYTES,
            grid: limits.max_compute_workgroups_per_dimension.min(65_535),
            threads: limits
                .max_compute_invocations_per_workgroup
                .min(limits.max_compute_workgroup_size_x) as usize,
            workgroup_bytes: limits.max_compute_workgroup_storage_size as usize,
            subgroups: features
                .contains(Features::SUBGROUP)
                .then_some((info.subgroup_min_size as usize, info.subgroup_max_size as usize)),
            matrix_units: self.matrix_units(features),
            loads_fragments_from_vectors: info.backend == Backend::Vulkan,
        }
    }

    fn matrix_units(&self, features: Features) -> Vec<MatrixUnit> {
        if !features.contains(Features::EXPERIMENTAL_COOPERATIVE_MATRIX | Features::SUBGROUP) {
            return vec![];
        }
        let mut units = Vec::new();
        for listed in self.adapter.cooperative_matrix_properties() {
            let dtype = match listed.ab_type {
                CooperativeScalarType::F32 => DType::F32,
                CooperativeScalarType::F16 if features.contains(Features::SHADER_F16) => DType::F16,
                _ => continue,
            };
            let unit = MatrixUnit { side: listed.m_size as usize, dtype };
            let writable =
                matches!((listed.m_size, listed.n_size, listed.k_size), (8, 8, 8) | (16, 16, 16));
            if writable && listed.cr_type == CooperativeScalarType::F32 && !units.contains(&unit) {
                units.push(unit);
            }
        }
        units
    }
}
