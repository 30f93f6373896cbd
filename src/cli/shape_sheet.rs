//! The sheet of products that `--shapes` names, as its author's tool means it.

use std::path::Path;

use super::{options, print, shape_logs};
use crate::error::{Error, Result};
use crate::record::{Columns, Line, MOST_SETTINGS_MIB, Numbers, Sheet, SheetShape, read_text};
use crate::tensor::{DType, MAX_DIMENSION};

const SIZES: [&str; 3] = ["m", "n", "k"];
const USED: [&str; 9] = ["m", "n", "k", "batch", "dtype", "atype", "btype", "transa", "transb"];
/// Only a BLAS library's log has these, and its matrices are column-major.
const OF_BLAS: [&str; 6] =
    ["atype", "computetype", "groupedgemm", "lda", "rocblasgflops", "hipblasltgflops"];

pub(super) struct ShapeList {
    pub shapes: Vec<SheetShape>,
    /// Whether it is a library's log, whose type cannot be taken for f32.
    pub is_log: bool,
}

pub(super) fn read(path: &Path) -> Result<ShapeList> {
    let text = read_text(path, MOST_SETTINGS_MIB)?;
    let log = shape_logs::as_sheet(&text);
    parse(log.as_ref().unwrap_or(&text), log.is_some()).map_err(|cause| Error::file(path, cause))
}

fn alias(header: &str) -> Option<&'static str> {
    // hipBLASLt numbers its first column, as in `[0]:transA`.
    Some(match header.trim_start_matches(|letter: char| letter.is_ascii_digit()) {
        "batchsize" | "batchcount" | "batches" | "bs" => "batch",
        "precision" | "datatype" | "inputtype" | "indtype" => "dtype",
        "transa" | "transposea" | "atranspose" | "atrans" | "at" => "transa",
        "transb" | "transposeb" | "btranspose" | "btrans" | "bt" => "transb",
        _ => return None,
    })
}

fn parse(text: &str, is_converted: bool) -> Result<ShapeList, String> {
    let columns = Columns {
        numbers: Numbers::Whole,
        alias,
        first_line: if is_converted { 0 } else { 1 },
        ..Columns::new(&SIZES, &["m", "n", "k", "batch"])
    };
    let sheet = Sheet::find(text, &columns)?.ok_or(
        "has no row that names the columns m, n and k; add one, and save the sheet as CSV",
    )?;
    let has = |wanted: &str| sheet.columns().any(|(name, _)| name == wanted);
    if let Some(twice) =
        USED.iter().find(|&&used| sheet.columns().filter(|own| own.0 == used).count() > 1)
    {
        return Err(format!("has two columns for {twice}; remove one"));
    }
    // CUTLASS's profiler gives each operand as a type and a layout. Elsewhere a lone B is the batch.
    let has_operands =
        sheet.lines().any(|line| line.text("a").is_some_and(|own| own.contains(':')));
    let batch = if has("batch") || has("a") { "batch" } else { "b" };
    let is_log = OF_BLAS.into_iter().any(has) && has("transa") && has("transb");

    // A row with no size is a heading or a remark.
    let sized = sheet.lines().filter(|line| SIZES.iter().any(|name| line.text(name).is_some()));
    let shapes = sized.filter(|line| !line.is_total()).map(|line| {
        let shape = row(&line, batch)?;
        if has_operands {
            with_operands(&line, shape)
        } else {
            Ok(if is_log { transposed(shape) } else { shape })
        }
    });
    let shapes = shapes.collect::<Result<Vec<_>, String>>()?;
    if shapes.is_empty() {
        return Err("has no shape under its header; add a row for each".into());
    }
    if is_log {
        print::note(
            "the list is a BLAS library's, which is column-major, so m and n change places, and so do the transposes",
        );
    }
    let is_used = |name: &str| {
        USED.contains(&name) || name == batch || has_operands && ["a", "b", "c"].contains(&name)
    };
    let unused = Vec::from_iter(
        sheet.columns().filter(|own| !own.1.is_empty() && !is_used(own.0)).map(|own| own.1),
    );
    if !unused.is_empty() && !is_converted {
        print::note(format!("these columns are not used: {:.300}", unused.join(", ")));
    }
    Ok(ShapeList { shapes, is_log })
}

fn row(line: &Line, batch: &str) -> Result<SheetShape, String> {
    let size = |name: &str| match line.count(name)? {
        Some(size) if !(1..=MAX_DIMENSION as u64).contains(&size) => {
            let cell = line.text(name).unwrap_or_default();
            let cure = format!("use a whole number from 1 to {MAX_DIMENSION}");
            Err(line.fault(format!("{name} is {cell:.40}; {cure}")))
        }
        size => Ok(size.map(|size| size as usize)),
    };
    let flag = |name: &str| match line.text(name).map(str::to_lowercase).as_deref() {
        None => Ok(None),
        Some("t" | "c" | "1" | "true" | "yes") => Ok(Some(true)),
        Some("n" | "0" | "false" | "no") => Ok(Some(false)),
        Some(other) => Err(line.fault(format!("a transpose is '{other:.20}'; use T or N"))),
    };
    let [m, n, k] = SIZES.map(|name| line.required(name, size(name)?));
    let dtype = one_dtype(line, ["dtype", "atype", "btype"].map(|name| line.text(name)))?;
    Ok(SheetShape {
        sizes: [m?, n?, k?],
        batch: size(batch)?,
        dtype,
        transpose_a: flag("transa")?,
        transpose_b: flag("transb")?,
    })
}

/// The type that some cells agree on, in any library's spelling.
fn one_dtype<const N: usize>(
    line: &Line,
    cells: [Option<&str>; N],
) -> Result<Option<DType>, String> {
    let parse = |cell: &str| {
        let name = cell.to_lowercase();
        let name = match name.trim_end_matches("_r").trim_end_matches("_fnuz") {
            "h" => "f16",
            "s" => "f32",
            "d" => "f64",
            "s8" => "int8",
            "float8" | "fe4m3" => "fp8",
            other => other,
        };
        options::dtype(name).map_err(|cause| line.fault(format!("'{cell:.20}' is an {cause}")))
    };
    let named = cells.into_iter().flatten().map(parse).collect::<Result<Vec<_>, _>>()?;
    match crate::lists::distinct(named)[..] {
        [first, second, ..] => {
            Err(line
                .fault(format!("it multiplies {first} by {second}; give both operands one type")))
        }
        ref only => Ok(only.first().copied()),
    }
}

/// A column-major product is the row-major one of its transposes, in the other order.
fn transposed(shape: SheetShape) -> SheetShape {
    let [m, n, k] = shape.sizes;
    SheetShape {
        sizes: [n, m, k],
        transpose_a: shape.transpose_b,
        transpose_b: shape.transpose_a,
        ..shape
    }
}

fn with_operands(line: &Line, shape: SheetShape) -> Result<SheetShape, String> {
    let [a, b, c] = ["a", "b", "c"].map(|name| line.text(name)?.split_once(':'));
    let is_by_columns = |(_, layout): (&str, &str)| layout.to_lowercase().starts_with(['c', 'n']);
    let is_swapped = c.is_some_and(is_by_columns);
    let [transpose_a, transpose_b] = [a, b].map(|own| Some(is_by_columns(own?) != is_swapped));
    let dtype = one_dtype(line, [a, b].map(|own| Some(own?.0)))?;
    let shape = SheetShape { dtype, transpose_a, transpose_b, ..shape };
    Ok(if is_swapped { transposed(shape) } else { shape })
}
