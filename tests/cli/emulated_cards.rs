//! The program on cards' OpenCL routes, with their instructions emulated.

use serde_json::Value;
use tilemark::record::{Record, Row, Status, WarningKind};
use tilemark::verify::{Matrix, reference};
use tilemark::{Array, DType};

use crate::drivers::{on_driver, with_driver};
use crate::{BRISK, Folder};

/// Its default is each family's smallest tile, which compiles soonest.
const PRODUCT: &str = "matmul --m 139 --n 141 --k 75 --no-tune";

/// The rows of a run that must end well, and its notes.
fn bench(card: &str, variables: &[(&str, &str)], line: &str) -> (Vec<Row>, String) {
    let folder = Folder::new();
    let mut command = on_driver(&folder, card, &format!("bench {line} --device gpu --format json"));
    let output = command.envs(variables.iter().copied()).output().unwrap();
    let notes = String::from_utf8(output.stderr).unwrap();
    let record: Record =
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{notes}"));
    assert!(output.status.success(), "{card} {line}: {:?} {notes}", record.results);
    (record.results, notes)
}

pub fn only_row(card: &str, variables: &[(&str, &str)], line: &str) -> (Row, String) {
    let (mut rows, notes) = bench(card, variables, &format!("{line} {BRISK}"));
    assert!(rows.len() == 1 && rows[0].status == Status::Ok, "{rows:?}");
    (rows.remove(0), notes)
}

fn assert_on_units(card: &str, dtype: &str, arithmetic: &str) {
    let (row, notes) = only_row(card, &[], &format!("{PRODUCT} --dtype {dtype}"));
    assert_eq!(
        row.arithmetic.as_ref().map(ToString::to_string).as_deref(),
        Some(arithmetic),
        "{card}: {notes}"
    );
    assert!(
        !row.has_warning(WarningKind::Understated) && !notes.contains("plainer"),
        "{card}: {notes}"
    );
}

#[test]
#[ignore = "needs scripts/with-driver"]
fn each_family_is_right_on_its_units_and_a_fault_in_any_layout_is_caught() {
    for (card, dtype) in
        [("as-h100", "bf16"), ("as-mi250", "f16"), ("as-b580", "f16"), ("as-a770", "bf16")]
    {
        assert_on_units(card, dtype, &format!("matrix {dtype} with f32 sums"));
        for layout in ["a", "b", "d"] {
            let line = format!("{PRODUCT} --dtype {dtype}");
            let (row, notes) = only_row(card, &[("EMULATOR_PLANTS", layout)], &line);
            assert!(
                notes.contains("failed its self-check: wrong result"),
                "{card} {layout}: {notes}"
            );
            assert!(
                row.arithmetic.as_ref().map(ToString::to_string).as_deref() == Some("vector f32")
                    && row.has_warning(WarningKind::Understated)
            );
        }
    }
}

#[test]
#[ignore = "needs scripts/with-driver"]
fn slow_every_other_instruction_is_right() {
    let line = "matmul --m 1024 --n 1024 --k 256 --dtype bf16 --no-tune --no-rotate";
    let (row, _) = only_row("as-mi250", &[("EMULATOR_REFUSES", "bf16")], line);
    assert_eq!(row.arithmetic.unwrap().to_string(), "matrix f16 with f32 sums, scaled from bf16");

    for card in ["h100", "a100", "mi100", "mi250", "mi300", "mi355", "b580", "a770"] {
        let card = &format!("as-{card}");
        assert_on_units(card, "f16", "matrix f16 with f32 sums");
        assert_on_units(card, "bf16", "matrix bf16 with f32 sums");
    }
    assert_on_units("as-mi250", "f32", "matrix f32 with f32 sums");
    assert_on_units("as-t4", "f16", "matrix f16 with f32 sums");
    let (row, _) = only_row(
        "as-t4",
        &[],
        &format!("{PRODUCT} --dtype bf16 --kernel matrix16-64x32x16-32x16-w32"),
    );
    assert_eq!(row.arithmetic.unwrap().to_string(), "matrix f16 with f32 sums, scaled from bf16");
}

/// The row of a product in an optional type, whatever its status, and the run's notes.
fn optional_row(card: &str, variables: &[(&str, &str)], dtype: &str) -> (Row, String) {
    let line = format!("bench {PRODUCT} --dtype {dtype} --device gpu --format json {BRISK}");
    let folder = Folder::new();
    let output = on_driver(&folder, card, &line).envs(variables.iter().copied()).output().unwrap();
    let row = serde_json::from_slice::<Record>(&output.stdout).unwrap().results.remove(0);
    (row, String::from_utf8(output.stderr).unwrap())
}

