//! Opens the device of `run`, and computes on it.

use std::cell::{Cell, OnceCell};

use clap::Args;

use super::divergence::has_diverged;
use super::operand::{InputFile, holding, is_finite};
use super::verification::{Verification, cure};
use crate::backend::OpenOptions;
use crate::cli::worker::{Request, TIMEOUT, Worker};
use crate::cli::{find, options, print};
use crate::engine::{Device, KernelChoice, SMALL_PRODUCT};
use crate::error::{Error, Result};
use crate::lists::distinct;
use crate::measure::{Case, Measured, Settings, Task, Work};
use crate::op::{Matmul, NewtonSchulz, NewtonSchulzOptions, Op, ProductShape};
use crate::record::{DeviceInfo, DeviceKind};
use crate::tensor::{Array, DType};

/// The flags that every operation takes.
#[derive(Args)]
pub(super) struct Flags {
    /// An id from `devices`, part of a name, gpu or auto
    #[arg(long, global = true, default_value = "auto")]
    device: String,
    /// The type to work in: f32, f16, bf16, f64, or for matmul tf32, fp8 or int8 [default: the input's, and at least f32 for newton-schulz]
    #[arg(long, global = true, value_parser = options::dtype)]
    dtype: Option<DType>,
    /// Force a kernel; an unknown name lists the real ones
    #[arg(long, global = true, value_name = "NAME")]
    kernel: Option<String>,
    /// Check the result in f64 against the files' values, and write nothing if it is wrong
    #[arg(long, global = true)]
    verify: bool,
}

pub(super) struct FileRunner {
    device: Device,
    /// The CPU, if it may take a type that the device lacks. It is opened when it first does.
    fallback: Option<OnceCell<Device>>,
    pub dtype: Option<DType>,
    kernel: KernelChoice,
    pub verify: bool,
    worst_error: Cell<Option<f64>>,
}

impl Flags {
    /// Opens the device for `work`.
    pub fn run<T>(&self, work: impl FnOnce(&FileRunner) -> Result<T>) -> Result<T> {
        let device = open(&find::one(&self.device)?, self.dtype)?;
        // Users' data may hold what no check can judge, so the device is always verified.
        device.self_check()?;
        let kernel = self.kernel.clone().map_or(KernelChoice::Auto, KernelChoice::Named);
        let Self { dtype, verify, .. } = *self;
        let fallback = self.device.trim().eq_ignore_ascii_case("auto").then(OnceCell::new);
        let runner =
            FileRunner { device, fallback, dtype, kernel, verify, worst_error: Cell::default() };
        let done = work(&runner)?;
        if let Some(error) = runner.worst_error.get() {
            print::note(format!("verified in f64; the relative error is {error:.1e}"));
        }
        Ok(done)
    }
}

/// Matrix units are first tried in a worker, and left out if the driver crashes on them or refuses
/// them.
fn open(info: &DeviceInfo, dtype: Option<DType>) -> Result<Device> {
    let mut worker = Worker::new(std::slice::from_ref(info), &Settings::default());
    let [m, n, k] = SMALL_PRODUCT;
    // The optional types use the same features, and each would cost a compilation.
    for unit in info
        .matrix_units
        .iter()
        .filter(|unit| !unit.dtype.is_optional() || dtype == Some(unit.dtype))
    {
        let case = Case::new(Op::Matmul(Matmul::new(ProductShape::new(m, n, k, unit.dtype))));
        let task = Task::new(Work::Check(case.with_kernel(KernelChoice::DEFAULT)));
        worker.insist::<Measured>(&Request::Perform(task), TIMEOUT)?;
    }
    Device::open_with(info, OpenOptions::default().with_unused(worker.lost_features()))
}

impl FileRunner {
    /// `subject` names the result in messages. Only the first `written` outputs will be saved.
    pub fn compute(
        &self,
        op: &Op,
        operands: Vec<InputFile>,
        subject: &str,
        written: usize,
    ) -> Result<Vec<Array>> {
        let verification = self.begin_verification(op, &operands, subject)?;
        let are_finite = operands.iter().all(|operand| is_finite(&operand.array));
        let outputs = self.on_device(op, operands)?;
        if let Some(overflow) = overflow(&outputs[0])
            && are_finite
        {
            if self.verify {
                return Err(unwritten(subject, Error::WrongResult(format!("it {overflow}"))));
            }
            print::note(format!("{subject} {overflow}"));
        }
        self.finish_verification(verification, &outputs, written, subject)?;
        Ok(outputs)
    }

