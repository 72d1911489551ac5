//! `graph triplets`: the rankings, the graph, and how well its distances answer triplets that it has not seen.

use std::path::PathBuf;

use arrow_array::RecordBatch;
use clap::Args;
use rand::seq::SliceRandom;
use serde::Serialize;

use super::{Common, Desk, Findings};
use crate::crew::Spare;
use crate::error::{Result, refuse};
use crate::event::Node;
use crate::io::{floats, integers, record_batch};
use crate::learn::Moments;
use crate::learn::triplets::{Duel, FAR, Graph, Joining, MOST_NEIGHBOURS, Ranking, Search, in_units, spring_layout};
use crate::plan::within;

/// A target, the item that is closer to it, and the one that is farther.
type Triplet = [Node; 3];

/// A sweep chooses its number of neighbours by one in so many of the triplets that it may learn from.
const VALIDATED: usize = 5;
const MOST_SWEPT: usize = 1000;

/// Build a graph from answers to "which of these two is closer to that?"
#[derive(Args, Serialize)]
#[serde(rename_all = "kebab-case")]
#[command(after_help = "Examples:
  edgetide graph triplets answers.csv --method gap --neighbours 10 --out graph.csv --rankings rankings.csv
  edgetide graph triplets answers.csv --method rank --neighbours 2 --up-to 30 --step 2")]
pub(crate) struct Triplets {
    /// A table of target, closer and farther, in Parquet, CSV, JSON Lines or Arrow, or - for standard input
    #[arg(value_name = "TRIPLETS")]
    pub(super) triplets: PathBuf,
    /// The column of what the two items were compared to, by name or by position from 1 [default: a usual name]
    #[arg(long, value_name = "COLUMN", help_heading = "Input")]
    target: Option<String>,
    /// The column of the item that is closer to it
    #[arg(long, value_name = "COLUMN", help_heading = "Input")]
    closer: Option<String>,
    /// The column of the other item
    #[arg(long, value_name = "COLUMN", help_heading = "Input")]
    farther: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    pub(super) common: Common,
    /// The number of folds, or 0 to build the graph without evaluating
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = within(0..=100usize), help_heading = "Evaluation")]
    pub(super) folds: usize,
    /// Try each number of neighbours from --neighbours to this, and choose one on validation triplets
    #[arg(long, value_name = "M", value_parser = within(1..=MOST_NEIGHBOURS), help_heading = "Evaluation")]
    up_to: Option<usize>,
    /// The distance between those numbers [default: 1]
    #[arg(long, value_name = "N", requires = "up_to", value_parser = within(1..=MOST_NEIGHBOURS), help_heading = "Evaluation")]
    step: Option<usize>,
    /// A table to write of each target's items, with their ranks and strengths
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    pub(super) rankings: Option<PathBuf>,
    /// A table to write of each node's x and y, for drawing the graph
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    pub(super) layout: Option<PathBuf>,
    #[command(flatten)]
    #[serde(flatten)]
    joining: Joining,
}

/// Over the folds' triplets, and the last two over their graphs.
#[derive(Clone, Default)]
struct Marks {
    right: Moments,
    tied: Moments,
    /// Where a path leads to the item.
    distances: [Moments; 2],
    components: Moments,
    degree: Moments,
}

/// One graph's answers.
struct Answers {
    distances: Vec<[u64; 2]>,
    components: usize,
    degree: f64,
}

impl Marks {
    fn add(&mut self, answers: &Answers) {
        for &[closer, farther] in &answers.distances {
            self.right.add(f64::from(closer < farther) + f64::from(closer == farther) / 2.0);
            self.tied.add(f64::from(closer == farther));
            for (moments, length) in self.distances.iter_mut().zip([closer, farther]).filter(|own| own.1 < FAR) {
                moments.add(in_units(length));
            }
        }
        self.components.add(answers.components as f64);
        self.degree.add(answers.degree);
    }

