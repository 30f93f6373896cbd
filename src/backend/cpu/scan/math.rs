//! Vectorised exp and log, for the ranges that log-sum-exp needs.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, f32x16, i32x8, i32x16};

/// Adding this leaves a small number's nearest integer in the low bits.
const ROUNDER: f32 = 12_582_912.0;

macro_rules! functions {
    ($exp:ident, $log:ident, $floats:ident, $ints:ident) => {
        /// `e^x` for `x ≤ 80`; NaN gives NaN. It stops falling at `e^-60`, which is lost in any sum that
        /// holds a 1, and which keeps products clear of slow subnormals.
        #[inline(always)]
        pub(super) fn $exp<S: Simd>(simd: S, x: $floats<S>) -> $floats<S> {
            let floor = $floats::splat(simd, -60.0);
            let x = x.simd_lt(floor).select(floor, x);
            let shifted = x.mul_add(LOG2_E, ROUNDER);
            let rest = (shifted - ROUNDER).mul_add(-LN_2, x);
            // Taylor's series, on |rest| ≤ ln(2) / 2.
            let mut series = $floats::splat(simd, 1.0 / 720.0);
            for coefficient in [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
                series = series.mul_add(rest, coefficient);
            }
            series * ((shifted.bitcast::<$ints<S>>() + 127) << 23).bitcast::<$floats<S>>()
        }

        /// `ln x` for finite `x ≥ 1`; NaN gives NaN.
        #[inline(always)]
        pub(super) fn $log<S: Simd>(simd: S, x: $floats<S>) -> $floats<S> {
            let bits = x.bitcast::<$ints<S>>();
            let exponent = (bits - FRAC_1_SQRT_2.to_bits() as i32) >> 23;
            let mantissa = (bits - (exponent << 23)).bitcast::<$floats<S>>();
            // ln m = 2·atanh(t), and |t| < 0.172 for m between √½ and √2.
            let t = (mantissa - 1.0) / (mantissa + 1.0);
            let mut series = $floats::splat(simd, 2.0 / 7.0);
            for coefficient in [2.0 / 5.0, 2.0 / 3.0, 2.0] {
                series = series.mul_add(t * t, coefficient);
            }
            let nan_or_zero = x * 0.0;
            exponent.to_float::<$floats<S>>().mul_add(LN_2, series.mul_add(t, nan_or_zero))
        }
    };
}
functions!(exp, log, f32x8, i32x8);
functions!(exp_of_16, log_of_16, f32x16, i32x16);

#[cfg(test)]
mod tests {
    use fearless_simd::{Level, dispatch};

    use super::*;

    #[test]
    fn exp_and_log_are_accurate_and_keep_nan() {
        let exp_of = |x: f32| dispatch!(Level::new(), simd => exp(simd, f32x8::splat(simd, x))[0]);
        let log_of = |x: f32| dispatch!(Level::new(), simd => log(simd, f32x8::splat(simd, x))[0]);
        for step in 0..50_000 {
            let x = step as f32 * 1e-3;
            assert!((f64::from(exp_of(-x)) / f64::from(-x).exp() - 1.0).abs() < 5e-7, "exp {x}");
            let exact = f64::from(x.exp()).ln();
            assert!((f64::from(log_of(x.exp())) - exact).abs() < 2e-7 * exact.max(1.0), "log {x}");
        }
        assert_eq!((exp_of(0.0), log_of(1.0)), (1.0, 0.0));
        assert!(exp_of(f32::NEG_INFINITY) < 1e-25);
        assert!(
            exp_of(f32::NAN).is_nan() && log_of(f32::NAN).is_nan() && log_of(-f32::NAN).is_nan()
        );
    }
}
