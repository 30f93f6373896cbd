//! Operations on the caller's own memory.

use super::{Device, KernelChoice};
use crate::error::{Result, require};
use crate::op::{Along, Matmul, NewtonSchulz, NewtonSchulzOptions, Op, ProductShape, Scan, ScanOp};
use crate::tensor::{SliceMut, View};

impl Device {
    /// Runs any operation once, from the caller's memory into the caller's memory. Outputs past those that
    /// are given are dropped.
    ///
    /// The CPU copies only an input that is not dense. It does not copy a product's operands either, if
    /// their rows or their columns are contiguous. A GPU uploads, runs and downloads.
    pub fn run_into(&self, op: &Op, inputs: &[View], outputs: Vec<SliceMut>) -> Result<()> {
        let mut recipe = op.recipe_for(inputs.iter().map(View::spec))?;
        let (name, most, given) = (op.name(), recipe.outputs.len(), outputs.len());
        require!(
            (1..=most).contains(&given),
            "this {name} gives {most} outputs, and {given} places were given"
        );
        for (output, &slot) in outputs.iter().zip(&recipe.outputs) {
            output.require_room_for(&recipe.tensors[slot])?;
        }
        let stored = as_stored(op, inputs)?;
        let mut inputs = inputs;
        if let Some((op, views)) = &stored {
            (recipe, inputs) = (op.recipe()?, views);
        }
        if let Some(host) = self.context().host() {
            return host.run(&recipe, &self.choose(&recipe, &KernelChoice::Auto)?, inputs, outputs);
        }
        let tensors =
            inputs.iter().map(|view| self.upload_view(view)).collect::<Result<Vec<_>>>()?;
        let results = self.run_recipe(recipe, &Vec::from_iter(&tensors), &KernelChoice::Auto)?;
        results.iter().zip(outputs).try_for_each(|(result, output)| result.copy_to(output))
    }

    /// [`Device::matmul`], as [`Device::run_into`] runs it.
    ///
    /// ```
    /// use tilemark::{Device, View};
    ///
    /// let (x, weights, mut y) = ([1.0f32, 2.0], [3.0f32, 4.0, 5.0, 6.0], [0.0f32; 2]);
    /// let (x, weights) = (View::new(&x, &[1, 2])?, View::new(&weights, &[2, 2])?);
    /// Device::open("cpu")?.matmul_into(&x, &weights.transposed()?, &mut y)?;
    /// assert_eq!(y, [11.0, 17.0]);
    /// # Ok::<(), tilemark::Error>(())
    /// ```
    pub fn matmul_into<'a>(&self, a: &View, b: &View, out: impl Into<SliceMut<'a>>) -> Result<()> {
        let op = Matmul::new(ProductShape::of(a.spec(), b.spec(), [false; 2])?);
        self.run_into(&op.into(), &[a.clone(), b.clone()], vec![out.into()])
    }

    /// The values of [`Device::scan`], as [`Device::run_into`] runs it. That also gives indices.
    pub fn scan_into<'a>(
        &self,
        input: &View,
        op: ScanOp,
        along: impl Into<Along>,
        out: impl Into<SliceMut<'a>>,
    ) -> Result<()> {
        let op = Scan::of(op, input.spec(), along)?;
        self.run_into(&op.into(), std::slice::from_ref(input), vec![out.into()])
    }

    /// [`Device::linear_scan`], as [`Device::run_into`] runs it.
    pub fn linear_scan_into<'a>(
        &self,
        gates: &View,
        x: &View,
        along: impl Into<Along>,
        out: impl Into<SliceMut<'a>>,
    ) -> Result<()> {
        let op = Scan::of(ScanOp::Linear, x.spec(), along)?;
        self.run_into(&op.into(), &[x.clone(), gates.clone()], vec![out.into()])
    }

    /// The values of [`Device::newton_schulz`], as [`Device::run_into`] runs it. It works in the type of `out`.
    pub fn newton_schulz_into<'a>(
        &self,
        input: &View,
        options: NewtonSchulzOptions,
        out: impl Into<SliceMut<'a>>,
    ) -> Result<()> {
        let out = out.into();
        let op = NewtonSchulz::of(input.spec(), out.dtype(), options)?;
        self.run_into(&op.into(), std::slice::from_ref(input), vec![out])
    }
}

/// If a product's operand is a transposed view, the same product of what the memory holds.
fn as_stored<'a>(op: &Op, inputs: &[View<'a>]) -> Result<Option<(Op, Vec<View<'a>>)>> {
    let Op::Matmul(matmul) = op else { return Ok(None) };
    if inputs[..2].iter().all(View::has_whole_rows) {
        return Ok(None);
    }
    let (mut matmul, mut views) = (matmul.clone(), inputs.to_vec());
    let flags = [&mut matmul.shape.transpose_a, &mut matmul.shape.transpose_b];
    for (view, is_transposed) in views.iter_mut().zip(flags) {
        let turned = view.transposed()?;
        if !view.has_whole_rows() && turned.has_whole_rows() {
            (*view, *is_transposed) = (turned, !*is_transposed);
        }
    }
    Ok(Some((matmul.into(), views)))
}
