//! `graph trust`: the embedding, and a logistic link predictor on it that is judged fold by fold.

use arrow_array::RecordBatch;
use clap::{Args, ValueEnum};
use hashbrown::HashSet;
use rand::RngExt;
use rand::seq::SliceRandom;
use serde::Serialize;

use super::{Common, Desk, EdgeFile, Findings};
use crate::error::{Result, refuse};
use crate::event::{Node, Pair};
use crate::io::graph::EdgeValues;
use crate::io::{integers, record_batch, vector_column};
use crate::learn::lanes::{add_scaled, floats};
use crate::learn::trust2vec::{MOST_CATEGORIES, Trust as Embedding, Trust2Vec, Variant};
use crate::learn::{Adjacency, Grid, Linear, Start};
use crate::metrics::judge;
use crate::plan::within;
use crate::seed::Seed;

/// A head is fitted on up to this many edges, and as many non-edges.
const MOST_EXAMPLES: usize = 200_000;

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Head {
    /// Both ends' four vectors, and the products of the source's and the destination's latent ones
    Product,
    /// Without the products, so that every source ranks the destinations alike
    Original,
}

/// Embed a directed graph whose edges have contexts by CS-Trust2Vec, and predict its links
#[derive(Args, Serialize)]
#[serde(rename_all = "kebab-case")]
#[command(after_help = "Examples:
  edgetide graph trust edges.parquet --ablations
  edgetide graph trust edges.csv --context books,films,games --folds 0 --out vectors.parquet")]
pub(crate) struct Trust {
    #[command(flatten)]
    #[serde(flatten)]
    pub(super) file: EdgeFile,
    #[command(flatten)]
    #[serde(flatten)]
    pub(super) common: Common,
    /// The columns of each edge's context: numbers from 0, or a list of them [default: context]
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', help_heading = "Input")]
    context: Vec<String>,
    /// The number of folds, or 0 to embed without evaluating
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = within(0..=100usize), help_heading = "Evaluation")]
    pub(super) folds: usize,
    /// The link predictor's features
    #[arg(long, value_enum, default_value_t = Head::Product, help_heading = "Evaluation")]
    head: Head,
    /// Also evaluate every variant with either head
    #[arg(long, help_heading = "Evaluation")]
    ablations: bool,
    /// Write each fold's embedding, with a column fold, instead of one from all the edges
    #[arg(long, help_heading = "Evaluation")]
    by_fold: bool,
    #[command(flatten)]
    #[serde(flatten)]
    walk: Trust2Vec,
}

/// Means over the folds, and counts summed over them.
#[derive(Clone, Serialize)]
struct Score {
    variant: Variant,
    head: Head,
    auc: f64,
    macro_f1: f64,
    micro_f1: f64,
    confusion: Confusion,
}

#[derive(Clone, Default, Serialize)]
struct Confusion {
    true_positives: u64,
    false_negatives: u64,
    false_positives: u64,
    true_negatives: u64,
}

impl Score {
    fn add(&mut self, [positives, negatives]: [Vec<f32>; 2], folds: f64) {
        let [hits, alarms] =
            [&positives, &negatives].map(|scores| scores.iter().filter(|&&score| score > 0.0).count() as u64);
        let (misses, rejections) = (positives.len() as u64 - hits, negatives.len() as u64 - alarms);
        let f1 = |right: u64| 2.0 * right as f64 / (2 * right + misses + alarms) as f64;
        self.auc += judge(positives, negatives).auc.unwrap_or(f64::NAN) / folds;
        self.macro_f1 += (f1(hits) + f1(rejections)) / 2.0 / folds;
        self.micro_f1 += (hits + rejections) as f64 / (hits + rejections + misses + alarms) as f64 / folds;
        self.confusion.true_positives += hits;
        self.confusion.false_negatives += misses;
        self.confusion.false_positives += alarms;
        self.confusion.true_negatives += rejections;
    }
}