fn assert_has_only(card: &str, on_units: &[&str], planted: &[&str]) {
    for dtype in ["f64", "tf32", "fp8", "int8"] {
        let (row, notes) = optional_row(card, &[], dtype);
        let arithmetic = row.arithmetic.as_ref().map(ToString::to_string).unwrap_or_default();
        if !on_units.contains(&dtype) {
            let is_lacking = row.status == Status::Unsupported && row.median_s.is_none();
            assert!(is_lacking || arithmetic == "vector f64", "{card}: {row:?}");
            continue;
        }
        let is_native = arithmetic.starts_with(&format!("matrix {dtype} "));
        assert!(row.status == Status::Ok && is_native, "{card}: {row:?} {notes}");
        for layout in planted {
            let (row, notes) = optional_row(card, &[("EMULATOR_PLANTS", layout)], dtype);
            assert!(notes.contains("wrong result"), "{card} {dtype} {layout}: {notes}");
            // Vector units take over where they have the type. Nothing stands in for the others.
            let is_understated = row.has_warning(WarningKind::Understated);
            assert!(row.status != Status::Ok || is_understated, "{card} {layout}: {row:?}");
        }
    }
}

#[test]
#[ignore = "needs scripts/with-driver"]
fn an_mi300_has_every_optional_type_and_a_fault_is_caught_in_each() {
    assert_has_only("as-mi300", &["f64", "tf32", "fp8", "int8"], &["d"]);
}

#[test]
#[ignore = "needs scripts/with-driver"]
fn slow_each_card_has_its_own_optional_types_and_a_fault_in_any_layout_is_caught() {
    let cards: [(&str, &[&str]); 12] = [
        ("h100", &["f64", "tf32", "fp8", "int8"]),
        ("a100", &["f64", "tf32", "int8"]),
        ("b200", &["f64", "tf32", "int8"]),
        ("rtx4090", &["tf32", "fp8", "int8"]),
        ("rtx5090", &["tf32", "fp8", "int8"]),
        ("t4", &["int8"]),
        ("mi100", &["int8"]),
        ("mi250", &["f64", "int8"]),
        ("mi300", &["f64", "tf32", "fp8", "int8"]),
        ("mi355", &["f64", "fp8", "int8"]),
        ("b580", &["tf32", "int8"]),
        ("a770", &["int8"]),
    ];
    for (card, on_units) in cards {
        assert_has_only(&format!("as-{card}"), on_units, &["a", "b", "d"]);
    }
}

#[test]
#[ignore = "needs scripts/with-driver"]
fn scans_shuffle_on_each_vendor_and_a_faulty_shuffle_is_caught() {
    let line = "scan --rows 5 --cols 100 --no-tune";
    for card in ["as-h100", "as-mi250", "as-a770"] {
        assert_eq!(only_row(card, &[], line).0.kernel.unwrap(), "rows-subgroup", "{card}");
        let (row, notes) = only_row(card, &[("EMULATOR_PLANTS", "s")], line);
        assert!(
            row.kernel.unwrap() == "rows" && notes.contains("failed its self-check"),
            "{card}: {notes}"
        );
    }
}

#[test]
#[ignore = "needs scripts/with-driver"]
fn an_ldmatrix_that_is_refused_or_wrong_gives_way_to_plain_loads() {
    for (variable, cause) in [
        (("EMULATOR_REFUSES", "ldmatrix"), "compiler lacks"),
        (("EMULATOR_PLANTS", "l"), "wrong result"),
    ] {
        let (row, notes) = only_row("as-h100", &[variable], &format!("{PRODUCT} --dtype bf16"));
        assert!(
            row.kernel.as_ref().unwrap().ends_with("-plain") && notes.contains(cause),
            "{notes}"
        );
        assert!(!row.has_warning(WarningKind::Understated));
    }
}

#[test]
#[ignore = "needs scripts/with-driver"]
fn a_refused_matrix_form_gives_ok_rows_that_say_they_understate_the_card() {
    // With tuning, which must not record the refusal against each kernel.
    let line = "matmul --m 139 --n 141 --k 75 --dtype f16";
    let (row, notes) = only_row("as-b580", &[("EMULATOR_REFUSES", "matrix_mad")], line);
    assert_eq!(
        (
            row.arithmetic.as_ref().map(ToString::to_string).as_deref(),
            notes.matches("lacks dpas").count()
        ),
        (Some("vector f32"), 1),
        "{notes}"
    );
    let warning = row.warnings.iter().find(|warning| warning.kind.name() == "understated").unwrap();
    assert!(
        warning.text.contains("lacks dpas") && warning.text.contains("update the driver"),
        "{warning:?}"
    );

    let forced =
        |dtype| only_row("as-b580", &[], &format!("{PRODUCT} --kernel naive --dtype {dtype}")).0;
    assert!(
        forced("f16").has_warning(WarningKind::Understated)
            && !forced("f32").has_warning(WarningKind::Understated)
    );
}

