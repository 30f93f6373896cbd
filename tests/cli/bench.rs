use tilemark::record::{Record, Status};

use crate::{BRISK, Folder};

#[test]
fn the_main_job_measures_all_three_ops_and_their_ceilings_and_saves_them() {
    let folder = Folder::new();
    let printed = folder.run("--dtype bf16 --sample-time 0.001").out;
    let [csv, page, json] = &folder.files_in("results")[..] else { panic!("three files") };
    assert!(std::fs::read_to_string(page).unwrap().contains("id=\"rooflines\""));
    let record = Record::read(json).unwrap();
    assert!(
        record.results.iter().all(|row| row.status == Status::Ok && row.median_s.unwrap() > 0.0)
    );
    assert!(
        record
            .results
            .iter()
            .all(|row| row.op.name() == "ceiling" || row.ceiling_share.unwrap() > 0.0)
    );
    for (op, params) in [
        ("ceiling", "of=copy"),
        ("matmul", "m=512 n=512 k=512"),
        ("newton-schulz", "rows=256 cols=1024 steps=5 method=auto"),
        ("scan", "op=sum rows=2 cols=4194304"),
    ] {
        assert!(
            record
                .results
                .iter()
                .any(|row| row.op.name() == op && row.params.to_string() == params)
                && printed.contains(op),
            "{op}"
        );
    }
    assert!(printed.contains("TFLOP/s") && printed.contains("GB/s"));
    assert_eq!(std::fs::read_to_string(csv).unwrap(), record.to_csv());
}

#[test]
fn lists_are_crossed_and_rows_have_the_contracted_fields() {
    let folder = Folder::new();
    let line = format!(
        "bench matmul --m 8,16 --n 9 --k 10,11 --batch 2 --transpose-b --relu --dtype half,torch.bfloat16 {BRISK} --no-tune --format json"
    );
    let saved: serde_json::Value = serde_json::from_str(&folder.run(&line).out).unwrap();
    let rows = saved["results"].as_array().unwrap();
    assert_eq!(
        (rows.len(), &saved["schema"], &saved["devices"][0]["kind"]),
        (8, &1.into(), &"cpu".into())
    );
    let expected = serde_json::json!({
        "device": "cpu", "op": "matmul", "dtype": "bf16", "status": "ok", "reason": null, "arithmetic": "vector f32",
        "params": {"m": 16, "n": 9, "k": 11, "batch": 2, "transpose_b": true, "relu": true},
        "flops": 2 * 2 * 16 * 9 * 11, "bytes": 2 * 2 * (16 * 11 + 9 * 11 + 16 * 9),
    });
    expected
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(field, value)| assert_eq!(&rows[7][field], value));
    assert!(
        ["error", "median_s", "min_s"].iter().all(|field| rows[7][field].is_f64())
            && rows[7]["samples_s"][0].is_f64()
    );
}

#[test]
fn runs_never_overwrite_each_other_and_each_format_prints() {
    let folder = Folder::new();
    let line = format!("bench scan --rows 3 --cols 50 --op max {BRISK} --out deep/er --format");
    assert!(folder.run(&format!("{line} csv")).out.starts_with("device,device_name,device_kind,op,dtype,params,kernel,arithmetic,status,reason,error,median_s,min_s,flops,bytes"));
    assert!(folder.run(&format!("{line} markdown")).out.contains("| scan | f32   | 3x50 max |"));
    assert!(folder.run(&format!("{line} table")).out.contains("exact"));
    assert_eq!(folder.files_in("deep/er").len(), 9);
}

