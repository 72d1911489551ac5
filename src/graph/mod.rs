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

mod classify;
mod embed;
mod findings;
mod impute;
mod triplets;
mod trust;

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use arrow_array::RecordBatchReader;
use clap::{Args, Subcommand};
use serde::Serialize;

pub use self::findings::Findings;
use crate::control::{Control, lock};
use crate::crew::Crew;
use crate::engine::on_threads;
use crate::error::{Result, choices, refuse};
use crate::event::Node;
use crate::io::graph::{EdgeValues, Edges, NodeColumns, NodeTable, Roster};
use crate::io::{Batches, Output, TableWriter, folder_of, refuse_overwrite};
use crate::learn::Adjacency;
use crate::plan::{MOST_WORKERS, Options, cores, parse, within};
use crate::report::grouped;
use crate::seed::Seed;

#[derive(Args, Serialize)]
#[command(about = None, long_about = None)]
struct EdgeFile {
    /// A table of edges, in Parquet, CSV, JSON Lines or Arrow, or - for standard input
    #[arg(value_name = "EDGES")]
    edges: PathBuf,
    /// The sources' column, by name or by position from 1 [default: a usual name, or the first of two]
    #[arg(long, value_name = "COLUMN", help_heading = "Input")]
    src: Option<String>,
    /// The destinations' column
    #[arg(long, value_name = "COLUMN", help_heading = "Input")]
    dst: Option<String>,
}

/// The flags that every job has.
#[derive(Args, Serialize)]
#[command(about = None, long_about = None)]
struct Common {
    /// The first table's separator: one character, tab or space [default: detected]
    #[arg(long, value_name = "CHAR", help_heading = "Input")]
    delimiter: Option<String>,
    /// Whether its first row names the columns [default: detected]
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

impl Common {
    fn options(&self) -> Options {
        let Self { header, comments, quotes, .. } = *self;
        Options { delimiter: self.delimiter.clone(), header, comments, quotes, ..Options::default() }
    }
}

#[derive(Subcommand)]
pub(crate) enum Task {
    Embed(embed::Embed),
    Impute(impute::Impute),
    Trust(trust::Trust),
    Classify(classify::Classify),
    Triplets(triplets::Triplets),
}

/// One job of `edgetide graph`, with its flags.
pub struct Job {
    task: Task,
    tables: Vec<(String, Batches)>,
    /// Whether anyone will look at a table that the figures do not need.
    pub(crate) wants_table: bool,
    /// The files to write, by their flags.
    pub(crate) outputs: Vec<(&'static str, PathBuf)>,
}

/// What a job works with.
struct Desk<'a> {
    common: &'a Common,
    /// The lock lets threads share the rest.
    tables: Mutex<Vec<(String, Batches)>>,
    roster: Roster,
    seed: Seed,
    crew: &'a Crew,
    control: &'a Control,
}

impl Desk<'_> {
    fn table(&self, flag: &str) -> Option<Batches> {
        lock(&self.tables).extract_if(.., |table| table.0 == flag).next().map(|table| table.1)
    }

    fn edges(&mut self, file: &EdgeFile, values: EdgeValues) -> Result<Edges> {
        let options = Options { src: file.src.clone(), dst: file.dst.clone(), ..self.common.options() };
        let table = self.table("edges");
        self.roster.read_edges((&file.edges, table), &options, values, self.control)
    }

    fn nodes(&mut self, flag: &str, path: &Path, columns: NodeColumns) -> Result<NodeTable> {
        let table = self.table(flag);
        self.roster.read_nodes((path, table), columns, self.common.comments, self.control)
    }

    /// Reads the edges after the table of nodes, if there is one.
    fn undirected(&mut self, file: &EdgeFile, listed: Option<&NodeTable>) -> Result<Adjacency> {
        let pairs = self.edges(file, EdgeValues::Features(&[]))?.pairs;
        let graph = Adjacency::undirected(self.roster.len(), pairs);
        self.check_joined(file, &graph, listed).map(|()| graph)
    }

    /// Refuses a graph without an edge, or whose edges miss the table of nodes, and warns where some do.
    fn check_joined(&mut self, file: &EdgeFile, graph: &Adjacency, listed: Option<&NodeTable>) -> Result<()> {
        if graph.targets.is_empty() {
            refuse!("every edge of {} is a loop, so there is nothing to learn from", file.edges.display());
        }
        let mut is_alone = Vec::from_iter((0..graph.nodes() as Node).map(|node| graph.edges(node).is_empty()));
        graph.targets.iter().for_each(|&node| is_alone[node as usize] = false);
        if let Some(table) = listed.filter(|table| table.nodes.iter().all(|&node| is_alone[node as usize])) {
            refuse!("no node of {} has an edge; check that both files spell the ids alike", table.path);
        }
        let (isolated, unlisted) =
            (is_alone.iter().filter(|&&is| is).count(), listed.map_or(0, |table| graph.nodes() - table.nodes.len()));
        for (count, what) in [(isolated, "have no edge to another"), (unlisted, "have edges but no row of features")] {
            self.roster.warnings.extend((count > 0).then(|| format!("{} node(s) {what}", grouped(count as u64))));
        }
        Ok(())
    }
}

