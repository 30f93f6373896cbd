//! One call for each operation, on resident tensors.

use std::sync::Arc;

use super::{Device, KernelChoice, Prepared, Tensor};
use crate::error::{Result, require};
use crate::op::{
    Add, Along, Matmul, NewtonSchulz, NewtonSchulzOptions, Op, ProductShape, Recipe, Scan, ScanOp,
};
use crate::setters::setters;
use crate::tensor::Array;

/// The transposes and the epilogue of [`Device::matmul_with`]. The default is a plain product.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct MatmulOptions<'a> {
    /// Use the transpose of A.
    pub transpose_a: bool,
    /// Use the transpose of B.
    pub transpose_b: bool,
    /// The weight of the product.
    pub alpha: f32,
    /// `beta` and C, which has the result's shape. If `beta` is zero, C is not read.
    pub addend: Option<(f32, &'a Tensor)>,
    /// One value for each column.
    pub bias: Option<&'a Tensor>,
    /// Turn negative results into zero.
    pub relu: bool,
}

impl Default for MatmulOptions<'_> {
    fn default() -> Self {
        Self {
            transpose_a: false,
            transpose_b: false,
            alpha: 1.0,
            addend: None,
            bias: None,
            relu: false,
        }
    }
}

setters!(MatmulOptions<'_> {
    with_transpose_a => transpose_a: bool,
    with_transpose_b => transpose_b: bool,
    with_alpha => alpha: f32,
    with_relu => relu: bool,
});

impl<'a> MatmulOptions<'a> {
    /// Adds `beta·C` to the product.
    #[must_use]
    pub fn with_addend(self, beta: f32, c: &'a Tensor) -> Self {
        Self { addend: Some((beta, c)), ..self }
    }

    /// Adds `bias` to each row.
    #[must_use]
    pub fn with_bias(self, bias: &'a Tensor) -> Self {
        Self { bias: Some(bias), ..self }
    }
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
    /// The Frobenius norm of each input matrix, in f32, or for f64 in f64. Below epsilon the result is too small,
    /// and NaN means that the input held one.
    pub norms: Tensor,
}

impl Device {
    /// Gets an operation ready to run on `inputs`.
    pub fn prepare(&self, op: &Op, inputs: &[&Tensor], kernel: &KernelChoice) -> Result<Prepared> {
        self.prepare_recipe(self.recipe_for(op, inputs)?, inputs, kernel)
    }

    fn recipe_for(&self, op: &Op, inputs: &[&Tensor]) -> Result<Recipe> {
        for (index, input) in inputs.iter().enumerate() {
            require!(
                Arc::ptr_eq(&input.device.0, &self.0),
                "input {index} is on another device; download it and upload it to this one"
            );
        }
        op.recipe_for(inputs.iter().map(|input| input.spec()))
    }

    /// As [`Device::prepare`], for inputs that are known to fit.
    pub(crate) fn prepare_recipe(
        &self,
        recipe: Recipe,
        inputs: &[&Tensor],
        kernel: &KernelChoice,
    ) -> Result<Prepared> {
        self.require_room(&recipe, inputs)?;
        let kernels = self.choose(&recipe, kernel)?;
        Prepared::new(self, recipe, inputs, kernels)
    }

    fn require_room(&self, recipe: &Recipe, inputs: &[&Tensor]) -> Result<()> {
        let held: u64 = inputs.iter().map(|input| input.spec().bytes()).sum();
        self.info().kind.require_room(recipe.bytes() - held)
    }

    /// Runs any operation once, and returns its outputs.
    pub fn run(&self, op: &Op, inputs: &[&Tensor], kernel: &KernelChoice) -> Result<Vec<Tensor>> {
        self.run_recipe(self.recipe_for(op, inputs)?, inputs, kernel)
    }

    pub(super) fn run_recipe(
        &self,
        recipe: Recipe,
        inputs: &[&Tensor],
        kernel: &KernelChoice,
    ) -> Result<Vec<Tensor>> {
        self.require_room(&recipe, inputs)?;
        let (kernels, mut outputs) = (self.choose(&recipe, kernel)?, Vec::new());
        if let Some(host) = self.context().host() {
            for &slot in &recipe.outputs {
                outputs.push(host.adopt(Array::zeros_in_vec(&recipe.tensors[slot])?.into()));
            }
        }
        let mut prepared = Prepared::with_outputs(self, recipe, inputs, outputs, kernels)?;
        prepared.run()?;
        Ok(prepared.outputs())
    }

    /// The product of two matrices or of two batches, which are broadcast as in NumPy without
    /// being copied.
    pub fn matmul(&self, a: &Tensor, b: &Tensor) -> Result<Tensor> {
        self.matmul_with(a, b, MatmulOptions::default())
    }

