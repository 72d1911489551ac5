//! `graph impute`.

use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int64Array, RecordBatch, UInt32Array};
use clap::{Args, ValueEnum};
use rand::seq::index::sample;
use serde::Serialize;

use super::{Common, Desk, EdgeFile, Findings};
use crate::error::{Error, InFile, Result, refuse};
use crate::event::Node;
use crate::io::graph::{Content, NodeColumns, NodeTable, Roster};
use crate::io::{list_column, record_batch};
use crate::learn::deepwalk::{Attributed, DeepWalk};
use crate::learn::impute::{Among, Evidence, Imputer, Kind, Method, Metric, Trial};
use crate::learn::{Grid, Moments, Start};
use crate::plan::within;
use crate::seed::Seed;

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Unit {
    Rows,
    Cells,
}

/// Fill in nodes' missing features from similar nodes, by Attributed DeepWalk
#[derive(Args, Serialize)]
#[serde(rename_all = "kebab-case")]
#[command(after_help = "Without a flag under Imputer, it is chosen on cells that are held out for the purpose.

Examples:
  edgetide graph impute edges.csv --nodes features.csv --out filled.csv
  edgetide graph impute edges.parquet --nodes nodes.parquet --mask 0.5")]
pub(crate) struct Impute {
    #[command(flatten)]
    #[serde(flatten)]
    pub(super) file: EdgeFile,
    #[command(flatten)]
    #[serde(flatten)]
    pub(super) common: Common,
    /// A table of node and its features. An empty cell, null, NaN, NA or # is missing
    #[arg(long, value_name = "FILE", help_heading = "Input")]
    pub(super) nodes: PathBuf,
    /// Its columns of features [default: features, or else all but label, split and index]
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', help_heading = "Input")]
    features: Vec<String>,
    /// What the features are
    #[arg(long = "type", value_name = "TYPE", value_enum, default_value_t = Kind::Float, help_heading = "Input")]
    #[serde(rename = "type")]
    kind: Kind,
    /// Hide this share of the known rows or cells, and report the errors on them
    #[arg(long, value_name = "SHARE", value_parser = within(0.0..=1.0), conflicts_with = "reference", help_heading = "Evaluation")]
    pub(super) mask: Option<f64>,
    /// What --mask hides
    #[arg(long, value_enum, default_value_t = Unit::Rows, requires = "mask", help_heading = "Evaluation")]
    mask_by: Unit,
    /// A table like --nodes with the true values; report the errors on the missing cells that it has
    #[arg(long, value_name = "FILE", help_heading = "Evaluation")]
    pub(super) reference: Option<PathBuf>,
    /// How to estimate a cell [default: donors, if another of these flags is given]
    #[arg(long, value_enum, help_heading = "Imputer")]
    method: Option<Method>,
    /// The number of most similar nodes [default: 10]
    #[arg(long, value_name = "K", value_parser = within(1..=10_000usize), help_heading = "Imputer")]
    donors: Option<usize>,
    /// How similar two vectors are [default: cosine]
    #[arg(long, value_enum, help_heading = "Imputer")]
    metric: Option<Metric>,
    /// Weigh each donor by its similarity
    #[arg(long, help_heading = "Imputer")]
    weighted: bool,
    /// Then mix each estimate with those of some other nodes, by their similarity
    #[arg(long, value_name = "AMONG", value_enum, help_heading = "Imputer")]
    smooth: Option<Among>,
    /// The share of its own value that a cell keeps in a round [default: 0.5]
    #[arg(long, value_name = "SHARE", value_parser = within(0.0..=1.0), requires = "smooth", help_heading = "Imputer")]
    smooth_keep: Option<f64>,
    /// The most rounds [default: 10]
    #[arg(long, value_name = "N", value_parser = within(1..=1000usize), requires = "smooth", help_heading = "Imputer")]
    smooth_rounds: Option<usize>,
    /// Smooth the known cells too, which changes them
    #[arg(long, requires = "smooth", help_heading = "Imputer")]
    smooth_observed: bool,
    /// The share of an estimate that is Feature Propagation's [default: 0]
    #[arg(long, value_name = "SHARE", value_parser = within(0.0..=1.0), help_heading = "Imputer")]
    propagated: Option<f64>,
    /// The share of an estimate's distance from its column's mean that is kept [default: 1]
    #[arg(long, value_name = "SHARE", value_parser = within(0.0..=1.0), help_heading = "Imputer")]
    trust: Option<f64>,
    #[command(flatten)]
    #[serde(flatten)]
    walk: DeepWalk,
}

/// How far some estimates are from the truth.
struct Errors {
    /// By column.
    truths: Vec<Moments>,
    squares: f64,
    sizes: f64,
    largest: f64,
    matches: f64,
}