/// As many distinct ordered pairs as there are edges, none of them an edge or a loop.
fn non_edges(graph: &Adjacency, seed: Seed) -> Result<Vec<Pair>> {
    let (nodes, wanted, rng) = (graph.nodes() as Node, graph.targets.len(), &mut seed.rng());
    if (nodes as usize) * (nodes as usize - 1) < 2 * wanted {
        refuse!("over half of all pairs are edges, so there are too few others to evaluate with; pass --folds 0");
    }
    let (mut taken, drawn) = (HashSet::new(), std::iter::repeat_with(|| [(); 2].map(|()| rng.random_range(0..nodes))));
    let pairs = drawn.map(|[src, dst]| Pair { src, dst });
    Ok(pairs
        .filter(|&pair| pair.src != pair.dst && graph.find(pair).is_none() && taken.insert(pair))
        .take(wanted)
        .collect())
}

fn features(embedding: &Embedding, head: Head, pairs: &[Pair]) -> Grid {
    let products = if head == Head::Product { embedding.latent } else { 0 };
    Grid::from_fn(pairs.len(), 4 * embedding.width() + products, |at| {
        let (src, dst) = (pairs[at].src as usize, pairs[at].dst as usize);
        let own =
            [(0, src), (1, src), (0, dst), (1, dst)].into_iter().flat_map(|(side, node)| embedding.vector(side, node));
        own.chain(floats(embedding.parts(0, src).0).zip(floats(embedding.parts(1, dst).0)).map(|(a, b)| a * b))
    })
}

/// A graph with a context for each edge.
struct Labelled {
    graph: Adjacency,
    contexts: Grid,
}

impl Labelled {
    fn only(&self, pairs: &[Pair]) -> Self {
        let graph = Adjacency::directed(self.graph.nodes(), pairs.iter().copied());
        let edges: Vec<_> = graph.pairs().filter_map(|pair| self.graph.find(pair)).collect();
        Self {
            contexts: Grid::from_fn(edges.len(), self.contexts.width(), |at| self.contexts.values(edges[at])),
            graph,
        }
    }
}

impl Trust {
    /// A pair's context is the sum over its rows.
    fn read(&self, desk: &mut Desk) -> Result<Labelled> {
        let edges = desk.edges(&self.file, EdgeValues::Contexts(&self.context))?;
        let graph =
            Adjacency::directed(desk.roster.len(), edges.pairs.iter().copied().filter(|pair| pair.src != pair.dst));
        let width = edges.values.len() / edges.pairs.len();
        if width > MOST_CATEGORIES {
            refuse!("a context has {width} values, and may have {MOST_CATEGORIES}; merge some categories");
        } else if width == 0 && self.walk.variant == Variant::Context {
            refuse!("--variant context needs the edges' contexts; name their column with --context");
        } else if graph.targets.len() < self.folds.max(1) {
            refuse!(
                "there are {} edge(s) between two nodes, which is too few for {} fold(s)",
                graph.targets.len(),
                self.folds
            );
        }
        desk.roster
            .warnings
            .extend((width == 0).then(|| "the edges have no column context, so this is plain Trust2Vec".into()));
        let (mut contexts, mut one) = (Grid::zeros(graph.targets.len(), width), Grid::zeros(1, width));
        for (row, edge) in edges.pairs.iter().enumerate().filter_map(|(row, &pair)| Some((row, graph.find(pair)?))) {
            one.set(0, edges.values[row * width..][..width].iter().copied());
            add_scaled(contexts.row_mut(edge), 1.0, one.row(0));
        }
        Ok(Labelled { graph, contexts })
    }

