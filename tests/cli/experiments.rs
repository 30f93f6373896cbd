use tilemark::Device;
use tilemark::measure::{Bench, Settings, Suite};
use tilemark::record::{Record, Status};

use crate::{BRISK, Folder};

#[test]
fn a_dry_run_lists_every_case_with_its_memory_and_saves_nothing() {
    let folder = Folder::new();
    let listed = folder.run("bench full --dry-run --format csv").out;
    let count = |name: &str| {
        listed.lines().filter(|line| line.starts_with(&format!("cpu,{name},"))).count()
    };
    assert_eq!(
        ["sweep", "linear", "muon", "scan-grid", "fusion", "roofline"].map(count),
        [84, 1, 50, 169, 30, 7]
    );
    // Three inputs, the output and a temporary, of 512 MiB each.
    assert!(listed.contains("rows=16384 cols=16384 terms=3 unfused=true,0.537,2684354560,"));
    assert!(!folder.path("results").exists());
}

#[test]
fn the_fusion_table_has_each_forms_time_and_peak_memory() {
    let (folder, cpu) = (Folder::new(), Device::open("cpu").unwrap());
    let mut settings = Settings::default();
    settings.sample_time = 0.001;
    let (mut bench, mut record) = (Bench::new(settings), Record::begin("fusion", 1, 0.001));
    record.devices.push(cpu.info().clone());
    for (case, seconds) in Suite::fusion().cases(cpu.info()).iter().zip([0.002, 0.004, 0.0025]) {
        let mut row = bench.measure(&cpu, case);
        assert_eq!(row.status, Status::Ok);
        (row.experiment, row.median_s, row.ci_low_s, row.ci_high_s) =
            (Some("fusion".into()), Some(seconds), Some(seconds), Some(seconds));
        record.results.push(row);
    }
    folder.write("run.json", record.to_json());
    let report = folder.report("run.json");
    assert!(report.contains("| 1024 | 2.00 ms | 3.15 GB/s | 4.00 ms | 3.15 GB/s | 2.50 ms | 3.36 GB/s | | +60.0% | 6.00 MiB | 10.0 MiB | 8.00 MiB |"), "{report}");
}

#[test]
fn a_trace_has_each_step_and_the_memory_in_use() {
    let folder = Folder::new();
    let line = format!(
        "bench newton-schulz --rows 8 --cols 16 --steps 1 --method polynomial {BRISK} --trace trace.json"
    );
    let row = folder.record(&line).results.remove(0);
    let trace: serde_json::Value =
        serde_json::from_slice(&std::fs::read(folder.path("trace.json")).unwrap()).unwrap();
    let events: Vec<_> = trace["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| event["ph"] != "M")
        .collect();
    let names: Vec<_> = events.iter().map(|event| event["name"].as_str().unwrap()).collect();
    assert_eq!(
        names,
        [&row.title(), "memory in use", "normalize", "matmul", "matmul", "matmul", "memory in use"]
    );
    assert_eq!(events[1]["args"]["bytes"].as_u64(), row.memory_bytes);
}

#[test]
fn a_resumed_run_adds_to_its_own_trace_and_replaces_another() {
    let folder = Folder::new();
    let mut record =
        folder.record(&format!("bench scan --rows 2,3 --cols 9 {BRISK} --trace trace"));
    record.results.pop();
    let cases_after_resuming = |record: &tilemark::record::Record| {
        record.write(folder.path("run.json")).unwrap();
        folder.run("bench --resume run.json --trace trace");
        let trace = std::fs::read_to_string(folder.path("trace")).unwrap();
        ["rows=2", "rows=3"].map(|case| trace.matches(case).count())
    };
    assert_eq!(cases_after_resuming(&record), [1, 2]);
    record.started = "2020-01-01T00:00:00Z".into();
    assert_eq!(cases_after_resuming(&record), [0, 1]);
}

#[test]
fn sweep_writes_torchures_columns_with_nan_and_a_reason_for_what_cannot_run() {
    let folder = Folder::new();
    let ran = folder.run(&format!(
        "sweep --warmup --num-devices 4 --max-n 2048 --budget 0.02 --no-tune {BRISK}"
    ));
    let text = std::fs::read_to_string(folder.path("benchmark_results.csv")).unwrap();
    let lines: Vec<_> = text.lines().collect();
    assert_eq!(
        (lines.len(), lines[0], lines[34]),
        (35, "N,M,TFlops,Time_s,Bandwidth_GBps", "2048,2048,NaN,NaN,NaN")
    );
    let [side, n, rate, time, bandwidth] =
        lines[1].split(',').map(|cell| cell.parse().unwrap()).collect::<Vec<f64>>()[..]
    else {
        panic!()
    };
    assert_eq!(
        [side, n, (rate * time * 1e12).round(), (bandwidth * time * 1e9).round()],
        [256.0, 4.0, 524_288.0, 135_168.0]
    );
    assert!(ran.notes.contains("4 devices were asked for, and 1 can be used"));
    assert!(
        ran.notes.contains("skipped matmul bf16 m=2048 n=2048 k=2048: predicted"),
        "{}",
        ran.notes
    );
    assert!(folder.saved().results[33].reason.as_ref().unwrap().contains("budget"));
}

#[test]
fn a_row_says_whether_its_data_came_from_memory() {
    let folder = Folder::new();
    let row = |flags: &str| {
        folder.record(&format!("bench scan --cols 4096 {flags} {BRISK}")).results.remove(0)
    };
    let (small, kept, rotated) =
        (row("--rows 1"), row("--rows 1024 --no-rotate"), row("--rows 1024"));
    assert_eq!((small.copies, small.cache_resident, kept.copies), (Some(1), Some(true), Some(1)));
    assert_eq!(rotated.cache_resident, Some(false));
    assert!(rotated.copies > Some(1) || kept.cache_resident == Some(false));
}

#[test]
fn selftest_checks_each_kernel_and_names_the_build() {
    let folder = Folder::new();
    let printed = folder.run("selftest").out;
    // Some chips have `simd-streaming` too, and some two more kernels for each type that they have instructions for.
    let streams = printed.contains("AVX") || printed.contains("AMX");
    let types = folder.record("selftest").devices[0].matrix_units.len();
    let cases = 31 + usize::from(streams) + 2 * types;
    assert!(printed.contains("shaders"), "{printed}");
    assert!(printed.contains(&format!("{cases} passed, 0 failed, 0 could not run")), "{printed}");
    let rows = folder.record("selftest").results;
    assert!(
        ["packed", "skinny", "simd"].iter().all(|&name| rows.iter().any(|row| row
            .params
            .kernel
            .as_deref()
            == Some(name)))
    );
}