impl Errors {
    /// Over the cells that `given` lacks and `truth` has.
    fn of(given: &Grid, truth: &Grid, estimate: impl Fn(usize, usize) -> f32) -> Self {
        let mut all = Self {
            truths: vec![Moments::default(); given.width()],
            squares: 0.0,
            sizes: 0.0,
            largest: 0.0,
            matches: 0.0,
        };
        for row in 0..given.len() {
            let cells = given.values(row).zip(truth.values(row)).enumerate();
            for (column, (_, truth)) in cells.filter(|(_, (given, truth))| given.is_nan() && !truth.is_nan()) {
                let size = (f64::from(estimate(row, column)) - f64::from(truth)).abs();
                all.truths[column].add(truth.into());
                (all.squares, all.sizes, all.largest) =
                    (all.squares + size * size, all.sizes + size, all.largest.max(size));
                all.matches += f64::from(size <= 1e-4);
            }
        }
        all
    }

    fn count(&self) -> f64 {
        self.truths.iter().map(|column| column.count).sum()
    }

    fn rmse(&self) -> f64 {
        (self.squares / self.count()).sqrt()
    }
}

impl Impute {
    /// The one that the flags name, if they name any.
    fn imputer(&self) -> Option<Imputer> {
        let (usual, named) = (
            Imputer::default(),
            [self.method.is_some(), self.donors.is_some(), self.metric.is_some(), self.smooth.is_some()],
        );
        (named.contains(&true) || self.weighted || self.propagated.or(self.trust).is_some()).then(|| Imputer {
            method: self.method.unwrap_or(usual.method),
            donors: self.donors.unwrap_or(usual.donors),
            metric: self.metric.unwrap_or(usual.metric),
            weighted: self.weighted,
            smooth: self.smooth,
            smooth_keep: self.smooth_keep.map_or(usual.smooth_keep, |share| share as f32),
            smooth_rounds: self.smooth_rounds.unwrap_or(usual.smooth_rounds),
            smooth_observed: self.smooth_observed,
            propagated: self.propagated.map_or(usual.propagated, |share| share as f32),
            trust: self.trust.map_or(usual.trust, |share| share as f32),
        })
    }

    fn check_kind(&self, table: &NodeTable, roster: &Roster) -> Result<()> {
        let is_odd = |cell: &f64| {
            !cell.is_nan() && (cell.fract() != 0.0 || self.kind == Kind::Bool && !(0.0..=1.0).contains(cell))
        };
        let Some(at) = table.cells.iter().position(is_odd).filter(|_| self.kind != Kind::Float) else { return Ok(()) };
        let node = roster.name(table.nodes[at / table.width]);
        Err(Error::file(
            &table.path,
            format!("the node {node} has the value {}, which is not of this --type", table.cells[at]),
        ))
    }

    fn hide(&self, table: &mut NodeTable, share: f64, seed: Seed) -> Result<()> {
        let unit = if self.mask_by == Unit::Rows { table.width } else { 1 };
        let is_known = |cells: &[f64]| cells.iter().any(|cell| !cell.is_nan());
        let known = table.cells.chunks(unit).filter(|cells| is_known(cells)).count();
        let (count, mut is_hidden) = ((share * known as f64).round() as usize, vec![false; known]);
        if count == 0 || count == known {
            refuse!("--mask {share} hides {count} of {known}; give a share that hides some and keeps some");
        }
        sample(&mut seed.rng(), known, count).into_iter().for_each(|at| is_hidden[at] = true);
        let units = table.cells.chunks_mut(unit).filter(|cells| is_known(cells));
        units.zip(is_hidden).filter(|(_, is_hidden)| *is_hidden).for_each(|(cells, _)| cells.fill(f64::NAN));
        Ok(())
    }

    /// The table as it was given, with a row more for each node that it lacked.
    fn completed(&self, table: &NodeTable, (filled, origins): (&Grid, &[f64]), roster: &Roster) -> Result<RecordBatch> {
        // The table was read first, so a node's number is its row.
        let given =
            |node: usize, column: usize| table.cells.get(node * table.width + column).filter(|cell| !cell.is_nan());
        let cell = |node: usize, column: usize| match given(node, column) {
            Some(&cell) if !self.smooth_observed => cell,
            _ => origins[column] + f64::from(filled.get(node, column)),
        };
        let rows: UInt32Array =
            (0..filled.len()).map(|node| (node < table.nodes.len()).then_some(node as u32)).collect();
        let (mut columns, mut first) = (vec![("node", roster.id_column((0..filled.len() as Node).collect()))], 0);
        for (name, content) in &table.columns {
            let column = match *content {
                Content::Other(ref values) => arrow_select::take::take(values, &rows, None).in_file(&table.path)?,
                Content::Cells(width, is_list) => {
                    first += width;
                    let cells =
                        (0..filled.len()).flat_map(|node| (first - width..first).map(move |column| cell(node, column)));
                    let values: ArrayRef = match self.kind {
                        Kind::Float => Arc::new(Float64Array::from_iter_values(cells)),
                        Kind::Int | Kind::Bool => Arc::new(Int64Array::from_iter_values(cells.map(|cell| cell as i64))),
                    };
                    if is_list { list_column(values, width) } else { values }
                }
            };
            columns.push((name, column));
        }
        Ok(record_batch(columns))
    }

