//! The devices of this machine.

use serde::{Deserialize, Serialize};

use crate::cpu;
use crate::gpu::runtime::{Adapter, adapters};
use crate::names::named;

/// What sort of hardware a device is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum DeviceKind {
    /// A GPU with its own memory.
    Discrete,
    /// A GPU that shares the host's memory, or that does not say.
    Integrated,
    /// A GPU driver that runs on the CPU. Its speed says nothing about any GPU.
    Software,
    /// The CPU back end.
    Cpu,
}

named!(DeviceKind, "kind of device", {
    Discrete => "discrete",
    Integrated => "integrated",
    Software => "software",
    Cpu => "cpu",
});

impl DeviceKind {
    /// Whether it is a real GPU.
    pub fn is_hardware_gpu(self) -> bool {
        matches!(self, Self::Discrete | Self::Integrated)
    }
}

/// A device as listed, and as saved with its results.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// Such as `cpu` or `vulkan:0`. It holds only on this machine, with these drivers.
    pub id: String,
    /// The model.
    pub name: String,
    /// What sort of hardware it is.
    pub kind: DeviceKind,
    /// Its address on the PCI bus, where the back end gives a dependable one.
    #[serde(default)]
    pub pci: Option<String>,
    /// The PCI ids of its maker and of its model, or zero.
    #[serde(default)]
    pub model_id: [u32; 2],
    /// The driver and its version; for the CPU, the instruction set and the number of threads.
    #[serde(default)]
    pub driver: String,
    /// Subgroups and matrix units.
    #[serde(default)]
    pub features: Vec<String>,
}

impl DeviceInfo {
    /// The part of the id before the colon.
    pub fn backend(&self) -> &str {
        self.id.split(':').next().unwrap_or_default()
    }

    pub(super) fn cpu() -> Self {
        let mut system = sysinfo::System::new();
        system.refresh_cpu_list(sysinfo::CpuRefreshKind::nothing());
        let brand =
            system.cpus().first().map(|cpu| cpu.brand().trim()).filter(|brand| !brand.is_empty());
        Self {
            id: "cpu".into(),
            name: brand.unwrap_or(std::env::consts::ARCH).into(),
            kind: DeviceKind::Cpu,
            pci: None,
            model_id: [0; 2],
            driver: format!("{}, {} threads", cpu::instruction_set(), rayon::current_num_threads()),
            features: vec![],
        }
    }
}

/// Every adapter on every back end, then the CPU. One card may be listed once for each back end.
pub fn devices() -> Vec<DeviceInfo> {
    gpus().map(|(info, _)| info).chain([DeviceInfo::cpu()]).collect()
}

pub(super) fn gpus() -> impl Iterator<Item = (DeviceInfo, &'static Adapter)> {
    adapters().iter().enumerate().map(|(index, adapter)| {
        let (info, limits) = (adapter.info(), adapter.limits());
        let ordinal = adapters()[..index]
            .iter()
            .filter(|earlier| earlier.info().backend == info.backend)
            .count();
        let subgroups = limits.subgroups.map(|(least, greatest)| {
            if least == greatest {
                format!("subgroups {least}")
            } else {
                format!("subgroups {least}-{greatest}")
            }
        });
        let units = limits
            .matrix_units
            .iter()
            .map(|unit| format!("matrix {0}x{0} {1}", unit.side, unit.dtype));
        let described = DeviceInfo {
            id: format!("{}:{ordinal}", info.backend.to_str()),
            kind: match info.device_type {
                wgpu::DeviceType::DiscreteGpu => DeviceKind::Discrete,
                wgpu::DeviceType::Cpu => DeviceKind::Software,
                _ => DeviceKind::Integrated,
            },
            // DX12 gives identical cards the same address.
            pci: Some(info.device_pci_bus_id)
                .filter(|pci| info.backend == wgpu::Backend::Vulkan && !pci.is_empty()),
            model_id: [info.vendor, info.device],
            driver: format!("{} {}", info.driver, info.driver_info).trim().into(),
            features: subgroups.into_iter().chain(units).collect(),
            name: info.name,
        };
        (described, adapter)
    })
}
