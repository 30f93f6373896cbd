//! The program on particular drivers, which `scripts/with-driver` installs on Debian 12.

use std::process::Command;

use tilemark::record::{Record, Status, WarningKind};

use crate::{BRISK, Folder};

pub fn on_driver(folder: &Folder, drivers: &str, line: &str) -> Command {
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/with-driver"));
    command.args([drivers, env!("CARGO_BIN_EXE_tilemark")]).args(line.split_whitespace());
    command.current_dir(folder.path("")).env("TILEMARK_CACHE_DIR", folder.path("cache"));
    command
}

pub fn with_driver(folder: &Folder, drivers: &str, line: &str) -> (i32, String) {
    let output = on_driver(folder, drivers, line).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
}

#[test]
#[ignore = "needs scripts/with-driver"]
fn a_split_across_two_drivers_verifies() {
    let folder = Folder::new();
    let line = format!(
        "bench matmul --m 65 --n 40 --k 50 --split --device llvmpipe,swiftshader --no-tune {BRISK}"
    );
    assert_eq!(with_driver(&folder, "lavapipe,swiftshader", &line).0, 0);
    let Record { devices, results, .. } = folder.saved();
    assert!(
        devices[0].name.contains("llvmpipe")
            && devices[0].name.contains("SwiftShader")
            && devices.len() == 3
    );
    assert_eq!(
        (results[0].status, results[0].parts[0].rows, results[0].parts[1].rows),
        (Status::Ok, 32, 33)
    );
    assert!(
        results[0].scaling_efficiency > Some(0.0)
            && results[0].bytes == 4 * (65 * 50 + 2 * 50 * 40 + 65 * 40)
    );
}

#[test]
#[ignore = "needs scripts/with-driver"]
fn a_driver_that_crashes_on_mmas_costs_one_row_and_the_vector_kernel_runs() {
    let folder = Folder::new();
    let line = format!(
        "bench matmul --m 64,65 --n 64 --k 64 --dtype f16 --device vulkan:0 --no-tune {BRISK}"
    );
    assert_eq!(with_driver(&folder, "lavapipe-wide", &line).0, 1);
    let [crashed, first, second] = &folder.saved().results[..] else { panic!("three rows") };
    assert!(
        crashed.status == Status::Failed && crashed.reason.as_ref().unwrap().contains("SIGSEGV")
    );
    for row in [first, second] {
        assert_eq!(
            (row.status, row.arithmetic.as_ref().map(ToString::to_string).as_deref()),
            (Status::Ok, Some("vector f32"))
        );
        assert!(row.has_warning(WarningKind::LostFeature));
    }

    folder.save("a.npy", &[64, 64], &[0.5; 4096]);
    let (status, notes) = with_driver(
        &folder,
        "lavapipe-wide",
        "run matmul a.npy a.npy -o c.npy --dtype f16 --device vulkan:0",
    );
    assert!(status == 0 && notes.contains("without matrix units"), "{notes}");
    assert_eq!(folder.load("c.npy").to_f32(), [16.0; 4096]);
}

#[test]
#[ignore = "needs scripts/with-driver"]
fn a_wrong_answer_in_a_sweep_is_nan_and_status_1() {
    let folder = Folder::new();
    let (status, notes) =
        with_driver(&folder, "dry-rx6800", &format!("sweep --max-n 256 --no-tune {BRISK}"));
    let text = std::fs::read_to_string(folder.path("benchmark_results.csv")).unwrap();
    assert!(
        status == 1
            && notes.contains("failed matmul bf16 m=256 n=4 k=256")
            && text.matches("NaN").count() == 21,
        "{notes}"
    );
}

/// What the page's console says. Its security policy turns any request into an error there.
fn console_of(folder: &Folder, page: &str) -> (String, Vec<String>) {
    let output = Command::new("chromium")
        .args([
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-background-networking",
            "--host-resolver-rules=MAP * ~NOTFOUND",
        ])
        .args(["--enable-logging=stderr", "--dump-dom"])
        .arg(format!("--user-data-dir={}", folder.path("profile").display()))
        .arg(folder.path(page))
        .output()
        .expect("install chromium");
    let messages = String::from_utf8_lossy(&output.stderr)
        .lines()
        .filter(|line| line.contains(":CONSOLE"))
        .map(Into::into)
        .collect();
    (String::from_utf8(output.stdout).unwrap(), messages)
}

#[test]
#[ignore = "needs chromium"]
fn the_report_of_the_reference_runs_opens_with_no_error_and_no_request() {
    let folder = Folder::new();
    let reference = concat!(env!("CARGO_MANIFEST_DIR"), "/results/reference");
    assert!(folder.command("report").arg(reference).status().unwrap().success());
    let (page, messages) = console_of(&folder, "report.html");
    assert_eq!(messages, [""; 0]);
    for shown in ["[CPU", "id=\"rooflines\"", "id=\"sustained-load\""] {
        assert!(page.contains(shown), "{shown}");
    }

    let written = std::fs::read_to_string(folder.path("report.html")).unwrap();
    std::fs::write(
        folder.path("control.html"),
        written.replace("<main>", "<main><img src=absent.png>"),
    )
    .unwrap();
    assert_eq!(console_of(&folder, "control.html").1.len(), 1, "a request would go unnoticed");
}

#[test]
#[ignore = "needs scripts/with-driver"]
fn each_listed_kernel_runs_and_its_shaders_are_saved_under_its_name() {
    for (driver, endings) in [("lavapipe", &["wgsl"][..]), ("pocl", &["cl", "wgsl"])] {
        let folder = Folder::new();
        let device = if driver == "pocl" { "opencl:0" } else { "vulkan:0" };
        let line = format!(
            "bench matmul --m 9 --n 8 --k 7 --dtype f16 --kernel naive,skinny-4 --device {device} --dump-shaders dumps {BRISK}"
        );
        assert_eq!(with_driver(&folder, driver, &line).0, 0);
        let rows = folder.saved().results.into_iter();
        let ran = Vec::from_iter(rows.map(|row| (row.kernel.unwrap(), row.status)));
        assert_eq!(ran, [("naive".into(), Status::Ok), ("skinny-4".into(), Status::Ok)]);

        let files = folder.files_in("dumps");
        let starts = ["naive.naive.f16.", "skinny-4.skinny.f16."];
        assert_eq!(files.len(), starts.len() * endings.len(), "{files:?}");
        for (file, start) in
            files.iter().zip(starts.iter().flat_map(|own| vec![own; endings.len()]))
        {
            let text = std::fs::read_to_string(file).unwrap();
            assert!(file.file_name().unwrap().to_str().unwrap().starts_with(start), "{file:?}");
            if file.extension().unwrap() == "wgsl" {
                wgpu::naga::front::wgsl::parse_str(&text).unwrap();
            } else {
                assert!(text.contains("kernel void tilemark("));
            }
        }
    }
}

#[test]
#[ignore = "needs scripts/with-driver"]
fn each_back_end_stamps_its_tuning_with_its_own_version() {
    let folder = Folder::new();
    let line =
        "tune matmul --m 8 --n 8 --k 64 --dtype f32 --device vulkan:0,cpu --dump-shaders dumps";
    assert_eq!(with_driver(&folder, "lavapipe", line).0, 0);
    let version = |file| {
        let saved: serde_json::Value =
            serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
        saved["shaders"].as_str().unwrap().to_owned()
    };
    let versions = Vec::from_iter(folder.files_in("cache").into_iter().map(version));
    assert!(versions.len() == 2 && versions[0] != versions[1], "{versions:?}");
    assert!(folder.files_in("dumps").len() > 1);
}