#[test]
#[ignore = "needs scripts/with-driver"]
fn a_b200_is_understated_in_half_types_and_says_by_how_much() {
    let (row, _) = only_row("as-b200", &[], &format!("{PRODUCT} --dtype bf16"));
    let warning = row.warnings.iter().find(|warning| warning.kind.name() == "understated").unwrap();
    assert!(["tcgen05", "25%", "--against pytorch"].iter().all(|part| warning.text.contains(part)));
    assert!(
        !only_row("as-b200", &[], &format!("{PRODUCT} --dtype f32"))
            .0
            .has_warning(WarningKind::Understated)
    );
}

#[test]
#[ignore = "needs scripts/with-driver"]
fn intels_block_loads_are_used_only_if_the_driver_lists_them() {
    let line = "matmul --m 1024 --n 1024 --k 256 --dtype f16 --no-tune --no-rotate";
    let refused = ("EMULATOR_REFUSES", "2d_block");
    assert!(only_row("as-b580", &[refused], line).1.contains("plainer"));
    let (row, notes) = only_row("as-b580", &[refused, ("EMULATOR_FAULTS", "old")], line);
    assert!(row.instruction.unwrap() == "dpas" && !notes.contains("plainer"), "{notes}");
}

/// Builds a stand-in for NVIDIA's library that has only these functions of a card.
fn install_nvml(folder: &Folder, functions: &str) {
    let library = "int nvmlInit_v2(void) { return 0; } int nvmlShutdown(void) { return 0; }
        int nvmlDeviceGetHandleByPciBusId_v2(char *address, void **card) { *card = address; return 0; }"
        .to_owned() + functions;
    folder.write("nvml.c", library);
    let mut compile = std::process::Command::new("cc");
    compile.args(["-shared", "nvml.c", "-o", "libnvidia-ml.so.1"]).current_dir(folder.path(""));
    assert!(compile.status().unwrap().success());
}

#[test]
#[ignore = "needs scripts/with-driver"]
fn a_soak_reads_the_link_and_the_remapped_rows_from_nvml() {
    let folder = Folder::new();
    let answers = [
        ("CurrPcieLinkGeneration", 5),
        ("CurrPcieLinkWidth", 8),
        ("MaxPcieLinkGeneration", 5),
        ("MaxPcieLinkWidth", 16),
    ];
    let link = answers.map(|(name, value)| {
        format!("int nvmlDeviceGet{name}(void *card, int *out) {{ *out = {value}; return 0; }}")
    });
    let rows = "int nvmlDeviceGetRemappedRows(void *card, int *corrected, int *others, int *pending, int *failed) {
        *corrected = 2; *others = 1; *pending = 1; *failed = 0; return 0; }";
    install_nvml(&folder, &(link.concat() + rows));
    let mut soak = on_driver(&folder, "as-a100", "soak --dtype f32 --minutes 0.01 --device gpu");
    let output = soak.env("LD_LIBRARY_PATH", folder.path("")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(folder.saved().results[0].soak.as_ref().unwrap().repairs.unwrap().remapped_rows, 3);
    let out = folder.try_run("check results").out;
    assert!(out.contains("PCIe 5.0 x8, 50%") && out.contains("until it is reset"), "{out}");
}

#[test]
#[ignore = "needs scripts/with-driver"]
fn memory_that_other_jobs_hold_is_not_taken_for_free() {
    let folder = Folder::new();
    // It has 256 MiB free, and answers nothing else.
    let library = "int nvmlDeviceGetMemoryInfo_v2(void *card, long *bytes) { bytes[3] = 256 << 20; return 0; }";
    install_nvml(&folder, library);

    let line = format!(
        "bench scan --rows 1024 --cols 40000 --dtype f32 --device gpu --kernel default {BRISK} --format json"
    );
    let busy = [("EMULATOR_FAULTS", "busy".into()), ("LD_LIBRARY_PATH", folder.path(""))];
    for card in ["as-mi250", "as-h100"] {
        let output = on_driver(&folder, card, &line).envs(busy.clone()).output().unwrap();
        let row = serde_json::from_slice::<Record>(&output.stdout).unwrap().results.remove(0);
        assert!(row.status == Status::Skipped && row.reason.unwrap().contains("memory"), "{card}");
    }
}

