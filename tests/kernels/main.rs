//! Runs every kernel test on the CPU and on each adapter that is visible.
//!
//! A test that needs what a device lacks is listed as ignored, and so are all the GPU tests when
//! there is no adapter. With `TILEMARK_REQUIRE_GPU` set, having no adapter is a failure.

mod api;
mod elementwise;
mod matmul;
mod matrix_units;
mod newton_schulz;
mod opencl;
mod optional_types;
mod recurrence;
mod runners;
mod scan;
mod slices;
mod support;

use std::sync::Mutex;

use libtest_mimic::{Arguments, Trial};
use support::{Target, Test};
use tilemark::DeviceKind;

fn main() {
    let modules = [
        ("api", api::TESTS),
        ("elementwise", elementwise::TESTS),
        ("matmul", matmul::TESTS),
        ("matrix_units", matrix_units::TESTS),
        ("newton_schulz", newton_schulz::TESTS),
        ("opencl", opencl::TESTS),
        ("optional_types", optional_types::TESTS),
        ("scan", scan::TESTS),
        ("scan::recurrence", recurrence::TESTS),
        ("slices", slices::TESTS),
    ];
    let tests: Vec<(String, Test)> = modules
        .iter()
        .flat_map(|(module, tests)| {
            tests.iter().map(move |test| (format!("{module}::{}", test.name), *test))
        })
        .collect();

    let devices = tilemark::devices();
    let mut trials = Vec::new();
    for info in &devices {
        let target = Target::new(info.clone());
        for (name, test) in tests.iter().filter(|(_, test)| target.is_meant_for(test.needs)) {
            let (target, run, ignored) = (target.clone(), test.run, !target.has(test.needs));
            let trial = Trial::test(format!("{} {name}", info.id), move || {
                // wgpu gives up on a shared OpenGL context that another thread holds for long.
                static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
                let _turn = (target.info.backend() == "gl").then(|| ONE_AT_A_TIME.lock());
                run(&target);
                Ok(())
            });
            trials.push(trial.with_ignored_flag(ignored));
        }
    }
    if devices.iter().all(|info| info.kind == DeviceKind::Cpu) {
        let required = std::env::var_os("TILEMARK_REQUIRE_GPU").is_some();
        let absent = |name| {
            Trial::test(format!("gpu {name}"), || Err("no GPU adapter was found".into()))
                .with_ignored_flag(!required)
        };
        let for_gpus = tests.iter().filter(|(_, test)| test.needs != support::Needs::Cpu);
        trials.extend(for_gpus.map(|(name, _)| absent(name)));
    }
    if let Some((own, all)) = support::part() {
        eprintln!(
            "Only part {own} of {all} of the GPU kernels is tested thoroughly; the rest run once."
        );
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
