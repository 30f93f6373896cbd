//! Device selectors.

use super::{DeviceInfo, DeviceKind, allocation};
use crate::{Error, Result};

/// The devices among `listed` that a selector names, each once.
///
/// A selector is an id, part of a name, `gpu` (the best hardware GPU), `auto` (the same, or else
/// the CPU), `all` (each hardware GPU once, and the CPU), `allocated` (the GPUs that a scheduler
/// gave this task, or else the CPU), or several of those joined by commas.
/// A software adapter is chosen only by its id or its name.
pub fn select(selector: &str, listed: &[DeviceInfo]) -> Result<Vec<DeviceInfo>> {
    // Names of software adapters contain commas.
    let whole = listed.iter().any(|device| device.name.eq_ignore_ascii_case(selector.trim()));
    let mut chosen: Vec<DeviceInfo> = Vec::new();
    for part in selector.split(|character| character == ',' && !whole) {
        for device in select_one(&part.trim().to_lowercase(), listed)? {
            if !chosen.contains(device) {
                chosen.push(device.clone());
            }
        }
    }
    Ok(chosen)
}

fn select_one<'a>(selector: &str, listed: &'a [DeviceInfo]) -> Result<Vec<&'a DeviceInfo>> {
    let mut gpus =
        once_each(listed.iter().filter(|device| device.kind.is_hardware_gpu()).collect());
    gpus.sort_by_key(|device| device.kind);
    let cpu = listed.iter().filter(|device| device.kind == DeviceKind::Cpu);
    let fail = |cause: String, devices: &[&DeviceInfo]| {
        let devices: Vec<_> =
            devices.iter().map(|device| format!("{} ({})", device.id, device.name)).collect();
        Err(Error::NoDevice(format!("{cause}; choose from {}", devices.join(", "))))
    };
    let everything: Vec<_> = listed.iter().collect();
    match selector {
        "all" => Ok(gpus.into_iter().chain(cpu).collect()),
        "allocated" => {
            let given = allocation::given(&gpus, "/".as_ref(), |name| std::env::var(name).ok())?;
            Ok(if given.is_empty() { cpu.collect() } else { given })
        }
        "gpu" if gpus.is_empty() => fail("no hardware GPU was found".into(), &everything),
        "gpu" | "auto" => Ok(gpus.into_iter().chain(cpu).take(1).collect()),
        _ => {
            let by_id = listed.iter().find(|device| device.id == selector);
            let by_name = listed.iter().filter(|device| {
                !selector.is_empty() && device.name.to_lowercase().contains(selector)
            });
            let matching =
                by_id.map_or_else(|| once_each(by_name.collect()), |device| vec![device]);
            match matching.len() {
                0 => fail(format!("no device matches '{selector}'"), &everything),
                1 => Ok(matching),
                _ => fail(format!("'{selector}' matches several devices"), &matching),
            }
        }
    }
}