    fn figures(&self) -> [(&'static str, Option<f64>); 6] {
        let Self { right, tied, distances: [closer, farther], components, degree } = self;
        [
            ("accuracy", right),
            ("tied", tied),
            ("closer_distance", closer),
            ("farther_distance", farther),
            ("components", components),
            ("degree", degree),
        ]
        .map(|(name, moments)| (name, (moments.count > 0.0).then_some(moments.mean)))
    }
}

impl Triplets {
    /// Like every list of triplets here, `triplets` is sorted.
    fn rank(&self, triplets: &[Triplet], desk: &Desk) -> Result<Vec<Ranking>> {
        let ranking = |own: &[Triplet]| {
            let duel = |same: &[Triplet]| Duel { winner: same[0][1], loser: same[0][2], weight: same.len() as f64 };
            match self.joining.rank(own[0][0], own.chunk_by(Triplet::eq).map(duel).collect(), desk.crew)? {
                Some(ranking) => Ok(ranking),
                None => refuse!(
                    "under the target {}, some items never lose to the rest, so their strengths have no bound; raise --alpha{}",
                    desk.roster.name(own[0][0]).escape_debug(),
                    if self.folds > 0 { ", or pass --folds 0 if a fold left their losses out" } else { "" }
                ),
            }
        };
        desk.crew.map(triplets.chunk_by(|a, b| a[0] == b[0]), ranking).into_iter().collect()
    }

    fn with(&self, neighbours: usize) -> Joining {
        let mut joining = self.joining.clone();
        joining.neighbours = neighbours;
        joining
    }

    fn answer(&self, rankings: &[Ranking], neighbours: usize, asked: &[Triplet], desk: &Desk) -> Result<Answers> {
        let (edges, nodes) = (self.with(neighbours).edges(rankings), desk.roster.len());
        let (graph, spare) = (&Graph::new(nodes, &edges), Spare::<[Search; 2]>::default());
        let components = graph.components();
        let answers = desk.crew.map(asked.chunk_by(|a, b| a[0] == b[0]), |own| {
            desk.crew.check()?;
            Ok(spare.with(|[search, back]| {
                search.start(graph, own[0][0]);
                let mut distance = |item: Node| match components[item as usize] == components[own[0][0] as usize] {
                    true => search.distance(graph, item, back, 2 * own.len()),
                    false => FAR,
                };
                Vec::from_iter(own.iter().map(|&[_, closer, farther]| [closer, farther].map(&mut distance)))
            }))
        });
        Ok(Answers {
            distances: answers.into_iter().collect::<Result<Vec<_>>>()?.concat(),
            components: components.iter().zip(0..).filter(|&(&lowest, node)| lowest == node).count(),
            degree: 2.0 * edges.len() as f64 / nodes as f64,
        })
    }

    /// The place in `sizes` that does best on some of the triplets, from the others.
    fn choose(&self, triplets: &[Triplet], sizes: &[usize], desk: &Desk) -> Result<usize> {
        if sizes.len() == 1 {
            return Ok(0);
        }
        let [train, validation] = parted(triplets, &dealt(triplets.len(), VALIDATED, desk), 0);
        let (rankings, mut best) = (self.rank(&train, desk)?, (0, f64::MIN));
        for (at, &neighbours) in sizes.iter().enumerate() {
            let mut marks = Marks::default();
            marks.add(&self.answer(&rankings, neighbours, &validation, desk)?);
            best = if marks.right.mean > best.1 + 1e-12 { (at, marks.right.mean) } else { best };
        }
        Ok(best.0)
    }

    /// The marks of each size, and then of the one that each fold chose.
    fn evaluate(&self, all: &[Triplet], sizes: &[usize], desk: &Desk) -> Result<Vec<Marks>> {
        let (folds, mut marks) = (dealt(all.len(), self.folds, desk), vec![Marks::default(); sizes.len() + 1]);
        for fold in 0..self.folds {
            let [train, test] = parted(all, &folds, fold);
            let (chosen, rankings) = (self.choose(&train, sizes, desk)?, self.rank(&train, desk)?);
            for (at, &neighbours) in sizes.iter().enumerate() {
                desk.crew.show("evaluating", fold * sizes.len() + at, self.folds * sizes.len())?;
                let answers = self.answer(&rankings, neighbours, &test, desk)?;
                [at].into_iter().chain((at == chosen).then_some(sizes.len())).for_each(|at| marks[at].add(&answers));
            }
        }
        Ok(marks)
    }