    /// The first score is that of the flags' own variant and head. `keep` is given each fold's embedding of that variant.
    fn evaluate(&self, all: &Labelled, desk: &Desk, mut keep: impl FnMut(Embedding, usize)) -> Result<Vec<Score>> {
        let mut sides = [all.graph.pairs().collect(), non_edges(&all.graph, desk.seed.named("non-edges"))?];
        sides[0].shuffle(&mut desk.seed.named("folds").rng());
        let every = Variant::value_variants()
            .iter()
            .flat_map(|&variant| [Head::Product, Head::Original].map(|head| (variant, head)));
        let is_other = |&(variant, head): &(Variant, Head)| {
            (variant, head) != (self.walk.variant, self.head)
                && (variant != Variant::Context || head == Head::Original && all.contexts.width() > 0)
        };
        let score = |(variant, head)| Score {
            variant,
            head,
            auc: 0.0,
            macro_f1: 0.0,
            micro_f1: 0.0,
            confusion: Confusion::default(),
        };
        let mut scores: Vec<_> = [(self.walk.variant, self.head)]
            .into_iter()
            .chain(every.filter(|own| self.ablations && is_other(own)))
            .map(score)
            .collect();
        // Those that share an embedding are next to each other.
        scores.sort_by_key(|score| score.variant != self.walk.variant);
        for fold in 0..self.folds {
            let test = sides[0].len() * fold / self.folds..sides[0].len() * (fold + 1) / self.folds;
            let train = sides.each_ref().map(|pairs| [&pairs[..test.start], &pairs[test.end..]].concat());
            let (seen, count) = (all.only(&train[0]), train[0].len().min(MOST_EXAMPLES));
            let examples = [&train[0][..count], &train[1][..count]].concat();
            for same in scores.chunk_by_mut(|a, b| a.variant == b.variant) {
                let (mut settings, seed) = (self.walk.clone(), desk.seed.with(fold as u64));
                settings.variant = same[0].variant;
                let (embedding, pairs) = settings.train(&seen.graph, &seen.contexts, Start::Cold, seed, desk.crew)?;
                for score in same.iter_mut() {
                    desk.crew.show("fitting", fold, self.folds)?;
                    let model = Linear::separate(features(&embedding, score.head, &examples), count, desk.crew)?;
                    let of = |pairs: &[Pair]| {
                        let rows = features(&embedding, score.head, pairs);
                        (0..rows.len()).map(|row| model.score(rows.row(row))).collect::<Vec<_>>()
                    };
                    let scores =
                        sides.each_ref().map(|pairs| desk.crew.map(pairs[test.clone()].chunks(1024), of).concat());
                    score.add(scores, self.folds as f64);
                }
                if (same[0].variant, same[0].head) == (self.walk.variant, self.head) {
                    keep(embedding, pairs);
                }
            }
        }
        Ok(scores)
    }

    fn table(&self, embeddings: &[Embedding], desk: &Desk) -> RecordBatch {
        let nodes = desk.roster.len();
        let rows = || embeddings.iter().flat_map(|own| (0..nodes).map(move |node| (own, node)));
        let vectors = |side| {
            vector_column(rows().flat_map(|(own, node)| own.vector(side, node)).collect(), embeddings[0].width())
        };
        let mut columns = vec![
            ("node", desk.roster.id_column(rows().map(|(_, node)| node as Node).collect())),
            ("src_vector", vectors(0)),
            ("dst_vector", vectors(1)),
        ];
        columns.extend(
            self.by_fold.then(|| ("fold", integers((0..embeddings.len() * nodes).map(|row| (row / nodes) as u64)))),
        );
        record_batch(columns)
    }

    pub(super) fn run(&self, mut desk: Desk, wants_table: bool) -> Result<Findings> {
        if self.folds == 1 || self.folds == 0 && (self.ablations || self.by_fold) {
            refuse!("an evaluation needs --folds 2 or more");
        }
        let all = self.read(&mut desk)?;
        let mut findings = Findings::new(self, std::mem::take(&mut desk.roster.warnings));
        let (mut embeddings, mut pairs) = (Vec::new(), 0);
        let keep = |embedding, own| {
            embeddings.extend((self.by_fold && wants_table).then_some(embedding));
            pairs += own;
        };
        let scores = if self.folds > 0 { self.evaluate(&all, &desk, keep)? } else { Vec::new() };
        if !self.by_fold && (wants_table || scores.is_empty()) {
            let (embedding, own) = self.walk.train(&all.graph, &all.contexts, Start::Cold, desk.seed, desk.crew)?;
            (embeddings, pairs) = (vec![embedding], pairs + own);
        }
        findings.table = (!embeddings.is_empty()).then(|| self.table(&embeddings, &desk));
        findings.show("nodes", all.graph.nodes());
        findings.show("edges", all.graph.targets.len());
        findings.show("categories", all.contexts.width());
        findings.show("pairs", pairs);
        if let Some(own) = scores.first() {
            findings.show("auc", own.auc);
            findings.show("macro_f1", own.macro_f1);
            findings.show("micro_f1", own.micro_f1);
            findings.show("confusion", &own.confusion);
        }
        if self.ablations {
            findings.show("ablations", scores);
            findings.columns = vec!["variant", "head", "auc", "macro_f1", "micro_f1"];
        }
        Ok(findings)
    }
}
