//! Which shapes are tuned together.

use crate::op::{ScanStep, Step};

/// The name of the class of shapes that are tuned together with `step`'s.
pub(crate) fn class_of(step: &Step) -> Option<String> {
    // The nearest power of `base`, up to `most`; beyond that, more of the same changes nothing.
    let near = |size: usize, base: usize, most: usize| {
        base.pow((size.clamp(1, most) as f64).log(base as f64).round() as u32)
    };
    // Kernels for thin shapes and short rows hold a power of two, so those round up.
    let held = |size: usize, up_to: usize, base, most| {
        if size <= up_to {
            size.max(4).next_power_of_two()
        } else {
            near(size, base, most).max(2 * up_to)
        }
    };
    match step {
        Step::Product(product) => {
            let shape = &product.shape;
            let [a, b] = [shape.transpose_a, shape.transpose_b]
                .map(|transposed| if transposed { 't' } else { 'n' });
            let [m, n] = [shape.m, shape.n].map(|side| held(side, 16, 2, 4096));
            let (batch, k) = (near(shape.count(), 8, 4096), near(shape.k, 4, 65_536));
            Some(format!("matmul {} {a}{b} batch={batch} m={m} n={n} k={k}", shape.dtype))
        }
        Step::Scan(ScanStep { scan, .. }) => {
            let [outer, length, inner] = scan.extents();
            let (outer, length) = (near(outer, 4, 16_384), held(length, 4096, 4, 1 << 24));
            let inner = if scan.dim + 1 < scan.shape.len() {
                format!(" inner={}", near(inner, 4, 1 << 20))
            } else {
                String::new()
            };
            let reverse = if scan.reverse { " reverse" } else { "" };
            Some(format!(
                "scan {} {} rows={outer} length={length}{inner}{reverse}",
                scan.op, scan.dtype
            ))
        }
        _ => None,
    }
}
