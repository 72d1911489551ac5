//! Attributed DeepWalk: skip-gram over walks whose edges weigh features and structure together.

mod fusion;

use clap::{Args, ValueEnum};
use rand::RngExt;
use rand::distr::StandardUniform;
use serde::{Deserialize, Serialize};

use super::lanes::add_scaled;
use super::skipgram::{Corpus, Course, MOST_NOISE, Noise, Tables};
use super::walker::{Bias, Walker, Walks};
use super::{Adjacency, Grid, Start};
use crate::crew::Crew;
use crate::error::Result;
use crate::event::{Node, Pair};
use crate::plan::within;
use crate::seed::Seed;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Likeness {
    /// The share of all features that both ends have and that are equal, to within 0.0001
    Equal,
    /// Half of 1 plus the cosine, over the features that both have; for continuous ones
    Cosine,
    /// The Jaccard index of those that are not 0, among the features that both have; for sparse ones
    Jaccard,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Structure {
    /// two-hops, or minhash if hubs make that take over a billion steps
    Auto,
    /// The Jaccard index of the nodes within two hops of each end
    TwoHops,
    /// An estimate of that, from 128 hashes
    Minhash,
    /// The Jaccard index of the ends' neighbours
    OneHop,
}

#[derive(Args, Clone, Debug, Serialize, Deserialize)]
#[command(about = None, long_about = None, next_help_heading = "Embedding")]
#[serde(rename_all = "kebab-case")]
pub(crate) struct DeepWalk {
    /// The length of a vector
    #[arg(long, value_name = "N", default_value_t = 128, value_parser = within(1..=1024usize))]
    pub dimensions: usize,
    /// The walks from each node
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = within(1..=1000usize))]
    walks: usize,
    /// The nodes on a walk
    #[arg(long, value_name = "N", default_value_t = 80, value_parser = within(2..=1000usize))]
    length: usize,
    /// Each node is paired with this many on either side of it
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = within(1..=100usize))]
    window: usize,
    /// The noise samples for each pair
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = within(1..=MOST_NOISE))]
    noise: usize,
    /// Noise follows a node's visits to this power
    #[arg(long, value_name = "X", default_value_t = 0.75, value_parser = within(0.0..=2.0))]
    noise_exponent: f64,
    /// The passes over the walks
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = within(1..=1000usize))]
    epochs: usize,
    /// The learning rate, which falls evenly to 0
    #[arg(long, value_name = "X", default_value_t = 0.025, value_parser = within(1e-6..=1.0))]
    rate: f64,
    /// The share of an edge's weight that comes from its ends' features; the rest comes from the structure
    #[arg(long, value_name = "X", default_value_t = 0.6, value_parser = within(0.0..=1.0))]
    fusion: f64,
    /// How alike two nodes' features are
    #[arg(long, value_enum, default_value_t = Likeness::Equal)]
    likeness: Likeness,
    /// How alike two nodes' surroundings are
    #[arg(long, value_enum, default_value_t = Structure::Auto)]
    structure: Structure,
    /// Give every edge the weight 1, as plain DeepWalk does
    #[arg(long)]
    unweighted: bool,
    /// Take an edge in proportion to its weight to this power
    #[arg(long, value_name = "X", default_value_t = 1.0, value_parser = within(0.0..=16.0))]
    power: f64,
    /// A step back to the previous node weighs 1/p
    #[arg(long, value_name = "X", default_value_t = 1.0, value_parser = within(1e-3..=1e3))]
    p: f64,
    /// A step to a node that is no neighbour of the previous one weighs 1/q
    #[arg(long, value_name = "X", default_value_t = 1.0, value_parser = within(1e-3..=1e3))]
    q: f64,
    /// Start each vector from a random projection of the node's features
    #[arg(long)]
    feature_start: bool,
    /// Pull the ends of each walked edge together, by this times their features' likeness; try 0.1
    #[arg(long, value_name = "X", default_value_t = 0.0, value_parser = within(0.0..=10.0))]
    feature_penalty: f64,
}

struct Windows<'a>(&'a Walks, usize, usize);

impl Corpus for Windows<'_> {
    fn items(&self) -> usize {
        self.0.len()
    }

    fn pairs(&self) -> usize {
        self.2
    }

    fn list(&self, item: usize, mut take: impl FnMut(Node, Node)) {
        // Distance by distance, so that no node has all of its updates in a row.
        let walk = self.0.get(item);
        for distance in 1..=self.1.min(walk.len() - 1) {
            for (&one, &other) in walk.iter().zip(&walk[distance..]) {
                take(one, other);
                take(other, one);
            }
        }
    }
}

/// An undirected graph with what is known of it.
pub(crate) struct Attributed<'a> {
    pub graph: &'a Adjacency,
    /// A missing cell is NaN.
    pub features: Option<&'a Grid>,
    /// For each edge, what its weight is multiplied by.
    pub strengths: Option<&'a [f32]>,
}

impl DeepWalk {
    pub fn needs_features(&self) -> bool {
        self.feature_start || self.feature_penalty > 0.0
    }