/// Keeps each model on the first back end that lists it, with all of its cards there. Names and
/// addresses cannot pair cards across wgpu's back ends, but the ids of maker and model can. OpenCL
/// comes last, and keeps only the cards that nothing before it reaches.
fn once_each(devices: Vec<&DeviceInfo>) -> Vec<&DeviceInfo> {
    // OpenGL does not know the model, and sometimes not the maker.
    let alike = |a: &DeviceInfo, b: &DeviceInfo| {
        a.model_id.iter().zip(b.model_id).all(|(&a, b)| a == b || a == 0 || b == 0)
    };
    let reaches = |earlier: &DeviceInfo, card: &DeviceInfo| {
        let same_address = card.pci.as_ref().and_then(|address| earlier.is_at(address));
        match earlier.backend() {
            // A second platform's listing. Within one, addresses that lack the domain can repeat.
            "opencl" => earlier.driver != card.driver && same_address == Some(true),
            _ if card.is_compute_only() => false,
            "metal" => true,
            _ => same_address.unwrap_or_else(|| alike(earlier, card)),
        }
    };
    let is_first = |index: usize, device: &DeviceInfo| match device.backend() {
        "cpu" => true,
        "opencl" => !devices[..index].iter().any(|earlier| reaches(earlier, device)),
        own => {
            devices.iter().find(|other| alike(device, other)).map(|other| other.backend())
                == Some(own)
        }
    };
    let numbered = devices.iter().copied().enumerate();
    numbered.filter(|&(index, device)| is_first(index, device)).map(|(_, device)| device).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::info::COMPUTE_ONLY;
    use DeviceKind::{Cpu, Discrete, Integrated, Software};

    fn ids(selector: &str, machine: &[(&str, &str, DeviceKind, [u32; 2])]) -> String {
        let device = |&(id, name, kind, model_id): &(&str, &str, DeviceKind, [u32; 2])| {
            DeviceInfo { id: id.into(), name: name.into(), kind, model_id, ..DeviceInfo::cpu() }
        };
        match select(selector, &machine.iter().map(device).collect::<Vec<_>>()) {
            Ok(chosen) => {
                chosen.iter().map(|device| device.id.as_str()).collect::<Vec<_>>().join(" ")
            }
            Err(error) => error.to_string(),
        }
    }

    const WORKSTATION: &[(&str, &str, DeviceKind, [u32; 2])] = &[
        ("vulkan:0", "Intel UHD 770", Integrated, [0x8086, 1]),
        ("vulkan:1", "RTX 4090", Discrete, [0x10de, 2]),
        ("vulkan:2", "RTX 4090", Discrete, [0x10de, 2]),
        ("vulkan:3", "llvmpipe (LLVM 21, 256 bits)", Software, [0x10005, 0]),
        ("dx12:0", "RTX 4090", Discrete, [0x10de, 2]),
        ("dx12:1", "Intel UHD 770", Integrated, [0x8086, 1]),
        ("dx12:2", "Radeon RX 7900", Discrete, [0x1002, 3]),
        ("gl:0", "RTX 4090/PCIe", Integrated, [0x10de, 0]),
        ("cpu", "Intel Core i9", Cpu, [0, 0]),
    ];

    #[test]
    fn all_takes_each_card_once_and_no_software() {
        assert_eq!(ids("all", WORKSTATION), "vulkan:1 vulkan:2 dx12:2 vulkan:0 cpu");
    }

    #[test]
    fn ids_names_and_lists_select() {
        assert_eq!(ids("gpu", WORKSTATION), "vulkan:1");
        assert_eq!(ids("uhd, CPU,dx12:0,cpu", WORKSTATION), "vulkan:0 cpu dx12:0");
        assert_eq!(ids("llvmpipe (LLVM 21, 256 bits)", WORKSTATION), "vulkan:3");
    }

    #[test]
    fn opencl_is_taken_only_for_cards_that_wgpu_cannot_reach() {
        let card = |id: &str, model_id, pci: &str, driver: &str| DeviceInfo {
            id: id.into(),
            kind: Discrete,
            model_id,
            pci: Some(pci.into()).filter(|_| !pci.is_empty()),
            driver: driver.into(),
            features: if driver == "ROCm" { vec![COMPUTE_ONLY.into()] } else { vec![] },
            ..DeviceInfo::cpu()
        };
        let all = |machine: &[DeviceInfo]| {
            select("all", machine).unwrap().into_iter().map(|device| device.id).collect::<Vec<_>>()
        };
        let two_dies_and_a_display = [
            card("gl:0", [0x1002, 0], "", "Mesa"),
            card("opencl:0", [0x1002, 0x740c], "c1:00.0", "ROCm"),
            card("opencl:1", [0x1002, 0x740c], "c6:00.0", "ROCm"),
            card("opencl:2", [0x1002, 0], "0000:c1:00.0", "rusticl"),
        ];
        assert_eq!(all(&two_dies_and_a_display), ["gl:0", "opencl:0", "opencl:1"]);
        let vulkan_reaches_one_of_two = [
            card("vulkan:0", [0x10de, 2], "0000:01:00.0", "NVIDIA"),
            card("opencl:0", [0x10de, 0], "0000:01:00.0", "CUDA"),
            card("opencl:1", [0x10de, 0], "0000:02:00.0", "CUDA"),
        ];
        assert_eq!(all(&vulkan_reaches_one_of_two), ["vulkan:0", "opencl:1"]);
        let mac = [card("metal:0", [0x106b, 0], "", ""), card("opencl:0", [0x102_7f00, 0], "", "")];
        assert_eq!(all(&mac), ["metal:0"]);
    }

    #[test]
    fn an_ambiguous_name_lists_the_ids() {
        assert_eq!(
            ids("4090", WORKSTATION),
            "'4090' matches several devices; choose from vulkan:1 (RTX 4090), vulkan:2 (RTX 4090)"
        );
        assert!(
            ids("intel", WORKSTATION).ends_with("vulkan:0 (Intel UHD 770), cpu (Intel Core i9)")
        );
        assert!(ids("", WORKSTATION).starts_with("no device matches"));
    }

    #[test]
    fn with_only_software_auto_is_the_cpu_and_gpu_is_an_error() {
        let machine = [WORKSTATION[3], WORKSTATION[8]];
        assert_eq!((ids("auto", &machine), ids("all", &machine)), ("cpu".into(), "cpu".into()));
        assert!(ids("gpu", &machine).starts_with("no hardware GPU"));
    }
}
