//! Robust statistics: timing noise has a long tail, which would drag a mean.

/// The middle value. There must be at least one.
pub(super) fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0
}

/// The median absolute deviation, scaled to match a normal's standard deviation, over the median.
pub(super) fn spread(values: &[f64]) -> f64 {
    let middle = median(values);
    1.4826 * median(&values.iter().map(|value| (value - middle).abs()).collect::<Vec<_>>()) / middle
}

/// The standard error of the median, relative to it.
pub(super) fn uncertainty(values: &[f64]) -> f64 {
    1.2533 * spread(values) / (values.len() as f64).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outlier_moves_neither_the_median_nor_the_spread() {
        assert_eq!((median(&[3.0, 1.0, 2.0]), median(&[4.0, 1.0, 2.0, 3.0])), (2.0, 2.5));
        assert_eq!(spread(&[9.0, 10.0, 10.0, 11.0, 12.0]), spread(&[9.0, 10.0, 10.0, 11.0, 900.0]));
        assert!((spread(&[9.0, 10.0, 11.0]) - 0.14826).abs() < 1e-9);
    }
}