    /// The walks, and how alike each edge's ends' features are.
    fn walk(
        &self,
        given: &Attributed,
        starts: &[Node],
        is_warm: bool,
        seed: Seed,
        crew: &Crew,
    ) -> Result<(Walks, Vec<f32>)> {
        let (graph, edges, fusion) = (given.graph, given.graph.targets.len(), self.fusion as f32);
        let alike = given
            .features
            .map_or_else(|| Ok(vec![0.0; edges]), |own| fusion::of_features(graph, own, self.likeness, crew))?;
        let mut weights = vec![1.0; edges];
        if !self.unweighted {
            let near = fusion::of_structure(graph, self.structure, is_warm, seed.named("hashes"), crew)?;
            weights = alike.iter().zip(near).map(|(alike, near)| fusion * alike + (1.0 - fusion) * near).collect();
        }
        weights.iter_mut().zip(given.strengths.unwrap_or_default()).for_each(|(weight, strength)| *weight *= strength);
        for node in (0..graph.nodes() as Node).filter(|_| self.power != 1.0) {
            let (own, highest) =
                (graph.edges(node), weights[graph.edges(node)].iter().fold(f32::MIN_POSITIVE, |a, &b| a.max(b)));
            weights[own].iter_mut().for_each(|weight| *weight = (*weight / highest).powf(self.power as f32));
        }
        let [back, near, far] = [self.p, 1.0, self.q].map(|part| (self.p.min(self.q).min(1.0) / part) as f32);
        let bias = |src: Node, _, edge: usize| match graph.targets[edge] {
            dst if dst == src => back,
            dst if graph.find(Pair { src, dst }).is_some() => near,
            _ => far,
        };
        let walker = Walker::new(graph, &weights, (back != near || far != near).then_some(&bias as Bias));
        Ok((walker.walk(starts, self.walks, self.length, seed.named("walks"), crew)?, alike))
    }

    fn initial(&self, given: &Attributed, seed: Seed) -> Tables {
        let (nodes, width) = (given.graph.nodes(), self.dimensions);
        let uniform = |node: usize| {
            seed.with(node as u64).rng().sample_iter(StandardUniform).map(|x: f32| (x - 0.5) / width as f32)
        };
        let mut centres = Grid::from_fn(nodes, width, uniform);
        if let Some(features) = given.features.filter(|_| self.feature_start) {
            fusion::project(features, &mut centres, seed.named("projection"));
        }
        Tables([centres, Grid::zeros(nodes, width)])
    }

    /// The tables, and the number of pairs that they were trained on.
    pub fn train(&self, given: &Attributed, start: Start, seed: Seed, crew: &Crew) -> Result<(Tables, usize)> {
        let (graph, mut tables) = (given.graph, self.initial(given, seed.named("start")));
        let is_warm = matches!(start, Start::Warm { .. });
        let (walks, alike) = self.walk(given, &start.apply(&mut tables), is_warm, seed, crew)?;
        let (mut visits, mut pairs) = (vec![0u32; graph.nodes()], 0);
        for walk in walks.iter() {
            walk.iter().for_each(|&node| visits[node as usize] += 1);
            pairs += (1..=self.window).map(|distance| 2 * walk.len().saturating_sub(distance)).sum::<usize>();
        }
        let weight = |&visits: &u32| if visits > 0 { f64::from(visits).powf(self.noise_exponent) as f32 } else { 0.0 };
        let noise = Noise::Weighted(&visits.iter().map(weight).collect::<Vec<_>>());
        let course = Course {
            noise,
            noise_samples: self.noise,
            epochs: self.epochs,
            rate: self.rate as f32,
            decays: true,
            seed,
        };
        let (penalty, mut gap) = (self.feature_penalty as f32, Vec::new());
        course.train(&mut tables, &Windows(&walks, self.window, pairs), crew, |vectors, items, rate| {
            let walked =
                items.iter().take_while(|_| penalty > 0.0).flat_map(|&item| walks.get(item as usize).array_windows());
            for &[src, dst] in walked {
                let pull = graph.find(Pair { src, dst }).map_or(0.0, |edge| (rate * penalty * alike[edge]).min(0.5));
                vectors.row(dst as usize).clone_into(&mut gap);

                add_scaled(&mut gap, -1.0, vectors.row(src as usize));
                add_scaled(vectors.row_mut(src as usize), pull, &gap);
                add_scaled(vectors.row_mut(dst as usize), -pull, &gap);
            }
        })?;
        Ok((tables, self.epochs * pairs))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::learn::walker::tests::{assert_frequencies, crew, random_pairs};

    #[test]
    fn steps_follow_the_fused_weights_their_power_and_p_and_q() {
        let (graph, mut rng) = (&Adjacency::undirected(14, random_pairs(13, 20, 3)), Seed(0).rng());
        let features = Grid::from_fn(14, 4, |_| [(); 4].map(|()| [0.0, 1.0, 1.0, f32::NAN][rng.random_range(0..4)]));
        let near = |node: Node| -> BTreeSet<Node> {
            let own = graph.neighbours(node).iter();
            own.clone()
                .flat_map(|&next| graph.neighbours(next))
                .chain(own)
                .copied()
                .filter(|&other| other != node)
                .collect()
        };
        for (power, p, q) in [(1, 1.0, 1.0), (2, 4.0, 0.5), (1, 0.1, 30.0)] {
            let settings = [("walks", 1000.0), ("length", 30.0), ("power", power.into()), ("p", p), ("q", q)];
            let settings: DeepWalk =
                crate::plan::parse(settings.map(|(name, value)| (name, [value.to_string()]))).unwrap();
            let given = Attributed { graph, features: Some(&features), strengths: None };
            let (walks, _) = settings.walk(&given, &Vec::from_iter(0..14), false, Seed(1), &crew()).unwrap();
            assert_frequencies(graph, &walks, |before, Pair { src, dst }| {
                let equal =
                    features.values(src as usize).zip(features.values(dst as usize)).filter(|(a, b)| a == b).count();
                let shared =
                    near(src).intersection(&near(dst)).count() as f64 / near(src).union(&near(dst)).count() as f64;
                let turn = match before.map(|before| before.src) {
                    Some(before) if before == dst => p,
                    Some(before) if !graph.neighbours(before).contains(&dst) => q,
                    _ => 1.0,
                };
                (0.6 * equal as f64 / 4.0 + 0.4 * shared).powi(power) / turn
            });
        }
    }
}
