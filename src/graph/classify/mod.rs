//! `graph classify`: runs of a graph attention network, and what they found.

mod runs;
mod scale;
mod split;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow_array::{RecordBatch, StringArray, UInt32Array};
use clap::Args;
use serde::Serialize;

use self::runs::Run;
use self::scale::Scale;
use self::split::{Labels, PARTS, Parts, Split};
use super::{Common, Desk, EdgeFile, Findings};
use crate::crew::Crew;
use crate::error::{InFile, Result, refuse};
use crate::event::{Node, Pair};
use crate::io::graph::{EdgeValues, NodeColumns, NodeTable};
use crate::io::{floats, record_batch, vector_column};
use crate::learn::gat::{Block, Classification, Gat, MOST_HEADS, Network, Scene, Sparse, likeliest};
use crate::learn::{Adjacency, Grid};
use crate::plan::within;
use crate::report::grouped;

/// Runs that each keep fewer floats than this go side by side. Larger ones take turns, each on every core.
const SMALL_RUN: usize = 1 << 24;

/// Predict each node's label by graph attention, GAT or GATv2
#[derive(Args, Serialize)]
#[serde(rename_all = "kebab-case")]
#[command(after_help = "Examples:
  edgetide graph classify edges.csv --nodes nodes.csv --out labels.csv
  edgetide graph classify edges.csv --nodes nodes.csv --v2 --compare --runs 20")]
pub(crate) struct Classify {
    #[command(flatten)]
    #[serde(flatten)]
    pub(super) file: EdgeFile,
    /// A table of node, its features, its label if that is known, and perhaps its split
    #[arg(long, value_name = "FILE", help_heading = "Input")]
    pub(super) nodes: PathBuf,
    /// Its columns of features [default: features, or indices and values, or else all but the label, split and index]
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', help_heading = "Input")]
    features: Vec<String>,
    /// Its column of classes
    #[arg(long, value_name = "COLUMN", default_value = "label", help_heading = "Input")]
    label: String,
    /// How the features are scaled
    #[arg(long, value_enum, default_value_t = Scale::Auto, help_heading = "Input")]
    scale: Scale,
    /// The edges' columns of numbers, or of lists of them, that attention takes into account
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', help_heading = "Input")]
    edge_features: Vec<String>,
    /// Let a destination attend to its source, but not the source to it
    #[arg(long, help_heading = "Input")]
    directed: bool,
    #[command(flatten)]
    #[serde(flatten)]
    pub(super) common: Common,
    #[command(flatten)]
    #[serde(flatten)]
    split: Split,
    /// Train this many times, and give the mean and the deviation [default: 1, or 10 under --compare]
    #[arg(long, value_name = "N", value_parser = within(1..=1000usize), help_heading = "Evaluation")]
    runs: Option<usize>,
    /// Train with interactive and with non-interactive attention, and test the differences
    #[arg(long, help_heading = "Evaluation")]
    compare: bool,
    /// A table to write of each edge's attention in each layer
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    pub(super) attention: Option<PathBuf>,
    /// The last layer's heads, which are averaged
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = within(1..=MOST_HEADS), help_heading = "Network")]
    output_heads: usize,
    /// After half the epochs, stop once the validation loss is above its mean over this many; 0 never stops early
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = within(0..=10_000usize), help_heading = "Network")]
    patience: usize,
    #[command(flatten)]
    network: Gat,
}

impl Classify {
    fn features(&self, table: NodeTable, nodes: usize, findings: &mut Findings) -> Sparse {
        let size @ [_, width] = [table.nodes.len(), table.width];
        let (mut features, scale) = match &table.listed {
            Some(listed) => self.scale.apply(size, |row| listed.row(row).iter().copied()),
            None => self.scale.apply(size, |row| (0..).zip(table.cells[row * width..][..width].iter().copied())),
        };
        (table.nodes.len()..nodes).for_each(|_| features.cells.push([]));
        let missing = table.cells.iter().filter(|cell| cell.is_nan()).count() as u64;
        let note =
            || format!("{} missing cell(s) count as 0 once scaled; graph impute can fill them", grouped(missing));
        findings.warnings.extend((missing > 0).then(note));
        findings.show("features", width);
        findings.show("scale", scale);
        features
    }

