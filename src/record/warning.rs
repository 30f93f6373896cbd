//! Reasons to distrust a row that is ok.

use serde::{Deserialize, Serialize};

/// One such reason.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Warning {
    /// Such as `drift`. `docs/method.md` lists them.
    pub kind: String,
    /// What was seen, and the cure.
    pub text: String,
}

impl Warning {
    pub(crate) fn new(kind: &str, text: impl Into<String>) -> Self {
        Self { kind: kind.into(), text: text.into() }
    }
}
