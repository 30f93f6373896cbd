//! A whole back end: one device that computes in f32 on the host, one step after another.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use tilemark::backend::{Backend, Compiled, Context, Executable, Family, Given, Kernel, Storage};
use tilemark::op::{ProbeKind, Product, ProductShape, Recipe, Step};
use tilemark::{
    Array, DeviceInfo, DeviceKind, Error, OpenOptions, Result, ScanOp, SliceMut, Span, Spec,
    Timing, View,
};

pub struct Fake;

impl Backend for Fake {
    fn name(&self) -> &'static str {
        "fake"
    }

    fn version(&self) -> &'static str {
        "1"
    }

    fn devices(&self) -> Vec<DeviceInfo> {
        vec![DeviceInfo::new("fake:0", "Fake", DeviceKind::Software)]
    }

    fn open(&self, _: &DeviceInfo, _: &OpenOptions) -> Result<Box<dyn Context>> {
        Ok(Box::new(Self))
    }
}

impl Context for Fake {
    /// The default for products is wrong, which the engine must find out by itself.
    fn kernels(&self, step: &Step) -> Vec<Kernel> {
        let kernel = |name, error: f32| Kernel::new(name, Family::Other(name), error);
        match step {
            Step::Product(_) => vec![kernel("off-by-one", 1.0), kernel("loops", 0.0)],
            Step::Probe { probe, .. } if probe.kind != ProbeKind::Copy => vec![],
            _ => vec![kernel("loops", 0.0)],
        }
    }

    fn allocate(&self, spec: &Spec) -> Result<Arc<dyn Storage>> {
        Ok(Arc::new(Memory(Mutex::new(Array::zeros(&spec.shape, spec.dtype)?))))
    }

    fn compile(&self, recipe: &Recipe, kernels: &[Kernel], given: Given) -> Result<Compiled> {
        let slots = given.into_iter().zip(&recipe.tensors);
        let tensors = slots.map(|(given, spec)| given.map_or_else(|| self.allocate(spec), Ok));
        let tensors = tensors.collect::<Result<Vec<_>>>()?;
        let own = tensors.iter().map(|tensor| tensor.clone().downcast()).collect();
        Ok((
            Box::new(Job { recipe: recipe.clone(), kernels: kernels.into(), tensors: own }),
            tensors,
        ))
    }

    fn product_rate(&self, _: &Product, _: &Kernel) -> Result<f64> {
        Ok(1e10)
    }
}

struct Memory(Mutex<Array>);

impl Storage for Memory {
    fn write(&self, array: &View) -> Result<()> {
        self.0.lock().unwrap().bytes_mut().copy_from_slice(array.bytes());
        Ok(())
    }

    fn read(&self, mut array: SliceMut) -> Result<()> {
        array.bytes_mut().copy_from_slice(self.0.lock().unwrap().bytes());
        Ok(())
    }

    fn poison(&self) -> Result<()> {
        self.0.lock().unwrap().bytes_mut().fill(0xff);
        Ok(())
    }
}

struct Job {
    recipe: Recipe,
    kernels: Vec<Kernel>,
    tensors: Vec<Arc<Memory>>,
}

impl Executable for Job {
    fn time(&mut self, repeats: usize) -> Result<Timing> {
        let started = Instant::now();
        for (step, kernel) in (0..repeats).flat_map(|_| self.recipe.steps().zip(&self.kernels)) {
            for (slot, values) in step.writes().into_iter().zip(self.results(step, kernel)?) {
                let spec = &self.recipe.tensors[slot];
                self.tensors[slot]
                    .write(&Array::from_f32(&spec.shape, &values)?.to_dtype(spec.dtype)?.view())?;
            }
        }
        Ok(Timing::wall(started.elapsed().as_secs_f64()))
    }

    fn trace(&mut self) -> Result<Vec<Span>> {
        Err(Error::Unsupported("the fake keeps no trace".into()))
    }

    fn bytes(&self) -> u64 {
        self.recipe.bytes()
    }
}

impl Job {
    fn values(&self, slot: usize) -> Vec<f32> {
        self.tensors[slot].0.lock().unwrap().to_f32()
    }

    /// The values of each tensor that a step of the main job writes.
    fn results(&self, step: &Step, kernel: &Kernel) -> Result<Vec<Vec<f32>>> {
        Ok(match step {
            Step::Product(product) if product.shape.count() == 1 => {
                vec![self.product(product, kernel.handle())]
            }
            Step::Normalize(step) => {
                let values = self.values(step.input);
                let norm = values.iter().map(|&x| f64::from(x * x)).sum::<f64>().sqrt() as f32;
                vec![values.iter().map(|x| x / norm.max(step.epsilon)).collect(), vec![norm]]
            }
            Step::Elementwise(step) => {
                let mut sums = vec![0.0; self.recipe.tensors[step.output].elements()];
                self.add(&mut sums, step.terms.iter().copied());
                vec![sums]
            }
            Step::Scan(tilemark::op::ScanStep { scan, input, .. }) if scan.op == ScanOp::Sum => {
                let mut values = self.values(*input);
                for row in values.chunks_mut(scan.extents()[1]) {
                    let mut sum = 0.0;
                    for value in row {
                        sum += f64::from(*value);
                        *value = sum as f32;
                    }
                }
                vec![values]
            }
            Step::Probe { probe, input, .. } if probe.kind == ProbeKind::Copy => {
                vec![self.values(*input)]
            }
            _ => return Err(Error::Unsupported(format!("the fake has no such {}", step.name()))),
        })
    }

    fn product(&self, product: &Product, error: f32) -> Vec<f32> {
        let ProductShape { m, n, k, transpose_a, transpose_b, .. } = product.shape;
        let (a, b, mut out) = (self.values(product.a), self.values(product.b), vec![error; m * n]);
        out.iter_mut().step_by(n + 1).take(n).for_each(|entry| *entry += product.diagonal as f32);
        self.add(&mut out, product.addends.iter().map(|&(slot, weight)| (slot, weight as f32)));
        let strides = |transposed, rows, cols| {
            if transposed { (1, rows as isize) } else { (cols as isize, 1) }
        };
        let ((a_row, a_col), (b_row, b_col)) =
            (strides(transpose_a, m, k), strides(transpose_b, k, n));
        // SAFETY: the three hold m×k, k×n and m×n values at these strides, and the output is apart.
        unsafe {
            let (a, b, c) = (a.as_ptr(), b.as_ptr(), out.as_mut_ptr());
            matrixmultiply::sgemm(
                m,
                k,
                n,
                product.alpha as f32,
                a,
                a_row,
                a_col,
                b,
                b_row,
                b_col,
                1.0,
                c,
                n as isize,
                1,
            );
        }
        out
    }

    fn add(&self, sums: &mut [f32], terms: impl Iterator<Item = (usize, f32)>) {
        for (slot, weight) in terms {
            sums.iter_mut().zip(self.values(slot)).for_each(|(sum, term)| *sum += weight * term);
        }
    }
}