    /// A pair that is given several times is one edge, with the means of its standardised features.
    fn block(&self, table: &NodeTable, desk: &mut Desk) -> Result<(Block, usize)> {
        let given = desk.edges(&self.file, EdgeValues::Features(&self.edge_features))?;
        let ways = |pair: Pair| {
            let both = [pair, Pair { src: pair.dst, dst: pair.src }];
            both.into_iter().take(2 - usize::from(self.directed)).filter(|pair| pair.src != pair.dst)
        };
        let (nodes, width) = (desk.roster.len(), given.values.len() / given.pairs.len());
        let graph = Adjacency::directed(nodes, given.pairs.iter().copied().flat_map(ways));
        desk.check_joined(&self.file, &graph, Some(table))?;
        let cells = |row: usize| (0..).zip(given.values[row * width..][..width].iter().map(|&value| f64::from(value)));
        let scale = if self.scale == Scale::None { Scale::None } else { Scale::Columns };
        let (scaled, _) = scale.apply([given.pairs.len(), width], cells);
        let (mut sums, mut counts) = (vec![0.0; graph.targets.len() * width], vec![0.0; graph.targets.len()]);
        for (row, &pair) in given.pairs.iter().enumerate().take_while(|_| width > 0) {
            for edge in ways(pair).filter_map(|pair| graph.find(pair)) {
                scaled.cells.row(row).iter().for_each(|&(column, value)| sums[edge * width + column as usize] += value);
                counts[edge] += 1.0;
            }
        }
        let means = |edge: usize| sums[edge * width..][..width].iter().zip([counts[edge]].into_iter().cycle());
        let features = Grid::from_fn(counts.len(), width, |edge| means(edge).map(|(sum, count)| sum / count));
        let block = Block::new([nodes; 2], &Vec::from_iter(graph.pairs()), &features, self.network.attention.loops())?;
        Ok((block, graph.targets.len() / (2 - usize::from(self.directed))))
    }

    /// For the flags' own attention and under `--compare` for the other, each run; and the first one's network.
    fn train(
        &self,
        problem: &Classification,
        parts: impl Fn(usize) -> Result<Parts> + Sync,
        desk: &Desk,
    ) -> Result<([Vec<Run>; 2], Network)> {
        let (count, kinds) = (self.runs.unwrap_or(if self.compare { 10 } else { 1 }), 1 + usize::from(self.compare));
        let kept =
            self.network.check_size(problem.block, problem.features.width, [self.output_heads, problem.classes])?;
        let (epochs, all_epochs) = (AtomicUsize::new(0), count * kinds * self.network.epochs);
        // Both kinds of one run take turns on a thread, so that their times can be compared.
        let run = |number: usize, crew: &Crew| -> Result<Vec<(Run, Option<Network>)>> {
            let (parts, seed) = (parts(number)?, desk.seed.with(number as u64));
            let one = |kind: usize| {
                let mut settings = self.network.clone();
                settings.attention.non_interactive ^= kind > 0;
                let tick = || desk.crew.show("training", epochs.fetch_add(1, Relaxed), all_epochs);
                let trained = problem.train(&settings, [&parts[0], &parts[1]], seed, crew, tick)?;
                epochs.fetch_add(settings.epochs - trained.epochs, Relaxed);
                Ok((Run::new(&trained, problem, &parts, crew), (number + kind == 0).then_some(trained.network)))
            };
            (0..kinds).map(one).collect()
        };
        let all: Result<Vec<_>> = match count > 1 && kept + problem.features.cells.items.len() < SMALL_RUN {
            true => desk.crew.map(0..count, |number| run(number, &desk.crew.alone())).into_iter().collect(),
            false => desk.crew.within(|| (0..count).map(|number| run(number, desk.crew)).collect()),
        };
        let (mut runs, mut first) = (<[Vec<Run>; 2]>::default(), None);
        for (kind, (run, network)) in all?.into_iter().flat_map(|own| own.into_iter().enumerate()) {
            runs[kind].push(run);
            first = first.or(network);
        }
        Ok((runs, first.expect("there is a run")))
    }