    fn begin_verification<'a>(
        &self,
        op: &'a Op,
        operands: &[InputFile],
        subject: &str,
    ) -> Result<Option<Verification<'a>>> {
        let begun = self.verify.then(|| Verification::begin(op, operands));
        begun.transpose().map_err(|error| unwritten(subject, error))
    }

    fn finish_verification(
        &self,
        verification: Option<Verification>,
        outputs: &[Array],
        written: usize,
        subject: &str,
    ) -> Result<()> {
        let Some(verification) = verification else { return Ok(()) };
        let error =
            verification.finish(outputs, written).map_err(|error| unwritten(subject, error))?;
        self.worst_error.update(|worst| Some(error.max(worst.unwrap_or(0.0))));
        Ok(())
    }

    pub fn on_device(&self, op: &Op, operands: Vec<InputFile>) -> Result<Vec<Array>> {
        // Each host array is freed as soon as the device has it, and each input before the download.
        let mut inputs = Vec::from_iter(operands.into_iter().map(|operand| operand.array));
        let (device, mut op) = (self.device_for(op)?, op.clone());
        if let (Err(_), Op::Matmul(matmul)) = (device.require_kernels(&op), &mut op) {
            // The CPU has no tf32 or fp8, but their results' types hold them exactly.
            matmul.shape.dtype = matmul.shape.types().output;
            inputs =
                inputs.iter().map(|own| own.to_dtype(matmul.shape.dtype)).collect::<Result<_>>()?;
        }
        let tensors =
            inputs.into_iter().map(|input| device.adopt(input)).collect::<Result<Vec<_>>>()?;
        let outputs = device.run(&op, &tensors.iter().collect::<Vec<_>>(), &self.kernel);
        drop(tensors);
        device.take_notes().into_iter().for_each(print::note_once);
        outputs?.into_iter().map(|tensor| tensor.into_array()).collect()
    }

    fn device_for(&self, op: &Op) -> Result<&Device> {
        match (self.device.require_kernels(op), &self.fallback) {
            (Err(Error::Unsupported(_)), Some(_)) if self.device.info().kind == DeviceKind::Cpu => {
                Ok(&self.device)
            }
            (Err(Error::Unsupported(_)), Some(fallback)) => {
                let (id, name, dtype) = (&self.device.info().id, op.name(), op.dtype());
                print::note_once(format!("{id} has no {name} in {dtype}, so it runs on the CPU"));
                let cpu = fallback.get().cloned().map_or_else(|| Device::open("cpu"), Ok)?;
                Ok(fallback.get_or_init(|| cpu))
            }
            (found, _) => found.map(|()| &self.device),
        }
    }

    /// The result is in the working type. `names` share the input's matrices equally, and are for
    /// messages.
    pub fn orthogonalise(
        &self,
        input: InputFile,
        options: &NewtonSchulzOptions,
        names: &[String],
    ) -> Result<Array> {
        let stored = input.array.dtype();
        let dtype = self.dtype.unwrap_or(holding(stored));
        // Any other input is normalised before it is rounded to the working type.
        let read_as = if DType::FLOATS.contains(&stored) { stored } else { holding(dtype) };
        let input = input.into_working_type(self.dtype.map(|_| read_as), read_as)?;
        let iteration = NewtonSchulz::of(input.array.spec(), dtype, options.clone())?;
        let (cols, size) = (iteration.cols, (iteration.rows * iteration.cols).max(1));
        let are_finite = each_matrix(&input.array, size, |own| own.iter().all(|x| x.is_finite()));
        let (op, operands, subject) = (Op::NewtonSchulz(iteration), vec![input], names.join(", "));
        let verification = self.begin_verification(&op, &operands, &subject)?;
        let mut outputs = self.on_device(&op, operands)?;

        let diverged = each_matrix(&outputs[0], size, |own| has_diverged(own, cols));
        let each = (diverged.len() / names.len()).max(1);
        let culprits = (0..diverged.len()).filter(|&at| are_finite[at] && diverged[at]);
        let culprits = distinct(culprits.map(|at| names[at / each].as_str()));
        if !culprits.is_empty() {
            let or_type = if dtype.size() >= 4 { "" } else { ", or use --dtype f32" };
            let cause =
                format!("the iteration diverged; check the coefficients and their signs{or_type}");
            return Err(unwritten(&culprits.join(", "), Error::WrongResult(cause)));
        }
        self.finish_verification(verification, &outputs, 1, &subject)?;
        note_odd_norms(&outputs[1].to_f64(), options.epsilon.into(), names);
        Ok(outputs.swap_remove(0))
    }
}

/// A test of each run of `size` values.
fn each_matrix(batch: &Array, size: usize, test: impl Fn(&[f64]) -> bool) -> Vec<bool> {
    let starts = (0..batch.spec().elements()).step_by(size);
    starts.map(|start| test(&batch.floats().from(start).to_f64(size))).collect()
}

fn note_odd_norms(norms: &[f64], epsilon: f64, names: &[String]) {
    for (name, norms) in names.iter().zip(norms.chunks((norms.len() / names.len()).max(1))) {
        let note = |odd: &dyn Fn(f64) -> bool, what: &str| match (
            norms.iter().filter(|&&norm| odd(norm)).count(),
            norms.len(),
        ) {
            (0, _) => {}
            (_, 1) => print::note(format!("{name}: {what}")),
            (some, all) => print::note(format!("{name}: in {some} of {all} matrices, {what}")),
        };
        note(&f64::is_nan, "the input holds a NaN, so the result is NaN");
        note(
            &f64::is_infinite,
            "the norm is infinite; the result means nothing if the input holds an infinity",
        );
        note(
            &|norm| norm < epsilon,
            "the norm is below epsilon, so the result is too small or zero; scale the input up or lower --epsilon",
        );
    }
}

fn unwritten(subject: &str, error: Error) -> Error {
    match error {
        Error::WrongResult(fault) => {
            Error::WrongResult(format!("{subject}: {fault}; nothing was written"))
        }
        other => other,
    }
}

/// How a result of finite inputs overflowed, and the cure.
fn overflow(result: &Array) -> Option<String> {
    let (lost, dtype) = (result.count_f64(|value| !value.is_finite()), result.dtype());
    let (all, cure) = (result.spec().elements(), cure(dtype, "down"));
    (lost > 0)
        .then(|| format!("overflowed {dtype}: {lost} of {all} values are infinite or NaN; {cure}"))
}
