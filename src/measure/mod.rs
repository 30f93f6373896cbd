//! Benchmarks: cases, sampling, ceilings, tuning and suites. `docs/method.md` gives the reasons.

mod bench;
mod case;
mod ceilings;
mod race;
mod sampling;
mod statistics;
pub mod suites;
mod tune;

pub use bench::{Bench, Event, Settings};
pub use case::Case;
pub use race::{Effort, Outcome, Trial};
pub use tune::{Tuned, tune};
