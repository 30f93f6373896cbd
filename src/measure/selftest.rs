//! One small case for each kernel of a device.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Case;
use crate::Result;
use crate::backend::Eligibility;
use crate::engine::{Device, KernelChoice};
use crate::op::{Add, Matmul, Method, NewtonSchulz, Op, ProductShape, Scan, ScanOp};
use crate::tensor::DType;

#[derive(Serialize, Deserialize)]
pub(crate) struct Check {
    pub case: Case,
    /// Its kernel runs only when it is named, so its failure is no fault of the card.
    pub is_optional: bool,
    /// Neither tuning nor the cost model takes its kernel for such a case.
    pub is_spare: bool,
}

/// The optional checks come last, because one that crashes the driver costs the device a feature.
pub(crate) fn checks(device: &Device) -> Result<Vec<Check>> {
    let check = |case: Case| {
        let kernels = device.kernels_of(&case.op)?;
        let forced = kernels.iter().find(|kernel| case.kernel.forced() == Some(&kernel.name));
        let is_optional = forced.is_some_and(|own| own.eligibility == Eligibility::OnlyByName);
        let is_spare = forced.is_some_and(|own| own.eligibility == Eligibility::Fallback);
        Ok(Check { case, is_optional, is_spare })
    };
    let mut checks = cases(device)?.into_iter().map(check).collect::<Result<Vec<_>>>()?;
    checks.sort_by_key(|check| check.is_optional);
    Ok(checks)
}

/// Compiling takes the time, so types, transposes and operators take turns among the kernels.
fn cases(device: &Device) -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    let product = |index: usize, dtype| {
        let (transpose_a, transpose_b) = (index % 4 >= 2, index % 2 == 1);
        let shape =
            ProductShape { transpose_a, transpose_b, ..ProductShape::new(139, 141, 523, dtype) };
        Op::Matmul(Matmul { bias: true, ..Matmul::new(shape) })
    };
    let by_dtype = DType::FLOATS.map(|dtype| device.kernels_of(&product(0, dtype)));
    let by_dtype = by_dtype.into_iter().collect::<Result<Vec<_>>>()?;
    let shaders: BTreeSet<_> = by_dtype.iter().flatten().map(|kernel| &kernel.code).collect();
    for (index, shader) in shaders.into_iter().enumerate() {
        let forms = |dtype: usize| by_dtype[dtype].iter().filter(|kernel| kernel.code == *shader);
        let dtype =
            (index..index + 3).map(|at| at % 3).find(|&dtype| forms(dtype).next().is_some());
        if let Some(dtype) = dtype {
            cases.extend(forms(dtype).map(|kernel| {
                Case::new(product(index, DType::FLOATS[dtype])).with_kernel(&kernel.name)
            }));
        }
    }

    // An optional type has shaders of its own, so each family runs once on each of its instructions.
    for dtype in DType::OPTIONAL {
        let kernels = device.kernels_of(&product(1, dtype))?;
        for (index, kernel) in kernels.iter().unique_by(|own| (own.family, own.mma)).enumerate() {
            cases.push(Case::new(product(index + 1, dtype)).with_kernel(&kernel.name));
        }
    }

    // Only small products have every kernel of the CPU.
    let small =
        Op::Matmul(Matmul::new(ProductShape::new(23, 37, 19, DType::F32).with_batch(vec![5])));
    let special = device.kernels(&small)?.into_iter().filter(|name| name == "small");
    cases.extend(special.map(|name| Case::new(small.clone()).with_kernel(&name)));

    let mut index = 0;
    let one_input = Vec::from_iter(ScanOp::ALL.iter().copied().filter(|&op| op != ScanOp::Linear));
    for (shape, dim) in [([3, 20_483], 1), ([1301, 21], 0)] {
        let scan = |index: usize| {
            let (op, dtype) = (one_input[index % one_input.len()], DType::FLOATS[index % 3]);
            Op::Scan(Scan::new(op, &shape, dim, dtype).with_reverse(index % 2 == 1))
        };
        // The default runs each operator that the named kernels left out.
        let mut names = device.kernels(&scan(0))?;
        names.resize(names.len().max(one_input.len()), KernelChoice::DEFAULT.into());
        for name in names {
            cases.push(Case::new(scan(index)).with_kernel(&name));
            index += 1;
        }
        let linear =
            Scan::new(ScanOp::Linear, &shape, dim, DType::FLOATS[dim]).with_reverse(dim == 0);
        cases.push(Case::new(linear.into()).with_kernel(KernelChoice::DEFAULT));
    }

    // Some kernels exist only for lines of whole vectors.
    let [ragged, whole] = [(ScanOp::Sum, 20_483), (ScanOp::Max, 20_480)]
        .map(|(op, cols)| Op::Scan(Scan::rows(op, 3, cols, DType::F32)));
    let covered = device.kernels(&ragged)?;
    let special = device.kernels(&whole)?.into_iter().filter(|name| !covered.contains(name));
    cases.extend(special.map(|name| Case::new(whole.clone()).with_kernel(&name)));

    for (index, &method) in Method::ALL.iter().enumerate().skip(1) {
        let mut iteration = NewtonSchulz::new(40, 100, DType::FLOATS[index % 3]);
        iteration.options.method = method;
        cases.push(Case::new(Op::NewtonSchulz(iteration)).with_kernel(KernelChoice::DEFAULT));
    }
    cases.extend(DType::FLOATS.map(|dtype| Case::new(Op::Add(Add::new(&[67, 301], 3, dtype)))));
    let layer = Matmul::new(ProductShape::new(67, 69, 33, DType::F16));
    let unfused = Op::Matmul(Matmul { relu: true, unfused: true, ..layer });
    cases.push(Case::new(unfused).with_kernel(KernelChoice::DEFAULT));
    let in_f64 = [
        Scan::rows(ScanOp::Sum, 3, 20_483, DType::F64).into(),
        NewtonSchulz::new(40, 100, DType::F64).into(),
    ];
    cases.extend(in_f64.into_iter().filter(|op| device.require_kernels(op).is_ok()).map(Case::new));
    Ok(cases)
}
