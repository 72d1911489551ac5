//! Exact, exhaustive evaluation of link predictors on streams of edge events.
//!
//! Describe a run with [`Options`], validate it into a [`Plan`], and run an [`Evaluation`] to get
//! a [`Report`]. To evaluate a predictor of your own, implement [`models::Model`].
//!
//! ```
//! use edgetide::{Evaluation, Options, Plan};
//!
//! let options = Options {
//!     events: Some("datasets/sample.parquet".into()),
//!     model: vec!["recency".into()],
//!     ..Options::default()
//! };
//! let report = Evaluation::new(Plan::new(options)?).run()?;
//! println!("{report}");
//! assert!(report.results[0].summary.metrics.all.auc > Some(0.5));
//! # Ok::<(), edgetide::Error>(())
//! ```

#![deny(missing_docs, unsafe_code)]

mod bag;
mod candidates;
#[doc(hidden)]
pub mod cli;
mod clock;
mod comparison;
mod control;
mod crew;
mod engine;
mod error;
mod event;
pub mod graph;
mod history;
mod ids;
mod io;
mod learn;
mod lists;
mod matrix;
mod metrics;
pub mod models;
mod needs;
mod plan;
#[cfg(feature = "python")]
mod python;
mod ratio;
pub mod report;
mod seed;
mod small_file;
mod statistics;

pub use comparison::Comparison;
pub use control::{Control, Progress};
pub use engine::{Candidates, Evaluation, Predict, Profiling, Scoring, Streamed, Written};
pub use error::{Error, Result};
pub use plan::{
    Filter, Format, OnBadRecord, Options, Period, Plan, Positives, Scope, Secret, SelfPairs, Setting, StreamOptions,
};
pub use report::{Detail, LiveResult, Profile, Report};
