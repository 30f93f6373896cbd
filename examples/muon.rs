//! Fits a linear layer with Muon. The weights, the momentum and the data stay on the device, and
//! only the loss is read back.
//!
//!     cargo run --release --example muon [DEVICE]

use tilemark::{
    Array, DType, Device, Epilogue, MatmulOptions, NewtonSchulzOptions, Result, Tensor,
};

const SAMPLES: usize = 512;
const INPUTS: usize = 128;
const OUTPUTS: usize = 64;
const STEPS: usize = 60;
const MOMENTUM: f32 = 0.8;

fn main() -> Result<()> {
    let device = Device::open(&std::env::args().nth(1).unwrap_or("auto".into()))?;
    // alpha·A·B + beta·C, with A transposed if asked.
    let fused = |alpha: f32, a: &Tensor, transpose_a: bool, b: &Tensor, beta: f32, c: &Tensor| {
        let options = MatmulOptions { alpha, transpose_a, ..Default::default() };
        device.matmul_with(
            a,
            b,
            options,
            Epilogue { addend: Some((beta, c)), ..Default::default() },
        )
    };

    let x = device.upload(&Array::normal(&[SAMPLES, INPUTS], DType::F32, 1)?)?;
    let hidden = device.upload(&Array::normal(&[INPUTS, OUTPUTS], DType::F32, 2)?)?;
    let y = device.matmul(&x, &hidden)?;
    let diagonal: Vec<_> =
        (0..OUTPUTS * OUTPUTS).map(|at| f32::from(at % (OUTPUTS + 1) == 0)).collect();
    let identity = device.upload(&Array::from_f32(&[OUTPUTS, OUTPUTS], &diagonal)?)?;
    let mut weights = device.upload(&Array::zeros(&[INPUTS, OUTPUTS], DType::F32)?)?;
    let mut momentum = weights.clone();

    for step in 0..=STEPS {
        let residual = fused(1.0, &x, false, &weights, -1.0, &y)?;
        if step % 10 == 0 {
            let squares: f32 =
                residual.download()?.to_f32().iter().map(|value| value * value).sum();
            println!("step {step:2}: loss {:.4}", squares / (SAMPLES * OUTPUTS) as f32);
        }
        momentum = fused(1.0 / SAMPLES as f32, &x, true, &residual, MOMENTUM, &momentum)?;
        let update = device.newton_schulz(&momentum, NewtonSchulzOptions::default())?.values;
        let rate = 1.0 - step as f32 / STEPS as f32;
        weights = fused(-rate, &update, false, &identity, 1.0, &weights)?;
    }
    Ok(())
}
