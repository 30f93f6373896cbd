//! `run` keeps the precision of its files.

use tilemark::tensor::npy;
use tilemark::{Array, DType};

use crate::Folder;

fn save(folder: &Folder, name: &str, shape: &[usize], dtype: DType, values: &[f64]) {
    let array = Array::from_f64(shape, values).unwrap().to_dtype(dtype).unwrap();
    npy::write(folder.path(name), &array).unwrap();
}

fn save_i64(folder: &Folder, name: &str, shape: &[usize], values: &[i64]) {
    let array = Array::from_bytes(shape, DType::I64, bytemuck::cast_slice(values)).unwrap();
    npy::write(folder.path(name), &array).unwrap();
}

#[test]
fn scans_of_times_counts_and_ids_are_exact() {
    let folder = Folder::new();
    let times = Vec::from_iter((0..5).map(|second| 1.7e9 + f64::from(second)));
    save(&folder, "times.npy", &[5], DType::F64, &times);
    folder.run("run scan times.npy --op min --indices at.npy --verify -o y.npy");
    assert_eq!(folder.load("y.npy"), Array::from_f64(&[5], &[1.7e9; 5]).unwrap());
    assert_eq!(folder.load("at.npy").as_i64().unwrap(), [0; 5]);

    save(&folder, "counts.npy", &[20_000], DType::I32, &[1001.0; 20_000]);
    folder.run("run scan counts.npy --verify -o y.npy");
    let sums = Vec::from_iter((1..=20_000).map(|count| 1001 * count));
    assert_eq!(folder.load("y.npy").as_i64().unwrap(), sums);

    // f64 cannot tell the last two apart.
    let ids = [1_700_000_000_001, 1 << 60, (1 << 60) + 1];
    save_i64(&folder, "ids.npy", &[3], &ids);
    folder.run("run scan ids.npy --op max --indices at.npy --verify -o y.npy");
    assert_eq!(folder.load("y.npy").as_i64().unwrap(), ids);
    assert_eq!(folder.load("at.npy").as_i64().unwrap(), [0, 1, 2]);
}

#[test]
fn whole_numbers_that_would_overflow_or_round_are_refused() {
    let folder = Folder::new();
    save_i64(&folder, "x.npy", &[2, 2], &[1 << 62, 1 << 62, 3, 3]);
    for op in ["sum", "prod"] {
        folder.refuses(&format!("run scan x.npy --op {op} -o y.npy"), "overflows int64");
    }
    save_i64(&folder, "x.npy", &[1, 1], &[(1 << 27) + 1]);
    folder.refuses("run matmul x.npy x.npy -o y.npy", "--dtype f64");
    assert!(!folder.path("y.npy").exists());
}

#[test]
fn products_keep_the_type_of_their_files() {
    let folder = Folder::new();
    let square = |dtype, value: f64| {
        save(&folder, "x.npy", &[2, 2], dtype, &[value; 4]);
        folder.run("run matmul x.npy x.npy --verify -o y.npy");
        let product = folder.load("y.npy");
        assert_eq!(product.to_f64(), [2.0 * value * value; 4], "{dtype}");
        product.dtype()
    };
    assert_eq!(square(DType::I8, -128.0), DType::I32);
    assert_eq!(square(DType::I32, 1_000_001.0), DType::I64);
    assert_eq!(square(DType::F64, 1.0 + 2f64.powi(-25)), DType::F64);
}

#[test]
fn values_that_int8_cannot_hold_are_never_verified_and_a_lacking_type_is_named() {
    let folder = Folder::new();
    folder.save("x.npy", &[2, 2], &[0.25, 300.0, 1.0, 2.0]);
    let ran = folder.try_run("run matmul x.npy x.npy --dtype int8 --verify -o y.npy");
    assert!(ran.status == 2 && ran.notes.contains("int8"), "{}", ran.notes);
    folder.refuses("run matmul x.npy x.npy --dtype tf32 -o y.npy", "cpu has no tf32");
}

/// An A770 has no f64.
#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs scripts/with-driver"]
fn a_type_that_the_gpu_lacks_runs_on_the_cpu_unless_the_gpu_is_named() {
    let folder = Folder::new();
    save(&folder, "x.npy", &[2, 2], DType::F64, &[3.0; 4]);
    for work in ["matmul x.npy x.npy", "scan x.npy"] {
        let run = |device| {
            let line = format!("run {work} -o y.npy --device {device}");
            crate::drivers::with_driver(&folder, "as-a770", &line)
        };
        let (status, notes) = run("auto");
        assert!(status == 0 && notes.contains("CPU"), "{notes}");
        assert_eq!(folder.load("y.npy").dtype(), DType::F64);
        let (status, notes) = run("gpu");
        assert!(status == 2 && notes.contains("f64"), "{notes}");
    }
}

#[test]
fn a_reverse_scan_and_a_recurrence_keep_their_files_precision() {
    let folder = Folder::new();
    save(&folder, "x.npy", &[4], DType::F32, &[1.0, 3.0, 3.0, 2.0]);
    folder.run("run scan x.npy --op max --reverse --indices at.npy --verify -o y.npy");
    assert_eq!(folder.load("y.npy").to_f32(), [3.0, 3.0, 3.0, 2.0]);
    assert_eq!(folder.load("at.npy").as_i64().unwrap(), [1, 1, 2, 3]);

    for (gates, result) in
        [(DType::F32, DType::F32), (DType::F16, DType::F32), (DType::F64, DType::F64)]
    {
        save(&folder, "a.npy", &[4], gates, &[0.5, -2.0, 0.0, 4.0]);
        for (flag, expected) in [("", [1.0, 1.0, 3.0, 14.0]), ("--reverse", [-0.5, -3.0, 3.0, 2.0])]
        {
            folder
                .run(&format!("run scan x.npy --op linear --gates a.npy {flag} --verify -o y.npy"));
            let found = folder.load("y.npy");
            assert_eq!((found.dtype(), found.to_f64()), (result, expected.into()));
        }
    }
}

#[test]
fn gates_that_are_missing_misshapen_or_unused_are_refused() {
    let folder = Folder::new();
    save(&folder, "x.npy", &[2, 2], DType::F32, &[1.0; 4]);
    save(&folder, "a.npy", &[4], DType::F32, &[1.0; 4]);
    for (flags, cause) in [
        ("--op linear", "needs --gates"),
        ("--gates x.npy", "needs --op linear, not sum"),
        ("--op linear --gates a.npy", "the gates need the input's, [2, 2]"),
        ("--op linear --gates none.npy", "none.npy"),
        ("--op linear --gates x.npy --indices at.npy", "--indices needs"),
        ("--op linear --gates x.npy --dtype int8", "does not take int8"),
    ] {
        folder.refuses(&format!("run scan x.npy {flags} -o y.npy"), cause);
    }
    assert!(!folder.path("y.npy").exists());
}

#[test]
fn a_recurrence_that_stalls_as_a_loop_does_is_verified() {
    let folder = Folder::new();
    save(&folder, "x.npy", &[100_000, 2], DType::F32, &vec![1.0; 200_000]);
    save(&folder, "a.npy", &[100_000, 2], DType::F32, &vec![0.9999; 200_000]);
    folder.run("run scan x.npy --op linear --gates a.npy --dim 0 --verify --device cpu -o y.npy");
    assert!((9990.0..10_000.0).contains(&folder.load("y.npy").to_f32()[199_999]));
}
