//! No command harms a file that is not its own, and none leaves a path or a hidden file behind.

use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tilemark::record::Record;

use crate::{BRISK, Folder};

const SHEET: &str = "m,n,k\n8,8,8\n9,9,9\n";
const EARLIER_SWEEP: &str = "N,M,TFlops,Time_s,Bandwidth_GBps\n128,1,5.0,0.2,1.8\n";

fn text(folder: &Folder, name: &str) -> String {
    std::fs::read_to_string(folder.path(name)).unwrap()
}

/// Saves a run as if it had been stopped before its last case, and gives it whole.
fn interrupted(folder: &Folder, line: &str, name: &str) -> Record {
    let whole = folder.record(&format!("{line} {BRISK} --no-tune --no-rotate"));
    let mut part = whole.clone();
    part.results.pop();
    part.write(folder.path(name)).unwrap();
    whole
}

fn spawn(folder: &Folder, line: &str) -> Child {
    folder.command(line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

fn wait_until(condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(120), "it never came");
        std::thread::sleep(Duration::from_millis(2));
    }
}

#[test]
fn nothing_that_is_written_on_the_side_replaces_anothers_file() {
    let folder = Folder::new();
    folder.write("shapes.csv", SHEET);
    interrupted(&folder, "bench matmul --shapes shapes.csv", "shapes.json");
    for name in ["run.json", "page.json"] {
        folder.write(name, text(&folder, "shapes.json"));
    }
    folder.write("other.csv", EARLIER_SWEEP);
    folder.run("report run.json other.csv --svg charts -o named.md");
    let chart = format!("charts/{}", folder.files_in("charts")[0].file_name().unwrap().display());
    for (line, file) in [
        ("bench matmul --shapes shapes.csv --trace shapes.csv", "shapes.csv"),
        ("--resume shapes.json", "shapes.csv"),
        ("--resume page.json", "page.html"),
        ("sweep --max-n 256", "benchmark_results.csv"),
        ("report run.json", "report.html"),
        ("report run.json other.csv --svg charts -o named.md", &chart),
    ] {
        folder.write(file, SHEET);
        folder.refuses(line, "so it is not replaced");
        assert_eq!(text(&folder, file), SHEET, "{line}");
    }
    folder.refuses("--resume run.json --trace run.csv", "the same file");
}

#[test]
fn each_of_those_replaces_its_own_earlier_file_and_a_named_output_any() {
    let folder = Folder::new();
    interrupted(&folder, "bench scan --rows 2,3 --cols 9", "run.json");
    folder.write("named.html", SHEET);
    folder.write("other.csv", EARLIER_SWEEP);
    for _ in 0..2 {
        folder.run("--resume run.json --trace trace");
        folder.run("report run.json other.csv --svg charts");
    }
    folder.run("report run.json other.csv -o named.html");
    assert_eq!(text(&folder, "named.html"), text(&folder, "report.html"));
}

#[test]
fn a_resumed_run_has_the_cases_that_it_began_with_whatever_became_of_its_files() {
    let folder = Folder::new();
    let config = |width: usize, dtype: &str| {
        json!({
            "model_type": "llama", "hidden_size": width, "intermediate_size": 24, "num_hidden_layers": 1,
            "num_attention_heads": 2, "vocab_size": 50, "torch_dtype": dtype,
        })
        .to_string()
    };
    for (line, before, after) in [
        ("bench matmul --shapes input", SHEET.into(), "m,n,k\n7,7,7\n".into()),
        ("bench model input --tokens 1", config(16, "bfloat16"), config(32, "float16")),
    ] {
        for flag in ["", "--anonymous"] {
            folder.write("input", &before);
            let whole = interrupted(&folder, &format!("{line} {flag}"), "run.json");
            folder.write("input", &after);
            let cases =
                |record: Record| Vec::from_iter(record.results.iter().map(|row| row.title()));
            assert_eq!(cases(folder.record("--resume run.json")), cases(whole), "{line} {flag}");
        }
    }
}

