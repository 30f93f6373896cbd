//! What a call on the caller's own slices costs beside its kernel, on the CPU.
//!
//! The two take turns. The kernel runs prepared, on aligned tensors, many times in a row. The call runs on
//! plain vectors, and is verified.

use std::time::Instant;

use tilemark::op::{Matmul, NewtonSchulz, Op, ProductShape, Scan};
use tilemark::verify::{Verifier, inputs};
use tilemark::{Array, DType, Device, KernelChoice, Result, ScanOp};

const ROUNDS: usize = 31;
const TURN_SECONDS: f64 = 0.01;

fn cases() -> Vec<(String, Op)> {
    let mut cases = Vec::new();
    for (rows, cols) in [(256, 4096), (128, 65_536)] {
        for op in [ScanOp::Sum, ScanOp::LogSumExp, ScanOp::Linear] {
            cases.push((
                format!("scan {op} {rows}x{cols}"),
                Scan::rows(op, rows, cols, DType::F32).into(),
            ));
        }
    }
    for (m, n, k) in [(1, 4096, 4096), (256, 4096, 256), (256, 4096, 4096)] {
        let shape = ProductShape::new(m, n, k, DType::F32).with_transpose_b(true);
        cases.push((format!("matmul {m}x{n}x{k}"), Matmul::new(shape).into()));
    }
    cases.push(("newton-schulz 256x4096".into(), NewtonSchulz::new(256, 4096, DType::F32).into()));
    cases
}

fn in_vec(array: &Array) -> Result<Array> {
    Array::from_vec(array.shape(), array.to_f32())
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn compare(device: &Device, name: &str, op: &Op) -> Result<()> {
    let arrays = inputs(op, 1)?;
    let tensors = arrays.iter().map(|array| device.upload(array)).collect::<Result<Vec<_>>>()?;
    let mut prepared = device.prepare(op, &Vec::from_iter(&tensors), &KernelChoice::Auto)?;
    let arrays = arrays.iter().map(in_vec).collect::<Result<Vec<_>>>()?;
    let mut outputs = prepared.download()?.iter().map(in_vec).collect::<Result<Vec<_>>>()?;
    prepared.run()?;
    let repeats = (TURN_SECONDS / prepared.time(1)?.seconds()).ceil() as usize;

    let (mut kernel, mut call) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        // The first run of a turn brings its tensors back into the cache.
        prepared.run()?;
        kernel.push(prepared.time(repeats)?.seconds() / repeats as f64);
        let mut once = || {
            let views = Vec::from_iter(arrays.iter().map(Array::view));
            device.run_into(op, &views, outputs.iter_mut().map(Into::into).collect())
        };
        once()?;
        let started = Instant::now();
        (0..repeats).try_for_each(|_| once())?;
        call.push(started.elapsed().as_secs_f64() / repeats as f64);
    }
    Verifier::default().check(op, &arrays, &outputs)?;
    let ratio = median(call.iter().zip(&kernel).map(|(call, kernel)| call / kernel).collect());
    println!("| {name} | {:.3} | {:.3} | {ratio:.2} |", 1e3 * median(kernel), 1e3 * median(call));
    Ok(())
}

fn main() -> Result<()> {
    let device = Device::open("cpu")?;
    println!("| case | kernel, ms | call, ms | ratio |\n|---|--:|--:|--:|");
    cases().iter().try_for_each(|(name, op)| compare(&device, name, op))
}