#[test]
fn a_case_too_large_for_memory_is_skipped_and_the_rest_run() {
    let line = format!("bench matmul --m 2000000,4 --n 2000000 --k 1 --format json {BRISK}");
    // The verifier's share of the bytes depends on the number of threads.
    let output = Folder::new().command(&line).env("RAYON_NUM_THREADS", "2").output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let rows = serde_json::from_slice::<tilemark::record::Record>(&output.stdout).unwrap().results;
    assert_eq!(
        (rows[0].status, rows[0].median_s, rows[1].status),
        (Status::Skipped, None, Status::Ok)
    );
    assert!(rows[0].reason.as_ref().unwrap().contains("needs 320001"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_folder_that_takes_no_bytes_is_left_empty() {
    let folder = Folder::new();
    let output = folder.limited("-f 0", "bench matmul --m 4 --n 4 --k 4");
    assert_eq!(output.status.code(), Some(2), "{output:?}");
    assert_eq!(folder.files_in("results"), [] as [std::path::PathBuf; 0]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_thin_case_whose_check_would_pass_a_memory_cap_is_skipped() {
    let folder = Folder::new();
    for case in [
        "matmul --m 1 --n 1 --k 30000000",
        "matmul --m 1 --n 70000000 --k 1",
        "scan --rows 1 --cols 70000000 --dim 0",
    ] {
        let line = format!("bench {case} --dtype f32 --no-tune --format json {BRISK}");
        let output = folder.limited("-v 2097152", &line);
        let record: tilemark::record::Record = serde_json::from_slice(&output.stdout).unwrap();
        let row = &record.results[0];
        assert_eq!(row.status, Status::Skipped, "{case}: {:?}", row.reason);
    }
}

#[test]
fn muon_ranks_methods_and_keeps_executed_flops_apart() {
    let folder = Folder::new();
    let printed = folder.run(&format!("bench muon --rows 16 --cols 64 {BRISK}")).out;
    assert!(
        [
            "µs per matrix: 16x64 bf16, 4 steps",
            "in sequence",
            "3 chains",
            "batched",
            "GFLOP nominal"
        ]
        .iter()
        .all(|text| printed.contains(text))
    );
    let rows = folder.saved().results;
    assert!(rows.len() == 50 && rows.iter().all(|row| row.status == Status::Ok));
    let gram = rows.iter().rfind(|row| row.params.method == Some(tilemark::Method::Gram)).unwrap();
    assert_eq!(
        gram.params.to_string(),
        "rows=16 cols=64 steps=5 method=gram count=18 schedule=batched"
    );
    assert!(2 * gram.flops < gram.nominal_flops.unwrap());
}

#[test]
fn the_scan_grid_accounts_for_every_cell() {
    let folder = Folder::new();
    let printed = folder.run(&format!("bench scan-grid --max-elements 256 {BRISK}")).out;
    assert!(
        printed.contains("rows \\ cols")
            && printed.contains("and 158 more: more than 256 elements"),
        "{printed}"
    );
    let rows = folder.saved().results;
    assert_eq!((rows.len(), rows.iter().filter(|row| row.status == Status::Ok).count()), (169, 10));
}

#[test]
fn bench_tunes_once_and_a_damaged_cache_is_rebuilt_with_a_note() {
    let folder = Folder::new();
    let line = format!("bench matmul --m 300 --n 4 --k 300 {BRISK}");
    folder.run(&line);
    std::fs::write(&folder.files_in("cache")[0], "{").unwrap();
    assert!(folder.run(&line).notes.contains("damaged"));
    assert!(!folder.run(&line).notes.contains("damaged"));
    assert!(folder.run("tune matmul --m 300 --n 4 --k 300 --dtype f16").out.contains("best of 2"));
}

#[test]
fn devices_lists_the_cpu() {
    let listed: Vec<tilemark::DeviceInfo> =
        serde_json::from_str(&Folder::new().run("devices --format json").out).unwrap();
    assert_eq!(listed.last().unwrap().id, "cpu");
}

#[test]
fn bad_usage_gets_one_line_and_saves_nothing() {
    let folder = Folder::new();
    std::fs::write(folder.path("file"), "").unwrap();
    for (line, cause) in [
        ("bench quick --device nonesuch", "no device matches 'nonesuch'; choose from"),
        ("bench quick --dtype f128", "use f32, f16, bf16, f64, tf32, fp8 or int8"),
        ("bench quick --dtype int64", "use f32, f16, bf16, f64"),
        ("bench quick --kernel warp", "there are default, packed, "),
        ("bench quick --sample-time nan", "number of seconds"),
        ("bench quick --out file/results", "cannot save results there"),
        ("bench matmul --m 0 --n 1 --k 1", "from 1 to"),
        ("bench matmul --m -4 --n 1 --k 1", "from 1 to"),
        ("bench matmul --m 99999999999999999999 --n 1 --k 1", "from 1 to"),
        ("bench matmul --m 2000000000 --n 2000000000 --k 2000000000", "limit of 2^46"),
        ("bench matmul --m 4", "--n"),
        ("bench scan --rows 1 --cols 1 --op median", "use one of sum, prod"),
        ("bench newton-schulz --rows 4 --cols 4 --steps 99999999", "limit of 100000"),
        ("bench newton-schulz --rows 4 --cols 4 --coefficients 1,2", "use standard, polar-express"),
        ("bench newton-schulz --rows 4 --cols 4 --epsilon 0", "positive"),
        ("bench quack", "quick"),
        ("bench", "name a suite"),
        ("bench linear --budget -1", "number of seconds"),
        ("bench quick --timeout 0", "number of seconds"),
        ("bench quick --split", "takes only products"),
        ("bench quick --trace file/trace.json", "cannot write there"),
        ("bench --resume file", "is not a tilemark result file"),
        ("sweep --dtype complex64", "use f32, f16, bf16, f64"),
        ("sweep --num-devices 0", "from 1 to"),
        ("sweep --max-n 8", "from 256 to"),
        ("sweep --output-file file/a.csv", "cannot write there"),
        ("soak --minutes -1", "from 0.001 to 1440"),
        ("soak --minutes 0.1 --inject-fault-at 30", "would end before the fault"),
        ("soak --minutes inf", "from 0.001 to 1440"),
        ("compare file file --threshold nan", "number of percent"),
    ] {
        folder.refuses(line, cause);
    }
    let (sizes, ops) = (["7"; 100].join(","), ["sum"; 5000].join(","));
    folder
        .refuses(&format!("bench scan --rows {sizes} --cols {sizes} --op {ops}"), "limit of 30000");
    assert!(!folder.path("results").exists());
}

#[test]
fn a_closed_pipe_loses_nothing() {
    let (folder, (reader, writer)) = (Folder::new(), std::io::pipe().unwrap());
    drop(reader);
    let mut command = folder.command(&format!("bench scan --rows 3 --cols 50 {BRISK}"));
    assert!(command.stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap().success());
    assert_eq!(folder.saved().results[0].status, Status::Ok);
}

#[test]
fn a_run_from_another_build_or_machine_is_not_resumed() {
    let folder = Folder::new();
    let record = folder.record(&format!("bench scan --rows 3 --cols 50 {BRISK} --out=elsewhere"));
    assert!(!record.tool.arguments.iter().any(|argument| argument.contains("elsewhere")));
    let refuses = |change: fn(&mut Record), cause| {
        let mut changed = record.clone();
        change(&mut changed);
        folder.write("run.json", changed.to_json());
        folder.refuses("bench --resume run.json", cause);
    };
    refuses(|record| record.tool.shaders.push('0'), "another build");
    refuses(|record| record.host.name.push('0'), "another machine");
    refuses(|record| record.tool.arguments.clear(), "cannot be resumed");
}

#[test]
fn every_command_has_an_example_and_a_completion() {
    let folder = Folder::new();
    let script = folder.run("completions bash").out;
    let mut lines = vec![String::new()];
    while let Some(line) = lines.pop() {
        let help = folder.run(&format!("{line} --help")).out;
        assert!(help.contains("Example: "), "{line}");
        let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
        for name in
            listed.map_while(|line| line.split_whitespace().next()).filter(|&name| name != "help")
        {
            assert!(script.contains(name), "{name}");
            lines.push(format!("{line} {name}"));
        }
    }
}

#[test]
fn an_anonymous_host_keeps_one_pseudonym_and_a_trace_cannot_replace_its_results() {
    let (folder, line) =
        (Folder::new(), format!("bench scan --rows 3 --cols 50 {BRISK} --anonymous"));
    let [first, second, elsewhere] =
        [&folder, &folder, &Folder::new()].map(|folder| folder.record(&line).host.name);
    assert!(first.starts_with("anonymous-") && first == second && first != elsewhere);
    folder.write("run.json", folder.saved().to_json());
    folder.refuses("bench --resume run.json --trace run.json", "name the same file");
    folder.run("bench --resume run.json");
}
