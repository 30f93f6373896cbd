//! One call for each operation, on resident tensors.

use super::{Device, KernelChoice, Tensor};
use crate::error::{Result, require};
use crate::op::{Add, Matmul, MatmulOptions, NewtonSchulz, NewtonSchulzOptions, Op, Scan, ScanOp};

/// What is added to a product before it is rounded and stored.
#[derive(Clone, Copy, Debug, Default)]
pub struct Epilogue<'a> {
    /// `beta` and C, which has the result's shape. If `beta` is zero, C is not read.
    pub addend: Option<(f32, &'a Tensor)>,
    /// One value for each column.
    pub bias: Option<&'a Tensor>,
}

/// The result of a scan.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Scanned {
    /// The running values.
    pub values: Tensor,
    /// For max and min, where each value stands along the scanned dimension.
    pub indices: Option<Tensor>,
}

/// The result of the Newton-Schulz iteration.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Orthogonalised {
    /// The matrices, with the input's shape.
    pub values: Tensor,
    /// The Frobenius norm of each input matrix, in f32. Below epsilon the result is too small,
    /// and NaN means that the input held one.
    pub norms: Tensor,
}

impl Device {
    /// Runs any operation once, and returns its outputs.
    pub fn run(&self, op: &Op, inputs: &[&Tensor], kernel: &KernelChoice) -> Result<Vec<Tensor>> {
        let mut prepared = self.prepare(op, inputs, kernel)?;
        prepared.run()?;
        Ok(prepared.outputs())
    }

    /// The product of two matrices or of two batches. A single B is shared by a batch of As.
    pub fn matmul(&self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        self.matmul_with(a, b, MatmulOptions::default(), Epilogue::default())
    }

    /// `relu(alpha·A·B + beta·C + bias)`, with either operand transposed.
    ///
    /// ```
    /// use tilemark::{Array, Device, Epilogue, MatmulOptions};
    ///
    /// let device = Device::open("auto")?;
    /// let x = device.upload(&Array::from_f32(&[1, 2], &[1.0, 2.0])?)?;
    /// let weights = device.upload(&Array::from_f32(&[2, 2], &[3.0, 4.0, -3.0, -4.0])?)?;
    /// let bias = device.upload(&Array::from_f32(&[2], &[0.5, 0.5])?)?;
    /// let linear = MatmulOptions { transpose_b: true, relu: true, ..Default::default() };
    /// let y = device.matmul_with(&x, &weights, linear, Epilogue { bias: Some(&bias), ..Default::default() })?;
    /// assert_eq!(y.download()?.to_f32(), [11.5, 0.0]);
    /// # Ok::<(), tilemark::Error>(())
    /// ```
    pub fn matmul_with(
        &self,
        a: &Tensor,
        b: &Tensor,
        options: MatmulOptions,
        epilogue: Epilogue,
    ) -> Result<Tensor> {
        let (beta, c) = epilogue.addend.filter(|&(beta, _)| beta != 0.0).unzip();
        let matmul = Matmul {
            beta: beta.unwrap_or(0.0),
            bias: epilogue.bias.is_some(),
            ..Matmul::of(a.spec(), b.spec(), options)?
        };
        let inputs: Vec<_> = [a, b].into_iter().chain(c).chain(epilogue.bias).collect();
        Ok(self.run(&Op::Matmul(matmul), &inputs, &KernelChoice::Auto)?.remove(0))
    }

    /// The element-wise sum of two or three tensors of one shape and type, rounded once.
    pub fn add(&self, terms: &[&Tensor]) -> Result<Tensor> {
        require!(!terms.is_empty(), "a sum takes 2 or 3 tensors, not 0");
        let sum = Add::new(terms[0].shape(), terms.len(), terms[0].dtype());
        Ok(self.run(&Op::Add(sum), terms, &KernelChoice::Auto)?.remove(0))
    }

    /// An inclusive scan along `dim`, which counts from the end if it is negative.
    ///
    /// ```
    /// use tilemark::{Array, Device, ScanOp};
    ///
    /// let device = Device::open("auto")?;
    /// let x = device.upload(&Array::from_f32(&[4], &[1.0, 3.0, 2.0, 3.0])?)?;
    /// let records = device.scan(&x, ScanOp::Max, -1)?;
    /// assert_eq!(records.values.download()?.to_f32(), [1.0, 3.0, 3.0, 3.0]);
    /// assert_eq!(records.indices.unwrap().download()?.as_i64().unwrap(), [0, 1, 1, 3]);
    /// # Ok::<(), tilemark::Error>(())
    /// ```
    pub fn scan(&self, input: &Tensor, op: ScanOp, dim: isize) -> Result<Scanned> {
        let mut outputs =
            self.run(&Op::Scan(Scan::of(op, input.spec(), dim)?), &[input], &KernelChoice::Auto)?;
        Ok(Scanned { values: outputs.remove(0), indices: outputs.pop() })
    }

    /// Muon's orthogonalisation of a matrix or of a batch, in the input's type. To work in another
    /// type, give [`NewtonSchulz::of`] to [`Device::run`].
    ///
    /// ```
    /// use tilemark::{Array, Device, NewtonSchulzOptions};
    ///
    /// let device = Device::open("auto")?;
    /// let gradient = device.upload(&Array::from_f32(&[1, 2], &[0.0, 5.0])?)?;
    /// let update = device.newton_schulz(&gradient, NewtonSchulzOptions::default())?;
    /// // Five standard steps take a singular value of 1 to 0.6964.
    /// assert!((update.values.download()?.to_f32()[1] - 0.6964).abs() < 1e-3);
    /// # Ok::<(), tilemark::Error>(())
    /// ```
    pub fn newton_schulz(
        &self,
        input: &Tensor,
        options: NewtonSchulzOptions,
    ) -> Result<Orthogonalised> {
        let op = Op::NewtonSchulz(NewtonSchulz::of(input.spec(), input.dtype(), options)?);
        let mut outputs = self.run(&op, &[input], &KernelChoice::Auto)?;
        Ok(Orthogonalised { values: outputs.remove(0), norms: outputs.remove(0) })
    }
}
