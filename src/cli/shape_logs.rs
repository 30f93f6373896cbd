//! Turns the logs of BLAS libraries that have no header into sheets of shapes.

/// A sheet with these columns is column-major.
const HEADER: &str = "m,n,k,batch_count,a_type,transA,transB,compute_type";
/// The flags of `hipblaslt-bench` and `rocblas-bench` for each of those columns.
const FLAGS: [&[&str]; 7] = [
    &["-m", "--sizem"],
    &["-n", "--sizen"],
    &["-k", "--sizek"],
    &["--batch_count"],
    &["--a_type", "-r", "--precision"],
    &["--transA", "--transposeA"],
    &["--transB", "--transposeB"],
];

/// The sheet, if any line is of such a log. Other lines stay as empty rows, so that an error names the right one.
pub(super) fn as_sheet(text: &str) -> Option<String> {
    let row = |line| command(line).or_else(|| tunable_op(line)).unwrap_or_default();
    let rows = Vec::from_iter(text.lines().map(row));
    rows.iter().any(|row| !row.is_empty()).then(|| format!("{HEADER}\n{}", rows.join("\n")))
}

fn command(line: &str) -> Option<String> {
    let words = Vec::from_iter(line.split([' ', '\t', '=']).filter(|word| !word.is_empty()));
    words.iter().find(|word| {
        ["hipblaslt-bench", "rocblas-bench"].iter().any(|name| word.ends_with(name))
    })?;
    let value = |flags: &[&str]| {
        flags
            .iter()
            .find_map(|flag| words.windows(2).find(|pair| pair[0] == *flag))
            .map(|pair| pair[1])
    };
    // Another function, such as axpy, has no k.
    value(FLAGS[2])?;
    let cell = |(column, flags): (usize, &&[&str])| {
        value(flags).unwrap_or(if column >= 5 { "N" } else { "" })
    };
    Some(Vec::from_iter(FLAGS.iter().enumerate().map(cell)).join(","))
}

/// PyTorch writes lines such as `GemmTunableOp_Half_TN,tn_256_96_128_B_16_ld_128_128_256,…`.
fn tunable_op(line: &str) -> Option<String> {
    let mut cells = line.split([',', ';', '\t']).map(|cell| cell.trim_matches([' ', '"']));
    let (_, types) = cells.next()?.split_once("TunableOp_")?;
    let parts = Vec::from_iter(cells.next()?.split('_'));
    let [transposes, m, n, k, rest @ ..] = &parts[..] else { return None };
    let batch = if let ["B", count, ..] = rest { count } else { "" };
    let (a, b) = transposes.split_at_checked(1)?;
    Some(format!("{m},{n},{k},{batch},{},{a},{b}", types.split('_').next()?))
}