#[test]
#[ignore = "needs scripts/with-driver"]
fn newton_schulz_in_f16_loses_nothing_to_the_mi250s_flushing() {
    let kernel = "--kernel matrix16-64x32x16-32x16-w64";
    let (row, _) = only_row(
        "as-mi250",
        &[],
        &format!("newton-schulz --rows 256 --cols 1024 --dtype f16 {kernel}"),
    );
    assert!(row.error.unwrap() < 6.0 * DType::F16.roundoff());

    let (folder, input) = (Folder::new(), Array::uniform(&[256, 1024], DType::F32, 1).unwrap());
    folder.save("g.npy", input.shape(), &input.to_f32());
    let line = format!("run newton-schulz g.npy --dtype f16 -o o.npy {kernel}");
    assert_eq!(with_driver(&folder, "as-mi250", &line), (0, String::new()));
    let exact = reference::newton_schulz(&Matrix::of(&input, 0), &Default::default());
    assert!(
        Matrix::of(&folder.load("o.npy"), 0).error_against(&exact) < 6.0 * DType::F16.roundoff()
    );
}

#[test]
#[ignore = "needs scripts/with-driver"]
fn two_routes_to_the_matrix_units_race_once_and_the_card_is_taken_once() {
    let (folder, drivers) = (Folder::new(), "faulty-h100,as-h100");
    let (status, notes) = with_driver(&folder, drivers, "devices");
    assert!(status == 0 && notes.contains("provisional") && !notes.contains("TFLOP/s"), "{notes}");
    let (status, notes) = with_driver(&folder, drivers, "bench linear --dry-run");
    assert_eq!((status, notes.matches("TFLOP/s in half types").count()), (0, 2), "{notes}");

    let file = folder.path("cache/routes.json");
    for winner in ["vulkan", "opencl"] {
        let mut rates: serde_json::Map<_, _> =
            serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
        rates
            .iter_mut()
            .for_each(|(route, rate)| *rate = (1 + u8::from(route.starts_with(winner))).into());
        std::fs::write(&file, Value::from(rates).to_string()).unwrap();
        let output = on_driver(&folder, drivers, "devices --format json").output().unwrap();
        let listed: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
        for route in &listed[..2] {
            assert!(
                route["card"] == 0 && route["chosen"] == (route["id"] == format!("{winner}:0")),
                "{route}"
            );
        }
        let line = "bench matmul --m 8 --n 8 --k 8 --dry-run --format json";
        let output = on_driver(&folder, drivers, line).output().unwrap();
        let rows = String::from_utf8(output.stdout).unwrap();
        assert!(
            rows.contains(&format!("{winner}:0"))
                && rows.matches(":0").count() == 1
                && output.stderr.is_empty(),
            "{rows}"
        );
    }
}

#[test]
#[ignore = "needs scripts/with-driver"]
fn nvidias_driver_is_found_with_no_icd_file() {
    let folder = Folder::new();
    assert_eq!(with_driver(&folder, "pocl", "devices").0, 0);
    // An empty library that needs PoCL offers all of PoCL's functions under its own name.
    let mut link = std::process::Command::new("cc");
    link.args(["-shared", "-Wl,--no-as-needed", "-l:libpocl.so.2", "-o"]);
    assert!(link.arg(folder.path("libnvidia-opencl.so.1")).status().unwrap().success());
    let opencl_devices = |library_path: &std::path::Path, vendors: &str| {
        let mut command = folder.command("devices --format csv");
        command
            .env_remove("OCL_ICD_VENDORS")
            .env("OPENCL_VENDOR_PATH", vendors)
            .env("LD_LIBRARY_PATH", library_path);
        String::from_utf8(command.output().unwrap().stdout).unwrap().matches("opencl:").count()
    };
    assert_eq!(opencl_devices("/nonexistent".as_ref(), "/nonexistent"), 0);
    assert_eq!(opencl_devices(&folder.path(""), "/nonexistent"), 1);
    let registered = "/etc/OpenCL/vendors";
    assert_eq!(
        opencl_devices(&folder.path(""), registered),
        opencl_devices("/nonexistent".as_ref(), registered)
    );

    let mut command =
        folder.command(&format!("bench {PRODUCT} --kernel naive --device opencl:0 {BRISK}"));
    command
        .env_remove("OCL_ICD_VENDORS")
        .env("OPENCL_VENDOR_PATH", "/nonexistent")
        .env("LD_LIBRARY_PATH", folder.path(""));
    assert!(command.output().unwrap().status.success());
    assert_eq!(folder.saved().results[0].status, Status::Ok);
}
