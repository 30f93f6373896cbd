//! Files of each released format, which every later release must open whole. Never edit them.

use serde_json::Value;
use tilemark::record::Record;

use crate::Folder;

pub const SCHEMA_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/schema-1/result.json");
const TUNING_1: &str = include_str!("../data/schema-1/tuning.json");

/// Whether `kept` has everything that `saved` has.
fn holds(kept: &Value, saved: &Value) -> bool {
    match saved {
        Value::Object(fields) => {
            fields.iter().all(|(name, value)| kept.get(name).is_some_and(|own| holds(own, value)))
        }
        Value::Array(items) => {
            items.iter().enumerate().all(|(index, item)| holds(&kept[index], item))
        }
        _ => kept == saved,
    }
}

#[test]
fn a_schema_1_result_opens_whole_and_reports() {
    let saved: Value = serde_json::from_slice(&std::fs::read(SCHEMA_1).unwrap()).unwrap();
    let record = Record::read(SCHEMA_1).unwrap();
    assert!(holds(&serde_json::from_str(&record.to_json()).unwrap(), &saved));
    let page = tilemark::report::Report::of([record]).to_html();
    for section in
        ["ranking", "rooflines", "fusion", "several-devices-at-once", "sustained-load", "problems"]
    {
        assert!(page.contains(&format!("id=\"{section}\"")), "{section}");
    }
}

#[test]
fn a_schema_1_tuning_cache_is_used_and_kept_whole() {
    let (folder, line) = (
        Folder::new(),
        "bench matmul --m 300 --n 4 --k 300 --sample-time 0.001 --no-ceilings --no-tune",
    );
    assert_eq!(folder.record(line).results[0].kernel.as_deref(), Some("skinny"));
    let file = &folder.files_in("cache")[0];
    let read = || serde_json::from_slice::<Value>(&std::fs::read(file).unwrap()).unwrap();
    // A cache holds for one device, driver and version of the shaders, so it is given this one's.
    let mut saved: Value = serde_json::from_str(TUNING_1).unwrap();
    ["device", "driver", "shaders"]
        .into_iter()
        .for_each(|field| saved[field] = read()[field].clone());
    std::fs::write(file, saved.to_string()).unwrap();
    assert_eq!(folder.record(line).results[0].kernel.as_deref(), Some("packed"));
    assert!(holds(&read(), &saved));
}