impl Task {
    fn common(&self) -> &Common {
        match self {
            Self::Embed(job) => &job.common,
            Self::Impute(job) => &job.common,
            Self::Trust(job) => &job.common,
            Self::Classify(job) => &job.common,
            Self::Triplets(job) => &job.common,
        }
    }

    /// Whether it has figures of its quality to show, or a table of its own to write.
    pub(crate) fn is_evaluated(&self) -> bool {
        match self {
            Self::Embed(_) => false,
            Self::Impute(job) => job.mask.is_some() || job.reference.is_some(),
            Self::Trust(job) => job.folds > 0,
            Self::Classify(_) => true,
            Self::Triplets(job) => job.folds > 0 || self.outputs().next().is_some(),
        }
    }

    fn inputs(&self) -> impl Iterator<Item = &PathBuf> {
        let (first, more) = match self {
            Self::Embed(job) => (&job.file.edges, [job.nodes.as_ref(), None]),
            Self::Impute(job) => (&job.file.edges, [Some(&job.nodes), job.reference.as_ref()]),
            Self::Trust(job) => (&job.file.edges, [None; 2]),
            Self::Classify(job) => (&job.file.edges, [Some(&job.nodes), None]),
            Self::Triplets(job) => (&job.triplets, [None; 2]),
        };
        [first].into_iter().chain(more.into_iter().flatten())
    }

    fn outputs(&self) -> impl Iterator<Item = (&'static str, PathBuf)> {
        let all = match self {
            Self::Classify(job) => vec![("attention", &job.attention)],
            Self::Triplets(job) => vec![("rankings", &job.rankings), ("layout", &job.layout)],
            _ => Vec::new(),
        };
        all.into_iter().filter_map(|(flag, path)| Some((flag, path.clone()?)))
    }
}

impl Job {
    pub(crate) fn new(task: Task) -> Self {
        let outputs = task.outputs().collect();
        Self { task, tables: Vec::new(), wants_table: true, outputs }
    }

    /// `name` is that of a subcommand. Settings go by their flags' names, and the first table's path by `edges` or `triplets`.
    pub fn from_settings(
        name: &str,
        settings: impl IntoIterator<Item = (impl AsRef<str>, impl IntoIterator<Item: AsRef<str>>)>,
    ) -> Result<Self> {
        Ok(Self::new(match name {
            "embed" => Task::Embed(parse(settings)?),
            "impute" => Task::Impute(parse(settings)?),
            "trust" => Task::Trust(parse(settings)?),
            "classify" => Task::Classify(parse(settings)?),
            "triplets" => Task::Triplets(parse(settings)?),
            _ => refuse!(
                "there is no job {name}; {}",
                choices(name, &["embed", "impute", "trust", "classify", "triplets"])
            ),
        }))
    }

    /// Reads `edges`, `triplets`, `nodes` or `reference` from Arrow batches. The setting of that name then only names them in messages.
    pub fn table(mut self, setting: &str, batches: impl RecordBatchReader + Send + 'static) -> Self {
        self.tables.push((setting.to_owned(), Box::new(batches)));
        self
    }

    /// Reads the graph, does the job, and writes the tables that its flags name.
    pub fn run(self, control: &Control) -> Result<Findings> {
        let Self { task, tables, wants_table, outputs } = self;
        let (mut writers, mut places) = (Vec::new(), Vec::new());
        for (flag, path) in &outputs {
            refuse_overwrite(task.inputs(), path)?;
            writers.push((flag, TableWriter::create(path)?));
            let place = (folder_of(path).canonicalize().ok(), path.file_name());
            if places.contains(&place) {
                refuse!("two tables would be written to {}; give each its own name", path.display());
            }
            places.push(place);
        }
        let (common, workers) = (task.common(), task.common().workers.unwrap_or_else(cores));
        let crew = &Crew::new(workers, control.clone());
        let desk =
            Desk { common, tables: tables.into(), roster: Roster::new(), seed: Seed(common.seed), crew, control };
        let findings = on_threads(workers, || match &task {
            Task::Embed(job) => job.run(desk),
            Task::Impute(job) => job.run(desk),
            Task::Trust(job) => job.run(desk, wants_table),
            Task::Classify(job) => job.run(desk),
            Task::Triplets(job) => job.run(desk),
        })?;
        let table = |flag: &str| findings.other_table(flag).or(findings.table()).cloned();
        let written: Result<Vec<_>> = writers.into_iter().map(|(flag, writer)| writer.write_all(table(flag))).collect();
        written?.into_iter().try_for_each(Output::commit).map(|()| findings)
    }
}
