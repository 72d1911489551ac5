//! `graph embed`.

use std::path::PathBuf;

use clap::Args;
use serde::Serialize;

use super::{Common, Desk, EdgeFile, Findings};
use crate::error::{Result, refuse};
use crate::event::Node;
use crate::io::graph::{NodeColumns, NodeTable};
use crate::io::{record_batch, vector_column};
use crate::learn::deepwalk::{Attributed, DeepWalk};
use crate::learn::{Grid, Start};

/// Give each node a vector, by Attributed DeepWalk
#[derive(Args, Serialize)]
#[command(after_help = "Examples:
  edgetide graph embed edges.csv --out vectors.parquet
  edgetide graph embed edges.csv --nodes features.csv --likeness jaccard --q 0.5 --out vectors.csv")]
pub(crate) struct Embed {
    #[command(flatten)]
    #[serde(flatten)]
    pub(super) file: EdgeFile,
    #[command(flatten)]
    #[serde(flatten)]
    pub(super) common: Common,
    /// A table of node and its features, of which some may be missing
    #[arg(long, value_name = "FILE", help_heading = "Input")]
    pub(super) nodes: Option<PathBuf>,
    /// Its columns of features [default: features, or else all but label, split and index]
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', requires = "nodes", help_heading = "Input")]
    features: Vec<String>,
    #[command(flatten)]
    #[serde(flatten)]
    walk: DeepWalk,
}

impl NodeTable {
    /// What to count each column from. It is 0 unless the values share their first digits, which would use up a float's seven.
    pub(super) fn origins(&self) -> Vec<f64> {
        let mut ranges = vec![[f64::NAN; 2]; self.width];
        for cells in self.cells.chunks(self.width) {
            ranges.iter_mut().zip(cells).for_each(|(range, &cell)| *range = [range[0].min(cell), range[1].max(cell)]);
        }
        ranges
            .into_iter()
            .map(|[low, high]| if low.abs() > 256.0 * (high - low).max(1.0) { low } else { 0.0 })
            .collect()
    }

    /// A row for each of a graph's nodes, all missing for one that the table lacks.
    pub(super) fn grid(&self, nodes: usize, origins: &[f64]) -> Grid {
        let mut grid = Grid::from_fn(nodes, self.width, |_| std::iter::repeat(f32::NAN));
        for (&node, cells) in
            self.nodes.iter().zip(self.cells.chunks(self.width)).filter(|(node, _)| (**node as usize) < nodes)
        {
            grid.set(node as usize, cells.iter().zip(origins).map(|(cell, origin)| (cell - origin) as f32));
        }
        grid
    }
}

impl Embed {
    pub(super) fn run(&self, mut desk: Desk) -> Result<Findings> {
        if self.nodes.is_none() && self.walk.needs_features() {
            refuse!("--feature-start and --feature-penalty need --nodes");
        }
        let listed = self
            .nodes
            .as_ref()
            .map(|path| desk.nodes("nodes", path, NodeColumns::dense(&self.features)))
            .transpose()?;
        let graph = &desk.undirected(&self.file, listed.as_ref())?;
        let features = listed.map(|table| table.grid(graph.nodes(), &table.origins()));
        let given = Attributed { graph, features: features.as_ref(), strengths: None };
        let (tables, pairs) = self.walk.train(&given, Start::Cold, desk.seed, desk.crew)?;
        // A node without a walk would otherwise keep its random start.
        let vector = |node: usize| {
            tables.0[0].values(node).map(move |value| if graph.edges(node as Node).is_empty() { 0.0 } else { value })
        };
        let vectors = vector_column((0..graph.nodes()).flat_map(vector).collect(), self.walk.dimensions);
        let table = record_batch(vec![
            ("node", desk.roster.id_column((0..graph.nodes() as Node).collect())),
            ("vector", vectors),
        ]);
        let mut findings = Findings::new(self, desk.roster.warnings);
        findings.show("nodes", graph.nodes());
        findings.show("edges", graph.targets.len() / 2);
        findings.show("pairs", pairs);
        findings.table = Some(table);
        Ok(findings)
    }
}
