use serde_json::{Value, json};

use crate::Folder;

/// A run on one made-up card, with a matmul of each of these sides and times.
pub fn run_on(host: &str, name: &str, times: &[(u64, f64)]) -> Value {
    let row = |&(side, time): &(u64, f64)| {
        json!({
            "device": "vulkan:0", "op": "matmul", "dtype": "f16", "params": {"m": side, "n": side, "k": side},
            "status": "ok", "median_s": time, "min_s": 0.99 * time, "ci_low_s": 0.995 * time, "ci_high_s": 1.005 * time,
            "flops": 2 * side.pow(3), "bytes": 6 * side * side, "arithmetic": "matrix f16 with f32 sums",
        })
    };
    json!({
        "schema": 1, "tool": {"name": "tilemark", "shaders": "abc", "method": 1}, "host": {"name": host},
        "devices": [{"id": "vulkan:0", "name": name, "kind": "discrete", "pci": "0000:01:00.0"}],
        "results": times.iter().map(row).collect::<Value>(),
    })
}

impl Folder {
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
    }

    /// The Markdown report, with its padding taken out.
    pub fn report(&self, inputs: &str) -> String {
        let text = self.run(&format!("report {inputs} --format markdown")).out.replace('\\', "");
        text.split(' ').filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
    }
}

#[test]
fn devices_are_ranked_at_the_largest_case_that_they_share() {
    let folder = Folder::new();
    folder.write(
        "a.json",
        run_on("a", "NVIDIA H200", &[(1000, 1e-5), (2000, 4e-5), (4000, 1e-4)]).to_string(),
    );
    let mut other = run_on("b", "Slow Card", &[(1000, 9e-5), (2000, 1.6e-4)]);
    other["tool"]["shaders"] = "def".into();
    folder.write("b.json", other.to_string());
    let report = folder.report("b.json a.json");
    assert!(report.contains("**NVIDIA H200 [vulkan] is fastest: 4.00× the speed of Slow Card [vulkan] over 1 shared workload.**"), "{report}");
    assert!(report.contains(
        "| matmul f16 2000x2000x2000 | Slow Card [vulkan] | 100 TFLOP/s | 160 µs | 25% |"
    ));
    assert!(report.contains("differ in shader version (abc, def)"));
    // 400 of the published 989 TFLOP/s.
    assert!(report.contains("| 2000x2000x2000 | 40.0 µs | 400 TFLOP/s | 40% |"), "{report}");
    assert!(report.contains("without wgmma") && !report.contains("## Fusion"));
    assert!(!folder.report("b.json").contains("## Problems"));
}

#[test]
fn a_yardstick_gives_shares_but_none_for_an_emulated_type() {
    let folder = Folder::new();
    let mut library = run_on("a", "Card", &[(1000, 1e-4), (2000, 1.0)]);
    library["tool"] = json!({"name": "pytorch", "library": "cuBLAS"});
    library["results"][1]["warnings"] = json!([{"kind": "emulated", "text": "slow"}]);
    folder.write("library.json", library.to_string());
    folder.write("ours.json", run_on("a", "Card", &[(1000, 1.25e-4), (2000, 1e-3)]).to_string());
    let report = folder.report(".");
    assert!(
        report.contains("| Card [vulkan] | cuBLAS | matmul f16 | 1 | 80% | 80% | 80% |"),
        "{report}"
    );
    assert!(
        report.contains("| 16.0 TFLOP/s | emulated |")
            && report.contains("**Card [vulkan] reaches")
    );
}

#[test]
fn a_lone_device_has_its_iterations_per_second_with_their_shape() {
    let folder = Folder::new();
    let mut run = run_on("a", "Card", &[(1000, 0.0125)]);
    run["results"][0]["op"] = json!("newton-schulz");
    run["results"][0]["params"] = json!({"rows": 256, "cols": 1024, "steps": 5, "method": "auto"});
    folder.write("run.json", run.to_string());
    let report = folder.report("run.json");
    assert!(report.contains("reaches 80.0 matrices/s in f16 newton-schulz 256x1024."), "{report}");
}

#[test]
fn a_fleet_is_grouped_by_model_and_its_outliers_are_named_unless_anonymous() {
    let folder = Folder::new();
    for node in 0..40 {
        let time = 1e-3 * (1.0 + 0.002 * f64::from(node % 5)) * if node == 17 { 1.25 } else { 1.0 };
        let mut run =
            run_on(&format!("node{node:02}"), "Card", &[(1000, time), (2000, 8.0 * time)]);
        if node == 30 {
            run["results"][1] = json!({"device": "vulkan:0", "op": "scan", "dtype": "f32", "params": {}, "status": "failed", "reason": "node30 is on fire", "flops": 0, "bytes": 0});
        }
        folder.write(&format!("runs/{node:02}/run.json"), run.to_string());
    }
    folder.write("runs/half-written.json", "{\"schema\": 1,");
    let report = folder.report("runs");
    assert!(
        report.contains("Card [vulkan]: 40 devices, 2 outliers.")
            && report.contains("1 file could not be read"),
        "{report}"
    );
    assert!(
        report.contains("| node17 0000:01:00.0 | 80% | 0 |")
            && report.contains("| node30 0000:01:00.0 | | 1 |")
    );
    folder.run("report runs --anonymous --svg charts");
    let page = std::fs::read_to_string(folder.path("report.html")).unwrap();
    assert!(page.contains("machine 18") && !page.contains("node"));
}