    pub(super) fn run(&self, mut desk: Desk) -> Result<Findings> {
        let mut table = desk.nodes("nodes", &self.nodes, NodeColumns::dense(&self.features))?;
        self.check_kind(&table, &desk.roster)?;
        let graph = &desk.undirected(&self.file, Some(&table))?;
        let mut truth = self.mask.map(|_| table.clone());
        if let Some(path) = &self.reference {
            let reference = desk.nodes("reference", path, NodeColumns::dense(&self.features))?;
            let names = |table: &NodeTable| table.feature_columns().map(str::to_lowercase).collect::<Vec<_>>();
            if (reference.width, names(&reference)) != (table.width, names(&table)) {
                return Err(Error::file(
                    reference.path,
                    format!("it must have the features of {}, in their order", table.path),
                ));
            }
            truth = Some(reference);
        }
        self.mask.iter().try_for_each(|&share| self.hide(&mut table, share, desk.seed.named("mask")))?;
        let origins = &table.origins();
        let truth = truth.map(|table| table.grid(graph.nodes(), origins));
        let (cells, named) = (&table.grid(graph.nodes(), origins), self.imputer());
        let counts = cells.column_moments().into_iter().map(|column| column.count as usize);
        let (known, empty) = (counts.clone().sum::<usize>(), counts.filter(|&count| count == 0).count());
        let missing = cells.len() * cells.width() - known;
        // The cells of the trial stay out of the embedding too, or they would flatter it.
        let trial = (named.is_none() && missing > 0).then(|| Trial::new(cells, desk.seed.named("trial")));
        let embedding = if trial.is_some() || named.is_some_and(|imputer| imputer.needs_embedding()) {
            let given = Attributed {
                graph,
                features: Some(trial.as_ref().map_or(cells, |trial| &trial.cells)),
                strengths: None,
            };
            std::mem::take(&mut self.walk.train(&given, Start::Cold, desk.seed, desk.crew)?.0.0[0])
        } else {
            Grid::default()
        };
        let evidence = Evidence { graph, cells, embedding: &embedding, kind: self.kind, crew: desk.crew };
        let plain = |method| Imputer { method, ..Imputer::default() };
        let imputer = named.or(trial.map(|trial| trial.choose(evidence)).transpose()?).unwrap_or(plain(Method::Means));
        let filled = imputer.impute(evidence)?;

        desk.roster
            .warnings
            .extend((empty > 0).then(|| format!("{empty} feature(s) have no known cell, and are filled with 0")));
        let mut findings = Findings::new(self, std::mem::take(&mut desk.roster.warnings));
        findings.show("nodes", graph.nodes());
        findings.show("edges", graph.targets.len() / 2);
        findings.show("features", cells.width());
        findings.show("columns", Vec::from_iter(table.feature_columns()));
        findings.show("filled", missing);
        findings.show("imputer", imputer);
        if let Some(truth) = &truth {
            let (own, means) = (Errors::of(cells, truth, |row, column| filled.get(row, column)), evidence.means());
            let (count, propagated) = (own.count(), plain(Method::Propagation).impute(evidence)?);
            findings.show("judged", count as u64);
            findings.show("rmse", own.rmse());
            findings.show("baseline_rmse", Errors::of(cells, truth, |_, column| self.kind.round(means[column])).rmse());
            findings
                .show("propagation_rmse", Errors::of(cells, truth, |row, column| propagated.get(row, column)).rmse());
            findings.show("mean_error", own.sizes / count);
            findings.show("largest_error", (count > 0.0).then_some(own.largest));
            findings.show("r2", 1.0 - own.squares / own.truths.iter().map(|column| column.squares).sum::<f64>());
            findings.show("match_rate", own.matches / count);
            findings.record("match_rate_of_all_cells", (own.matches + known as f64) / (count + known as f64));
        }
        drop(truth);
        findings.table = Some(self.completed(&table, (&filled, origins), &desk.roster)?);
        Ok(findings)
    }
}