#[test]
fn a_sweep_replaces_nothing_until_it_has_a_time_and_keeps_the_earlier_sheet() {
    let folder = Folder::new();
    for (flag, name) in [("", "benchmark_results.csv"), ("--output-file named.csv", "named.csv")] {
        folder.write(name, EARLIER_SWEEP);
        // It is killed after its first peak, while it measures the others.
        let mut child = spawn(&folder, &format!("sweep {flag} --sample-time 2 --max-n 256"));
        let saved = || Record::read(folder.json_file()?).ok();
        wait_until(|| saved().is_some_and(|record| !record.results.is_empty()));
        child.kill().and_then(|()| child.wait()).unwrap();
        let has_swept = saved().unwrap().results.iter().any(|row| row.op.name() == "matmul");
        assert!(has_swept || text(&folder, name) == EARLIER_SWEEP);
        std::fs::remove_dir_all(folder.path("results")).unwrap();

        let record = folder.record(&format!("sweep {flag} --max-n 256 --no-tune {BRISK}"));
        assert_eq!(text(&folder, name), record.to_sweep_csv());
        std::fs::remove_dir_all(folder.path("results")).unwrap();
    }
    assert_eq!(text(&folder, "benchmark_results.csv.1"), EARLIER_SWEEP);
    assert!(
        !folder.path("benchmark_results.csv.2").exists() && !folder.path("named.csv.1").exists()
    );
}

#[test]
fn a_file_is_saved_although_another_program_reads_it_for_a_moment() {
    let folder = Folder::new();
    let record = folder.record(&format!("bench scan --rows 2 --cols 9 {BRISK}"));
    folder.write("held.json", "{}");
    let held = std::fs::File::open(folder.path("held.json")).unwrap();
    std::thread::spawn(move || {
        std::thread::sleep(Duration::from_millis(300));
        drop(held);
    });
    record.write(folder.path("held.json")).unwrap();
    assert_eq!(text(&folder, "held.json"), record.to_json());
}

#[test]
fn an_anonymous_run_and_an_anonymous_report_hold_no_path() {
    let folder = Folder::new();
    folder.write("secret/secret.csv", SHEET);
    let baseline =
        folder.record(&format!("bench scan --rows 2 --cols 9 {BRISK} --out secret/runs"));
    baseline.write(folder.path("secret/good.json")).unwrap();
    for line in [
        format!("bench --dtype f16 matmul --shapes=secret/secret.csv --trace secret/trace {BRISK}"),
        format!("sweep --max-n 256 --no-tune --output-file secret/new.csv {BRISK}"),
        "check --baseline secret/good.json --minutes 0.01 --memory 1MiB --device cpu".into(),
    ] {
        let ran = folder.try_run(&format!("{line} --anonymous"));
        assert!(ran.status != 2, "{line}: {}", ran.notes);
        assert!(folder.saved().tool.arguments.contains(&"--anonymous".into()));
        for file in folder.files_in("results") {
            assert!(!std::fs::read_to_string(&file).unwrap().contains("secret"), "{file:?}");
            std::fs::remove_file(file).unwrap();
        }
    }

    folder.write("secret-a/sweep.csv", EARLIER_SWEEP);
    folder.write("secret-b/sweep.csv", EARLIER_SWEEP);
    for format in ["markdown", "json", "csv"] {
        let page =
            folder.run(&format!("report secret-a secret-b --anonymous --format {format}")).out;
        assert!(!page.contains("secret") && page.contains("sweep 1") && page.contains("sweep 2"));
    }
}

#[test]
fn what_a_killed_run_left_is_removed_by_the_next_and_a_living_runs_files_are_not() {
    let folder = Folder::new();
    crate::checkpoints::save(
        &folder,
        "in/m.safetensors",
        &[("w", safetensors::Dtype::F32, &[900, 900])],
    );
    folder.save("x.npy", &[1], &[1.0]);
    folder.write(".tilemark-notes/mine", "");
    let hidden = || {
        let names = folder.files_in(".").into_iter();
        names.filter(|file| file.file_name().unwrap().to_string_lossy().starts_with('.')).count()
    };
    let mut child = spawn(&folder, "run newton-schulz in --steps 50000 -o out");
    wait_until(|| hidden() == 3);
    folder.run("run scan x.npy -o y.npy");
    let beside_the_living = hidden();
    child.kill().and_then(|()| child.wait()).unwrap();
    folder.run("run scan x.npy -o y.npy");
    assert_eq!((beside_the_living, hidden()), (3, 1));
}

#[test]
fn concurrent_runs_keep_each_others_tuning() {
    let folder = Folder::new();
    let line = |m: usize| format!("tune matmul --m {m} --n 2,8,32 --k 2,8,32 --dtype f32");
    let classes = |folder: &Folder| {
        let file = folder.files_in("cache").remove(0);
        let saved: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
        Vec::from_iter(saved["classes"].as_object().unwrap().keys().cloned())
    };
    let sizes = [2, 8, 32, 128];
    for mut child in sizes.map(|m| spawn(&folder, &line(m))) {
        assert!(child.wait().unwrap().success());
    }
    let together = classes(&folder);
    folder.run(&line(2).replace("--m 2 ", "--m 2,8,32,128 "));
    assert_eq!(together, classes(&folder));
    assert!(together.len() >= sizes.len());
}
