//! Mangles valid files, and requires a result or an error from each parser that we wrote.
//!
//! `PROPTEST_CASES` and `PROPTEST_RNG_SEED` make it longer and different.

use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use tilemark::record::Record;
use tilemark::report::{CompareOptions, Comparison, Report};
use tilemark::tensor::{npy, safetensors};

use crate::Folder;
use crate::checkpoints::{INDEX, with_shards};
use crate::formats::SCHEMA_1;

const TOKENS: [&str; 24] = [
    "0",
    "1",
    "-1",
    "1e308",
    "1e-320",
    "0.0",
    "18446744073709551615",
    "9223372036854775807",
    "4294967296",
    "2147483647",
    "null",
    "NaN",
    "\"\"",
    "[]",
    "true",
    ",",
    ";",
    "\"",
    "\n",
    "(",
    ")",
    "é",
    "\0",
    "",
];

/// Each edit replaces the next number after some place, or else some bytes there.
fn fuzz(file: &Path, valid: &[u8], parse: impl Fn(&Path)) {
    let mut config = Config { failure_persistence: None, ..Config::default() };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(7);
    }
    let edit = (any::<prop::sample::Index>(), prop::sample::select(&TOKENS[..]), 0..12usize);
    let outcome = TestRunner::new(config).run(&prop::collection::vec(edit, 1..5), |edits| {
        let mut bytes = valid.to_vec();
        for (place, token, cut) in edits {
            let mut start = place.index(bytes.len() + 1);
            let mut length = cut.min(bytes.len() - start);
            if cut >= 3 {
                start += bytes[start..].iter().take_while(|byte| !byte.is_ascii_digit()).count();
                length = bytes[start..]
                    .iter()
                    .take_while(|byte| b"0123456789.e-".contains(byte))
                    .count();
            }
            bytes.splice(start..start + length, token.bytes());
        }
        std::fs::write(file, bytes).unwrap();
        parse(file);
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn result_files() {
    let (folder, mut record) = (Folder::new(), Record::read(SCHEMA_1).unwrap());
    for row in &mut record.results {
        row.samples_s.clear();
        row.soak.iter_mut().for_each(|soak| soak.intervals.truncate(3));
    }
    for valid in [record.to_json(), record.to_csv(), record.to_sweep_csv()] {
        folder.write("valid", &valid);
        fuzz(&folder.path("mangled"), valid.as_bytes(), |file| {
            if let Ok(record) = Record::import(file, None) {
                let charts = Report::of([record]).charts();
                assert!(charts.iter().all(|(_, svg)| !svg.contains("=\"NaN")
                    && !svg.contains(",NaN")
                    && !svg.contains("=\"inf")));
                let _ = Comparison::read(folder.path("valid"), file, &CompareOptions::default());
            }
        });
    }
}

#[test]
fn tensor_files() {
    let folder = Folder::new();
    folder.save("a.npy", &[2, 3, 2], &[1.0; 12]);
    folder.run("run scan a.npy -o a.safetensors");
    let read = |name| std::fs::read(folder.path(name)).unwrap();
    fuzz(&folder.path("b.npy"), &read("a.npy"), |file| drop(npy::read(file)));
    fuzz(&folder.path("b.safetensors"), &read("a.safetensors"), |file| {
        if let Ok(mut model) = safetensors::Reader::open(file) {
            model.names().iter().for_each(|name| drop(model.read(name)));
        }
    });
}

/// Through the program, which must end with a result or a refusal.
fn fuzz_command(folder: &Folder, file: &str, valid: &[u8], line: &str) {
    std::fs::write(folder.path(file), valid).unwrap();
    folder.run(line);
    fuzz(&folder.path(file), valid, |_| {
        let ran = folder.try_run(line);
        assert!(matches!(ran.status, 0 | 2), "{}", ran.notes);
    });
}

#[test]
fn indexes_of_shards() {
    let folder = with_shards();
    let valid = std::fs::read(folder.path(INDEX)).unwrap();
    fuzz_command(&folder, INDEX, &valid, "run newton-schulz in --flatten --dry-run");
}

#[test]
fn model_configurations_and_sheets_of_shapes() {
    let folder = Folder::new();
    let config = br#"{"model_type": "mixtral", "hidden_size": 64, "intermediate_size": 96,
        "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16,
        "num_local_experts": 8, "num_experts_per_tok": 2, "vocab_size": 100}"#;
    fuzz_command(&folder, "config.json", config, "bench model config.json --dry-run");
    let sheet = b"m,n,k,batch,dtype\n8,16,32,2,f16\n1,4096,4096,,\n";
    fuzz_command(&folder, "shapes.csv", sheet, "bench matmul --shapes shapes.csv --dry-run");
}

#[test]
fn logs_of_blas_libraries() {
    let folder = Folder::new();
    for log in [
        "./hipblaslt-bench -m 5 -n 3 -k 7 --transA T --batch_count 2 --a_type bf16_r\n\
         GemmStridedBatchedTunableOp_Half_TN,tn_5_3_7_B_2_ld_7_7_5,Default,0.1",
        "Provider,m,n,k,A,B,C,batch_count\nCUTLASS,3,5,7,bf16:row,bf16:column,bf16:row,2",
    ] {
        fuzz_command(&folder, "log", log.as_bytes(), "bench matmul --shapes log --dry-run");
    }
}

#[test]
fn headers_of_models() {
    let (folder, mut entries, mut end) = (Folder::new(), Vec::new(), 0);
    for (name, shape) in [
        ("embed_tokens.weight", vec![5, 4]),
        ("layers.0.experts.0.up.weight", vec![6, 4]),
        ("layers.0.experts.1.up.weight", vec![6, 4]),
        ("layers.1.experts.down_proj", vec![2, 4, 6]),
    ] {
        let offsets = [end, end + 2 * shape.iter().product::<usize>()];
        end = offsets[1];
        entries.push(format!(
            r#""{name}":{{"dtype":"BF16","shape":{shape:?},"data_offsets":{offsets:?}}}"#
        ));
    }
    folder.write("novel/config.json", r#"{"num_experts_per_tok": 1}"#);
    // The length is written afresh, or nearly every edit would be refused for that alone.
    let run = |header: &[u8]| {
        let bytes = [&(header.len() as u64).to_le_bytes(), header, &vec![0; end]].concat();
        folder.write("novel/model.safetensors", bytes);
        folder.try_run("bench model novel --dry-run")
    };
    let valid = format!("{{{}}}", entries.join(","));
    assert_eq!(run(valid.as_bytes()).status, 0);
    fuzz(&folder.path("header"), valid.as_bytes(), |file| {
        let ran = run(&std::fs::read(file).unwrap());
        assert!(matches!(ran.status, 0 | 2), "{}", ran.notes);
    });
}

#[test]
fn prices() {
    let folder = Folder::new();
    let record = Record::read(SCHEMA_1).unwrap();
    folder.write("run.json", record.to_json());
    let sheet = format!("model;price\n{};$1.999,50\nB580;$250\n", record.devices[0].name);
    let line = "report run.json --prices prices.csv --format json";
    fuzz_command(&folder, "prices.csv", sheet.as_bytes(), line);
}

#[test]
fn coefficients() {
    let folder = Folder::new();
    fuzz(&folder.path("text"), b"3.4445,-4.775,2.0315;1.5,-0.5,0", |file| {
        let text = String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned();
        if let Ok(parsed) = text.parse::<tilemark::Coefficients>() {
            assert_eq!(parsed.to_string().parse::<tilemark::Coefficients>().unwrap(), parsed);
        }
    });
}