#[test]
fn text_from_a_file_stays_text_everywhere() {
    let (folder, name) = (Folder::new(), "=1+1<script>\"'&\u{1b}[2J|[a](b)\n# c");
    let mut run = run_on(name, name, &[(8, 1e-3), (16, 2e-3)]);
    run["results"][0]["kernel"] = name.into();
    run["results"][1]["warnings"] = json!([{"kind": name, "text": name}]);
    folder.write("run.json", run.to_string());
    folder.refuses("report run.json --svg run.json", "choose another name");
    folder.run("report run.json --svg charts");
    folder.run("report run.json -o report.md --svg charts");
    let read = |path| std::fs::read_to_string(path).unwrap();
    for text in folder.files_in("charts").into_iter().chain([folder.path("report.html")]).map(read)
    {
        assert!(
            text.contains("&lt;script&gt;&quot;")
                && !text.contains("<script")
                && !text.contains('\u{1b}')
        );
    }
    let markdown = read(folder.path("report.md"));
    assert!(
        markdown.contains(r"\<script\>")
            && markdown.contains(r"\|\[a\](b) \# c")
            && markdown.contains("](<charts/01-")
    );
    assert!(!markdown.contains("<script>") && !markdown.contains("\n# c"));
    let csv = tilemark::record::Record::read(folder.path("run.json")).unwrap().to_csv();
    assert!(csv.contains("\"'=1+1") && !csv.contains("\"=1+1") && !csv.contains('\u{1b}'));
    folder.write("other.json", run_on("b", "Card", &[(8, 1e-3)]).to_string());
    let notes = folder.run("compare run.json other.json").notes;
    assert!(notes.contains("<script>") && !notes.contains('\u{1b}'));
}

const SWEEP: &str = "N,M,TFlops,Time_s,Bandwidth_GBps\n1024,4,0.8388608,1e-05,211.3536\n1024,1024,21.47483648,0.0001,62.91456\n2048,4,NaN,NaN,NaN\n";

fn with_semicolons(csv: &str) -> String {
    let reader = csv::ReaderBuilder::new().has_headers(false).from_reader(csv.as_bytes());
    let cell = |cell: &str| {
        format!(
            "\"{}\"",
            if cell.parse::<f64>().is_ok() {
                cell.replace('.', ",").replace('e', "E")
            } else {
                cell.into()
            }
        )
    };
    reader
        .into_records()
        .map(|record| record.unwrap().iter().map(cell).collect::<Vec<_>>().join(";") + "\r\n")
        .collect()
}

#[test]
fn spreadsheet_forms_give_the_same_report_as_the_clean_file() {
    let folder = Folder::new();
    let own = tilemark::record::Record::read(crate::formats::SCHEMA_1).unwrap().to_csv();
    for clean in [SWEEP, &own] {
        let (header, body) = clean.split_once('\n').unwrap();
        let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| {
            text.encode_utf16().flat_map(bytes).collect::<Vec<_>>()
        };
        let forms: [Vec<u8>; 9] = [
            with_semicolons(clean).into(),
            format!("\u{feff}{}", clean.replace('\n', "\r\n")).into(),
            utf16(
                &format!("\u{feff}{}", with_semicolons(clean).replace("\";\"", "\"\t\"")),
                u16::to_le_bytes,
            ),
            utf16(&format!("\u{feff}{clean}"), u16::to_be_bytes),
            format!(
                "{}\n{}",
                header.to_uppercase(),
                body.replace(",ok,", ",OK,").replace(",true,", ",TRUE,").replace("NaN", "nan")
            )
            .into(),
            format!("GPU results, March\n,,\n\n{header}\n\n{body},,,,\n").into(),
            format!("sep=;\n{}", with_semicolons(clean)).into(),
            format!("{header}\n{header}\n{}", body.replace("NaN", "#NUM!")).into(),
            [b"R\xe9sultats\n", clean.as_bytes()].concat(),
        ];
        let page = |contents: &[u8]| {
            folder.write("run.csv", contents);
            folder.run("report run.csv");
            std::fs::read_to_string(folder.path("report.html")).unwrap()
        };
        let expected = page(clean.as_bytes());
        forms
            .iter()
            .enumerate()
            .for_each(|(index, form)| assert!(page(form) == expected, "form {index} of {header}"));
    }
}

