//! Learning from a graph without times: the jobs of `edgetide graph`.
//!
//! ```
//! use edgetide::graph::Job;
//!
//! let settings = [("edges", ["datasets/sample.parquet"]), ("dimensions", ["16"]), ("length", ["5"])];
//! let findings = Job::from_settings("embed", settings)?.run(&edgetide::Control::default())?;
//! assert_eq!(findings.table().map(|table| table.num_rows()), Some(1000));
//! # Ok::<(), edgetide::Error>(())
//! ```

mod embed;
mod findings;
mod impute;
mod trust;

use std::path::{Path, PathBuf};

use arrow_array::RecordBatchReader;
use clap::{Args, Subcommand};
use serde::Serialize;

pub use self::findings::Findings;
use crate::control::Control;
use crate::crew::Crew;
use crate::engine::on_threads;
use crate::error::{Result, choices, refuse};
use crate::io::Batches;
use crate::io::graph::{Edges, NodeTable, Roster};
use crate::plan::{MOST_WORKERS, Options, cores, parse, within};
use crate::seed::Seed;

/// The flags that every job has.
#[derive(Args, Serialize)]
#[command(about = None, long_about = None)]
struct Common {
    /// A table of edges, in Parquet, CSV, JSON Lines or Arrow, or - for standard input
    #[arg(value_name = "EDGES")]
    edges: PathBuf,
    /// The sources' column, by name or by position from 1 [default: a usual name, or the first of two]
    #[arg(long, value_name = "COLUMN", help_heading = "Input")]
    src: Option<String>,
    /// The destinations' column
    #[arg(long, value_name = "COLUMN", help_heading = "Input")]
    dst: Option<String>,
    /// The edges' separator: one character, tab or space [default: detected]
    #[arg(long, value_name = "CHAR", help_heading = "Input")]
    delimiter: Option<String>,
    /// Whether the edges' first row names the columns [default: detected]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", help_heading = "Input")]
    header: Option<bool>,
    /// Whether a row that starts with # or % is a comment [default: detected]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", help_heading = "Input")]
    comments: Option<bool>,
    /// Whether double quotes enclose values [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", help_heading = "Input")]
    quotes: Option<bool>,
    /// The seed of every random choice
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = "Run")]
    seed: u64,
    /// The number of threads; it never changes the result [default: every core]
    #[arg(long, short, value_name = "N", value_parser = within(1..=MOST_WORKERS), help_heading = "Run")]
    #[serde(skip)]
    workers: Option<usize>,
}

#[derive(Subcommand)]
pub(crate) enum Task {
    Embed(embed::Embed),
    Impute(impute::Impute),
    Trust(trust::Trust),
}

/// One job of `edgetide graph`, with its flags.
pub struct Job {
    task: Task,
    tables: Vec<(String, Batches)>,
    /// Whether anyone will look at a table that the figures do not need.
    pub(crate) wants_table: bool,
}

/// What a job works with.
struct Desk<'a> {
    common: &'a Common,
    tables: Vec<(String, Batches)>,
    roster: Roster,
    seed: Seed,
    crew: &'a Crew,
    control: &'a Control,
}

impl Desk<'_> {
    fn table(&mut self, flag: &str) -> Option<Batches> {
        Some(self.tables.remove(self.tables.iter().position(|table| table.0 == flag)?).1)
    }

    fn edges(&mut self, context: Option<&[String]>) -> Result<Edges> {
        let Common { edges, src, dst, delimiter, header, comments, quotes, .. } = self.common;
        let (src, dst, delimiter) = (src.clone(), dst.clone(), delimiter.clone());
        let options = Options {
            src,
            dst,
            delimiter,
            header: *header,
            comments: *comments,
            quotes: *quotes,
            ..Options::default()
        };
        let table = self.table("edges");
        self.roster.read_edges((edges, table), &options, context, self.control)
    }

    fn nodes(&mut self, flag: &str, path: &Path, features: &[String]) -> Result<NodeTable> {
        let table = self.table(flag);
        self.roster.read_nodes((path, table), features, self.common.comments, self.control)
    }
}

impl Task {
    fn common(&self) -> &Common {
        match self {
            Self::Embed(job) => &job.common,
            Self::Impute(job) => &job.common,
            Self::Trust(job) => &job.common,
        }
    }

    /// Whether it has figures of its quality to show.
    pub(crate) fn is_evaluated(&self) -> bool {
        match self {
            Self::Embed(_) => false,
            Self::Impute(job) => job.mask.is_some() || job.reference.is_some(),
            Self::Trust(job) => job.folds > 0,
        }
    }

    /// The files that it reads.
    pub(crate) fn inputs(&self) -> impl Iterator<Item = &PathBuf> {
        let more = match self {
            Self::Embed(job) => [job.nodes.as_ref(), None],
            Self::Impute(job) => [Some(&job.nodes), job.reference.as_ref()],
            Self::Trust(_) => [None; 2],
        };
        [&self.common().edges].into_iter().chain(more.into_iter().flatten())
    }
}

impl Job {
    pub(crate) fn new(task: Task) -> Self {
        Self { task, tables: Vec::new(), wants_table: true }
    }

    /// `name` is `embed`, `impute` or `trust`. Settings go by their flags' names, and the edges' path by `edges`.
    pub fn from_settings(
        name: &str,
        settings: impl IntoIterator<Item = (impl AsRef<str>, impl IntoIterator<Item: AsRef<str>>)>,
    ) -> Result<Self> {
        Ok(Self::new(match name {
            "embed" => Task::Embed(parse(settings)?),
            "impute" => Task::Impute(parse(settings)?),
            "trust" => Task::Trust(parse(settings)?),
            _ => refuse!("there is no job {name}; {}", choices(name, &["embed", "impute", "trust"])),
        }))
    }

    /// Reads `edges`, `nodes` or `reference` from Arrow batches. The setting of that name then only names them in messages.
    pub fn table(mut self, setting: &str, batches: impl RecordBatchReader + Send + 'static) -> Self {
        self.tables.push((setting.to_owned(), Box::new(batches)));
        self
    }

    /// Reads the graph and does the job.
    pub fn run(self, control: &Control) -> Result<Findings> {
        let Self { task, tables, wants_table } = self;
        let (common, workers) = (task.common(), task.common().workers.unwrap_or_else(cores));
        let crew = &Crew::new(workers, control.clone());
        let desk = Desk { common, tables, roster: Roster::new(), seed: Seed(common.seed), crew, control };
        on_threads(workers, || match &task {
            Task::Embed(job) => job.run(desk),
            Task::Impute(job) => job.run(desk),
            Task::Trust(job) => job.run(desk, wants_table),
        })
    }
}