    fn sizes(&self) -> Result<Vec<usize>> {
        let first = self.joining.neighbours;
        let sizes = Vec::from_iter((first..=self.up_to.unwrap_or(first)).step_by(self.step.unwrap_or(1)));
        if sizes.is_empty() || sizes.len() > MOST_SWEPT {
            refuse!("a sweep goes from --neighbours, which is {first}, up to --up-to, in {MOST_SWEPT} steps at most");
        } else if self.folds == 1 {
            refuse!("an evaluation needs --folds 2 or more");
        }
        Ok(sizes)
    }

    pub(super) fn run(&self, mut desk: Desk) -> Result<Findings> {
        let (sizes, table, options) = (self.sizes()?, desk.table("triplets"), self.common.options());
        let columns = [&self.target, &self.closer, &self.farther].map(Option::as_ref);
        let mut all = desk.roster.read_triplets((&self.triplets, table), &options, columns, desk.control)?;
        all.sort_unstable();
        if all.len() < self.folds {
            refuse!("there are {} triplet(s), which is too few for {} folds; pass --folds 0", all.len(), self.folds);
        }
        let mut findings = Findings::new(self, std::mem::take(&mut desk.roster.warnings));
        let (mut marks, ids) = (self.evaluate(&all, &sizes, &desk)?, |nodes| desk.roster.id_column(nodes));
        desk.crew.show("ranking", 0, 0)?;
        let (neighbours, began) = (sizes[self.choose(&all, &sizes, &desk)?], std::time::Instant::now());
        let rankings = self.rank(&all, &desk)?;
        findings.record("ranking_seconds", began.elapsed().as_secs_f64());
        let edges = self.with(neighbours).edges(&rankings);
        findings.show("items", desk.roster.len());
        findings.show("triplets", all.len());
        findings.show("neighbours", neighbours);
        findings.show("edges", edges.len());
        if let Some(own) = marks.pop().filter(|_| self.folds > 0) {
            own.figures().into_iter().for_each(|(name, figure)| findings.show(name, figure));
        }
        if self.up_to.is_some() && self.folds > 0 {
            let row = |(marks, &neighbours): (&Marks, &usize)| {
                let figures = marks.figures().map(|(name, figure)| (name, figure.into()));
                [("neighbours", neighbours.into())].into_iter().chain(figures).collect()
            };
            findings.tabulate("sweep", marks.iter().zip(&sizes).map(row));
        }
        let [src, dst] = [0, 1].map(|end| ids(edges.iter().map(|edge| edge.ends[end]).collect()));
        let lengths = floats(edges.iter().map(|edge| in_units(edge.length)));
        findings.table = Some(record_batch(vec![("src", src), ("dst", dst), ("length", lengths)]));
        findings.others.push(("rankings", ranking_table(&rankings, &desk)));
        if self.layout.is_some() {
            let places = spring_layout(&Graph::new(desk.roster.len(), &edges), desk.seed.named("layout"), desk.crew)?;
            let [x, y] = [0, 1].map(|axis| floats(places.iter().map(|place| place[axis])));
            let nodes = ids((0..places.len() as Node).collect());
            findings.others.push(("layout", record_batch(vec![("node", nodes), ("x", x), ("y", y)])));
        }
        Ok(findings)
    }
}

/// A part for each of so many triplets, at random and as evenly as can be.
fn dealt(count: usize, parts: usize, desk: &Desk) -> Vec<usize> {
    let mut dealt = Vec::from_iter((0..parts).cycle().take(count));
    dealt.shuffle(&mut desk.seed.named("folds").rng());
    dealt
}

/// Those outside a part, and those in it.
fn parted(triplets: &[Triplet], parts: &[usize], part: usize) -> [Vec<Triplet>; 2] {
    [false, true]
        .map(|is_in| triplets.iter().zip(parts).filter(|own| (*own.1 == part) == is_in).map(|own| *own.0).collect())
}

fn ranking_table(rankings: &[Ranking], desk: &Desk) -> RecordBatch {
    let rows = || rankings.iter().flat_map(|own| (1..).zip(&own.items).map(|(rank, item)| (own.target, rank, *item)));
    record_batch(vec![
        ("target", desk.roster.id_column(rows().map(|row| row.0).collect())),
        ("item", desk.roster.id_column(rows().map(|row| row.2.0).collect())),
        ("rank", integers(rows().map(|row| row.1))),
        ("strength", floats(rows().map(|row| row.2.1))),
    ])
}
