//! What tells the cases of one operation apart.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Quantity, Schedule};
use crate::op::{Method, ScanOp};
use crate::tensor::DType;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

macro_rules! params {
    ($($name:ident: $type:ty),+ $(,)?) => {
        /// A case's sizes and options. Those at their defaults are `None` or `false`, and are not
        /// saved. `docs/results.md` says which operation has which.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default)]
        #[non_exhaustive]
        #[allow(missing_docs)]
        pub struct Params {
            $(#[serde(skip_serializing_if = "is_default")] pub $name: $type,)+
            /// This release does not know these.
            #[serde(flatten)]
            pub other: BTreeMap<String, Value>,
        }
    };
}

// Files hold them in this order.
params! {
    op: Option<ScanOp>,
    m: Option<u64>,
    n: Option<u64>,
    k: Option<u64>,
    batch: Option<u64>,
    shared_b: bool,
    broadcast: Option<String>,
    transpose_a: bool,
    transpose_b: bool,
    alpha: Option<f64>,
    beta: Option<f64>,
    bias: bool,
    relu: bool,
    rows: Option<u64>,
    cols: Option<u64>,
    inner: Option<u64>,
    reverse: bool,
    terms: Option<u64>,
    weights: Vec<f64>,
    unfused: bool,
    steps: Option<u64>,
    method: Option<Method>,
    count: Option<u64>,
    schedule: Option<Schedule>,
    chains: Option<u64>,
    coefficients: Option<String>,
    epsilon: Option<f64>,
    input_dtype: Option<DType>,
    of: Option<Quantity>,
    side: Option<u64>,
    kernel: Option<String>,
}

impl Params {
    pub(crate) fn product([m, n, k]: [u64; 3]) -> Self {
        Self { m: Some(m), n: Some(n), k: Some(k), ..Self::default() }
    }

    /// A product's m, n and k, or the rows and columns of anything else.
    pub(crate) fn sizes(&self) -> Vec<u64> {
        [self.m, self.n, self.k, self.rows, self.cols].into_iter().flatten().collect()
    }

    /// The sizes joined by `x`, and then whatever else is unusual.
    pub(crate) fn short(&self) -> String {
        let (m, n, k, rows, cols, kernel) = Default::default();
        let steps = self.steps.filter(|&steps| steps != 5);
        let method = self.method.filter(|&method| method != Method::Auto);
        let rest = Self { m, n, k, rows, cols, kernel, steps, method, ..self.clone() };
        let mut words = vec![Vec::from_iter(self.sizes().iter().map(u64::to_string)).join("x")];
        words.extend(rest.saved().into_iter().map(|(name, value)| match value {
            Value::String(text) => text,
            Value::Bool(true) => name,
            _ => format!("{name}={value}"),
        }));
        words.join(" ").trim().into()
    }

    /// Reads what [`Display`](fmt::Display) wrote. A word with no `=` belongs to the value before it.
    pub(super) fn from_text(text: &str) -> Result<Self, String> {
        let words: Vec<_> = text.split_whitespace().collect();
        let mut saved = Map::new();
        for pair in words.chunk_by(|_, next| !next.contains('=')).map(|words| words.join(" ")) {
            let (name, value) =
                pair.split_once('=').ok_or_else(|| format!("has '{pair:.40}', not name=value"))?;
            saved.insert(name.into(), serde_json::from_str(value).unwrap_or_else(|_| value.into()));
        }
        serde_json::from_value(saved.into()).map_err(|error| format!("has a wrong value ({error})"))
    }

    fn saved(&self) -> Map<String, Value> {
        let Ok(Value::Object(saved)) = serde_json::to_value(self) else {
            unreachable!("they are a struct")
        };
        saved
    }
}

/// Writes them as in `m=256 n=256 k=256`.
impl fmt::Display for Params {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pair = |(name, value)| format!("{name}={}", plain(&value).unwrap_or_default());
        formatter.write_str(&Vec::from_iter(self.saved().into_iter().map(pair)).join(" "))
    }
}

/// A value without JSON's quotes, unless it is null.
pub(crate) fn plain(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    }
}