    pub(super) fn run(&self, mut desk: Desk) -> Result<Findings> {
        if self.compare && self.runs == Some(1) {
            refuse!("--compare tests the differences between runs, so it needs --runs 2 or more");
        }
        let columns = NodeColumns { features: &self.features, label: Some(&self.label) };
        let table = desk.nodes("nodes", &self.nodes, columns)?;
        let labels = Labels::read(&table, &self.label, &mut desk.roster.warnings)?;
        let given = self.split.given(&table, &labels, &mut desk.roster)?;
        let seed = desk.seed;
        let parts = |run: usize| given.clone().map_or_else(|| self.split.drawn(&labels, seed.with(run as u64)), Ok);
        let (first_parts, (block, edges)) = (parts(0)?, self.block(&table, &mut desk)?);
        let mut findings = Findings::new(self, std::mem::take(&mut desk.roster.warnings));
        findings.show("nodes", block.targets());
        findings.show("edges", edges);
        let features = &self.features(table, block.targets(), &mut findings);
        findings.show("classes", labels.names.len());
        findings.show("labels", &labels.names);
        findings.warnings.extend(labels.untaught(&first_parts[0]));
        findings.show("split", first_parts.each_ref().map(Vec::len));
        let problem = Classification {
            block: &block,
            features,
            labels: &labels.classes,
            classes: labels.examples.len(),
            output_heads: self.output_heads,
            patience: self.patience,
        };
        let (mut runs, network) = self.train(&problem, parts, &desk)?;
        runs::summarise(&runs[0], &mut findings);
        if self.compare {
            findings.record("compared_runs", &runs[1]);
            runs.rotate_left(usize::from(self.network.attention.non_interactive));
            runs::compare(&runs, &mut findings);
        }
        let scene = Scene::whole(&block, features);
        let trace = network.forward(&scene, None, desk.crew);
        findings.table = Some(predictions(trace.output(), &labels, &first_parts, &desk).in_file(&self.nodes)?);
        if self.attention.is_some() {
            let [src, dst] = [0, 1].map(|end| block.pairs().map(|pair| [pair.src, pair.dst][end]).collect());
            let mut columns = vec![("src", desk.roster.id_column(src)), ("dst", desk.roster.id_column(dst))];
            for ((name, passed), layer) in ["first", "last"].into_iter().zip(&trace.passes).zip(&network.layers) {
                let heads = layer.dimensions.heads;
                columns.push((name, vector_column(passed.shares(&block, heads), heads)));
            }
            findings.others.push(("attention", record_batch(columns)));
        }
        Ok(findings)
    }
}

fn predictions(
    scores: &Grid,
    labels: &Labels,
    parts: &Parts,
    desk: &Desk,
) -> Result<RecordBatch, arrow_schema::ArrowError> {
    let (best, mut splits) =
        (Vec::from_iter((0..scores.len()).map(|row| likeliest(scores, row))), vec![None; scores.len()]);
    parts.iter().zip(PARTS).for_each(|(nodes, name)| nodes.iter().for_each(|&node| splits[node as usize] = Some(name)));
    let rows = UInt32Array::from_iter_values(best.iter().map(|own| labels.examples[own.0 as usize]));
    Ok(record_batch(vec![
        ("node", desk.roster.id_column((0..scores.len() as Node).collect())),
        ("label", arrow_select::take::take(&labels.column, &rows, None)?),
        ("probability", floats(best.iter().map(|own| own.1.into()))),
        ("split", Arc::new(StringArray::from(splits))),
    ]))
}
