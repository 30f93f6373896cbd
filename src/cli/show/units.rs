//! Numbers with units, to three significant figures.

pub(in crate::cli) fn figure(value: f64) -> String {
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 6.0) as usize;
    format!("{value:.decimals$}")
}

pub(in crate::cli) fn time(seconds: f64) -> String {
    match seconds {
        ..1e-3 => format!("{} µs", figure(seconds * 1e6)),
        ..1.0 => format!("{} ms", figure(seconds * 1e3)),
        _ => format!("{} s", figure(seconds)),
    }
}

pub(super) fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

#[cfg(test)]
mod tests {
    #[test]
    fn times_keep_three_figures() {
        assert_eq!(
            [2.5e-6, 0.01234, 0.5, 1234.0].map(super::time),
            ["2.50 µs", "12.3 ms", "500 ms", "1234 s"]
        );
    }
}