#[test]
fn a_sweep_file_has_its_type_from_its_bandwidth_and_a_nan_row_is_skipped() {
    let folder = Folder::new();
    folder.write("a100.csv", SWEEP);
    let report = folder.report("a100.csv");
    assert!(
        report.contains("**a100 reaches 21.5 TFLOP/s in bf16 matmul.**")
            && report.contains("| skipped | matmul bf16 m=2048 n=4 k=2048 |"),
        "{report}"
    );
    assert!(folder.report("a100.csv --dtype half").contains("in f16 matmul"));
    folder.write("a100.csv", SWEEP.replace("211.3536", "422.7072"));
    assert!(folder.report("a100.csv").contains("in f32 matmul"));
}

#[test]
fn nothing_is_divided_by_a_files_zero() {
    let (folder, valid) =
        (Folder::new(), std::fs::read_to_string(crate::formats::SCHEMA_1).unwrap());
    let mut record: serde_json::Value = serde_json::from_str(&valid).unwrap();
    let mut zero = |pointer: &str| {
        let rows = record["results"].as_array_mut().unwrap().iter_mut();
        let numbers = rows.filter_map(|row| row.pointer_mut(pointer));
        assert!(numbers.map(|number| *number = 0.into()).count() > 0);
        folder.write("run.json", record.to_string());
    };
    zero("/params/count");
    folder.run("report run.json");
    assert!(!std::fs::read_to_string(folder.path("report.html")).unwrap().contains("NaN"));
    zero("/soak/burst_flops_per_s");
    folder.refuses("check run.json", "a burst of under 1 FLOP/s");
}

#[test]
fn an_ambiguous_or_foreign_file_is_refused_with_its_cause() {
    let folder = Folder::new();
    let header = "N;M;TFlops;Time_s;Bandwidth_GBps\n";
    let impossible = run_on("a", "Card", &[(8, -1.0)]).to_string();
    for (contents, cause) in [
        (
            format!("{header}256;4;1,500;2,000;3,000"),
            "line 2: TFlops is '1,500', which could be a fraction or thousands",
        ),
        (format!("{header}256;4;0,5;0,5;1\n256;8;0.5;0.5;1"), "',' on line 2 and '.' on line 3"),
        (
            format!("{}256,4,0,5,0,5,1", header.replace(';', ",")),
            "line 2 has more cells than the header",
        ),
        (format!("n;{header}"), "two columns named n"),
        (format!("{header}256;4;fast;1;1"), "TFlops is 'fast'"),
        (format!("{header}#REF!;4;1;1;1"), "N is '#REF!'"),
        (format!("{header}256;;1;1;1"), "line 2 has no M"),
        (header.into(), "no results were found"),
        (String::new(), "is not a result file"),
        ("PK\u{3}\u{4}".into(), "save the sheet as CSV"),
        (
            "{\"schema\": 2, \"runs\": []}".into(),
            "has schema 2, and this release reads up to 1; upgrade",
        ),
        ("[1, 2]".into(), "is not a tilemark result file"),
        (impossible, "impossible time"),
    ] {
        folder.write("file.csv", contents);
        folder.refuses("report file.csv", cause);
    }
    folder.refuses("report absent.json", "absent.json");
    folder.refuses("report file.csv -o file.csv", "would overwrite a result file");
    assert!(!folder.path("report.html").exists());
}

#[test]
fn sweep_files_of_one_name_stay_apart_and_a_rounded_time_gives_way_to_the_rate() {
    let folder = Folder::new();
    let file = |row| format!("[sweep],,,,\nN,M,TFlops,Time_s,Bandwidth_GBps\n8192,8192,{row}\n");
    folder.write("mi250/benchmark_results.csv", file("200.00,0.01,73.24"));
    folder.write("laptop/benchmark_results.csv", file("5.00,0.22,1.83"));
    let report = folder.report("mi250 laptop");
    assert!(
        report.contains("is fastest: 40.0× the speed") && report.contains("matmul bf16"),
        "{report}"
    );
}

#[test]
fn a_cpu_does_not_hold_two_gpus_to_its_small_cases() {
    let folder = Folder::new();
    folder.write("a.json", run_on("a", "Large", &[(256, 1e-5), (4096, 1e-3)]).to_string());
    folder.write("b.json", run_on("b", "Small", &[(256, 1e-5), (4096, 5e-3)]).to_string());
    let mut cpu = run_on("b", "Host", &[(256, 1e-3)]);
    cpu["devices"][0]["kind"] = "cpu".into();
    folder.write("c.json", cpu.to_string());
    assert!(folder.report(".").contains("Large [vulkan] is fastest: 5.00×"));
}
