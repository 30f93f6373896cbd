//! Fits a linear layer with Muon. The weights, the momentum and the data stay on the device, and
//! only the loss is read back.
//!
//!     cargo run --release --example muon [DEVICE]

use tilemark::{Array, DType, Device, MatmulOptions, NewtonSchulzOptions, Result};

const SAMPLES: usize = 512;
const INPUTS: usize = 128;
const OUTPUTS: usize = 64;
const STEPS: usize = 60;
const MOMENTUM: f32 = 0.8;

fn main() -> Result<()> {
    let device = Device::open(&std::env::args().nth(1).unwrap_or("auto".into()))?;
    let x = device.upload(&Array::normal(&[SAMPLES, INPUTS], DType::F32, 1)?)?;
    let hidden = device.upload(&Array::normal(&[INPUTS, OUTPUTS], DType::F32, 2)?)?;
    let y = device.matmul(&x, &hidden)?;
    let mut weights = device.upload(&Array::zeros(&[INPUTS, OUTPUTS], DType::F32)?)?;
    let mut momentum = weights.clone();

    for step in 0..=STEPS {
        let less_y = MatmulOptions::default().with_addend(-1.0, &y);
        let residual = device.matmul_with(&x, &weights, less_y)?;
        if step % 10 == 0 {
            let squares: f32 =
                residual.download()?.to_f32().iter().map(|value| value * value).sum();
            println!("step {step:2}: loss {:.4}", squares / (SAMPLES * OUTPUTS) as f32);
        }
        // The gradient, Xᵀ·residual over the samples, joins the momentum in the same kernel.
        let into_momentum = MatmulOptions::default()
            .with_transpose_a(true)
            .with_alpha(1.0 / SAMPLES as f32)
            .with_addend(MOMENTUM, &momentum);
        momentum = device.matmul_with(&x, &residual, into_momentum)?;
        let update = device.newton_schulz(&momentum, NewtonSchulzOptions::default())?.values;
        let rate = 1.0 - step as f32 / STEPS as f32;
        weights = device.add(&[(1.0, &weights), (-rate, &update)])?;
    }
    Ok(())
}