    /// `relu(alpha·A·B + beta·C + bias)`, with either operand transposed.
    ///
    /// ```
    /// use tilemark::{Array, Device, MatmulOptions};
    ///
    /// let device = Device::open("auto")?;
    /// let x = device.upload(&Array::from_f32(&[1, 2], &[1.0, 2.0])?)?;
    /// let weights = device.upload(&Array::from_f32(&[2, 2], &[3.0, 4.0, -3.0, -4.0])?)?;
    /// let bias = device.upload(&Array::from_f32(&[2], &[0.5, 0.5])?)?;
    /// let linear = MatmulOptions::default().with_transpose_b(true).with_bias(&bias).with_relu(true);
    /// let y = device.matmul_with(&x, &weights, linear)?;
    /// assert_eq!(y.download()?.to_f32(), [11.5, 0.0]);
    /// # Ok::<(), tilemark::Error>(())
    /// ```
    pub fn matmul_with(&self, a: &Tensor, b: &Tensor, options: MatmulOptions) -> Result<Tensor> {
        let MatmulOptions { transpose_a, transpose_b, alpha, addend, bias, relu } = options;
        let (beta, c) = addend.filter(|&(beta, _)| beta != 0.0).unzip();
        let plain = Matmul::new(ProductShape::of(a.spec(), b.spec(), [transpose_a, transpose_b])?);
        let matmul =
            Matmul { alpha, beta: beta.unwrap_or(0.0), bias: bias.is_some(), relu, ..plain };
        let inputs: Vec<_> = [a, b].into_iter().chain(c).chain(bias).collect();
        Ok(self.run(&Op::Matmul(matmul), &inputs, &KernelChoice::Auto)?.remove(0))
    }

    /// The weighted sum of one to three tensors of one shape and type, rounded once.
    ///
    /// ```
    /// use tilemark::{Array, Device};
    ///
    /// let device = Device::open("auto")?;
    /// let weights = device.upload(&Array::from_f32(&[2], &[1.0, 2.0])?)?;
    /// let update = device.upload(&Array::from_f32(&[2], &[4.0, -4.0])?)?;
    /// let stepped = device.add(&[(1.0, &weights), (-0.25, &update)])?;
    /// assert_eq!(stepped.download()?.to_f32(), [0.0, 3.0]);
    /// # Ok::<(), tilemark::Error>(())
    /// ```
    pub fn add(&self, terms: &[(f32, &Tensor)]) -> Result<Tensor> {
        require!(!terms.is_empty(), "a sum takes 1 to 3 tensors, not 0");
        let (weights, terms): (Vec<_>, Vec<_>) = terms.iter().copied().unzip();
        let sum = Add::new(terms[0].shape(), terms.len(), terms[0].dtype()).with_weights(weights);
        Ok(self.run(&Op::Add(sum), &terms, &KernelChoice::Auto)?.remove(0))
    }

    /// An inclusive scan along a dimension, which counts from the end if it is negative.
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
    pub fn scan(&self, input: &Tensor, op: ScanOp, along: impl Into<Along>) -> Result<Scanned> {
        let mut outputs =
            self.run(&Op::Scan(Scan::of(op, input.spec(), along)?), &[input], &KernelChoice::Auto)?;
        Ok(Scanned { values: outputs.remove(0), indices: outputs.pop() })
    }

    /// `h[t] = gates[t]·h[t−1] + x[t]`, with `h[0] = x[0]`. Reversed, it takes `h[t+1]`.
    ///
    /// ```
    /// use tilemark::{Along, Device};
    ///
    /// let device = Device::open("auto")?;
    /// let gates = device.tensor(&[3], vec![0.5f32, 0.0, -2.0])?;
    /// let x = device.tensor(&[3], vec![1.0f32, 2.0, 3.0])?;
    /// assert_eq!(device.linear_scan(&gates, &x, -1)?.into_vec::<f32>()?, [1.0, 2.0, -1.0]);
    /// let reversed = device.linear_scan(&gates, &x, Along::reversed(-1))?;
    /// assert_eq!(reversed.into_vec::<f32>()?, [2.0, 2.0, 3.0]);
    /// # Ok::<(), tilemark::Error>(())
    /// ```
    pub fn linear_scan(
        &self,
        gates: &Tensor,
        x: &Tensor,
        along: impl Into<Along>,
    ) -> Result<Tensor> {
        let op = Op::Scan(Scan::of(ScanOp::Linear, x.spec(), along)?);
        Ok(self.run(&op, &[x, gates], &KernelChoice::Auto)?.remove(0))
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

/// Each is the operation of the same name on the tensor's own device.
impl Tensor {
    /// See [`Device::matmul`].
    pub fn matmul(&self, b: &Self) -> Result<Self> {
        self.device.matmul(self, b)
    }

    /// See [`Device::matmul_with`].
    pub fn matmul_with(&self, b: &Self, options: MatmulOptions) -> Result<Self> {
        self.device.matmul_with(self, b, options)
    }

    /// See [`Device::scan`].
    pub fn scan(&self, op: ScanOp, along: impl Into<Along>) -> Result<Scanned> {
        self.device.scan(self, op, along)
    }

    /// See [`Device::linear_scan`].
    pub fn linear_scan(&self, gates: &Self, along: impl Into<Along>) -> Result<Self> {
        self.device.linear_scan(gates, self, along)
    }

    /// See [`Device::newton_schulz`].
    pub fn newton_schulz(&self, options: NewtonSchulzOptions) -> Result<Orthogonalised> {
        self.device.newton_schulz(self, options)
    }
}
