//! CS-Trust2Vec: skip-gram over directed walks that keep to like contexts, with each node's tendency to each context.

use clap::{Args, ValueEnum};
use rand::RngExt;
use rand::distr::StandardUniform;
use serde::{Deserialize, Serialize};

use super::lanes::{LANES, Lane, dot, floats};
use super::skipgram::{Corpus, Course, MOST_NOISE, Noise, Tables};
use super::walker::{Bias, Walker, Walks};
use super::{Adjacency, Grid, Start};
use crate::crew::Crew;
use crate::error::Result;
use crate::event::Node;
use crate::plan::within;
use crate::seed::Seed;

/// The most values that a context may have.
pub(crate) const MOST_CATEGORIES: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Similarity {
    /// 0 if either context is zero
    Cosine,
    /// 1/(1 + their distance)
    Euclidean,
    /// Of the categories that are not 0; 0 if both have none
    Jaccard,
    /// Always 1
    Uniform,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Variant {
    /// Latent vectors from context-biased walks, and tendencies
    Full,
    /// Latent vectors from uniform walks
    Trust2vec,
    /// Latent vectors from context-biased walks
    Latent,
    /// Tendencies from the edges alone
    Context,
}

#[derive(Args, Clone, Debug, Serialize, Deserialize)]
#[command(about = None, long_about = None, next_help_heading = "Embedding")]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Trust2Vec {
    /// The length of a latent vector
    #[arg(long, value_name = "N", default_value_t = 48, value_parser = within(1..=1024usize))]
    dimensions: usize,
    /// The walks from each node
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = within(1..=1000usize))]
    walks: usize,
    /// The most nodes on a walk
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = within(2..=1000usize))]
    length: usize,
    /// Each node is paired with this many after it
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = within(1..=100usize))]
    window: usize,
    /// The noise samples for each pair
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = within(1..=MOST_NOISE))]
    noise: usize,
    /// The passes over the pairs
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = within(1..=1000usize))]
    epochs: usize,
    /// The learning rate
    #[arg(long, value_name = "X", default_value_t = 0.02, value_parser = within(1e-6..=1.0))]
    rate: f64,
    /// A walk takes an edge in proportion to this between its context and that of the edge before
    #[arg(long, value_enum, default_value_t = Similarity::Cosine)]
    similarity: Similarity,
    /// Which parts to learn
    #[arg(long, value_enum, default_value_t = Variant::Full)]
    pub variant: Variant,
    /// Drop walks of two nodes as the original does, which loses the edges into dead ends
    #[arg(long)]
    drop_short_walks: bool,
    /// Pair a node with itself where a walk returns, as the original does
    #[arg(long)]
    self_positives: bool,
}

/// A node's two vectors as the one who trusts, and its two as the one who is trusted.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Trust {
    /// A row is the latent vector in whole lanes, and then the tendencies.
    pub tables: Tables,
    pub latent: usize,
}

impl Trust {
    /// `side` is 0 for a source and 1 for a destination.
    pub fn parts(&self, side: usize, node: usize) -> (&[Lane], &[Lane]) {
        self.tables.0[side].row(node).split_at(self.latent.div_ceil(LANES))
    }

    /// The latent vector and then the tendencies, without the zeros between them.
    pub fn vector(&self, side: usize, node: usize) -> impl Iterator<Item = f32> + Clone {
        let all = self.tables.0[side].values(node);
        all.clone().take(self.latent).chain(all.skip(self.latent.next_multiple_of(LANES)))
    }

    pub fn width(&self) -> usize {
        self.tables.0[0].width() + self.latent - self.latent.next_multiple_of(LANES)
    }
}

/// Each node's contexts, with repeats.
struct Positives {
    nodes: Vec<Node>,
    lists: Vec<Vec<Node>>,
    pairs: usize,
}

impl Corpus for Positives {
    fn items(&self) -> usize {
        self.nodes.len()
    }

    fn pairs(&self) -> usize {
        self.pairs
    }

    fn list(&self, item: usize, mut take: impl FnMut(Node, Node)) {
        self.lists[self.nodes[item] as usize].iter().for_each(|&context| take(self.nodes[item], context));
    }
}

impl Trust2Vec {
    fn walk(&self, graph: &Adjacency, contexts: &Grid, starts: &[Node], seed: Seed, crew: &Crew) -> Result<Walks> {
        let similarity = if self.variant == Variant::Trust2vec { Similarity::Uniform } else { self.similarity };
        let prepared = match similarity {
            Similarity::Cosine => contexts.normalised(),
            Similarity::Jaccard => Grid::from_fn(contexts.len(), contexts.width(), |at| {
                contexts.values(at).map(|value| f32::from(value != 0.0))
            }),
            _ => contexts.clone(),
        };
        let bias = |_, before: usize, edge: usize| {
            let (one, other) = (prepared.row(before), prepared.row(edge));
            match similarity {
                Similarity::Cosine => dot(one, other),
                Similarity::Jaccard => dot(one, other) / (dot(one, one) + dot(other, other) - dot(one, other)).max(1.0),
                _ => 1.0 / (1.0 + floats(one).zip(floats(other)).map(|(a, b)| (a - b) * (a - b)).sum::<f32>().sqrt()),
            }
        };
        let (weights, is_biased) =
            (vec![1.0; graph.targets.len()], similarity != Similarity::Uniform && contexts.width() > 0);
        Walker::new(graph, &weights, is_biased.then_some(&bias as Bias)).walk(
            starts,
            self.walks,
            self.length,
            seed,
            crew,
        )
    }

    fn positives(
        &self,
        graph: &Adjacency,
        contexts: &Grid,
        starts: &[Node],
        seed: Seed,
        crew: &Crew,
    ) -> Result<Positives> {
        let mut lists = vec![Vec::new(); graph.nodes()];
        if self.variant == Variant::Context {
            starts.iter().for_each(|&node| lists[node as usize] = graph.neighbours(node).to_vec());
        } else {
            let walks = self.walk(graph, contexts, starts, seed, crew)?;
            for walk in walks.iter().filter(|walk| walk.len() > 2 || !self.drop_short_walks) {
                for (at, &node) in walk.iter().enumerate() {
                    let next = walk[at + 1..].iter().take(self.window);
                    lists[node as usize].extend(next.filter(|&&other| other != node || self.self_positives));
                }
            }
        }
        let nodes = (0..graph.nodes() as Node).filter(|&node| !lists[node as usize].is_empty()).collect();
        Ok(Positives { nodes, pairs: lists.iter().map(Vec::len).sum(), lists })
    }

    /// `contexts` has a row for each edge. It also gives the number of pairs that it trained on.
    pub fn train(
        &self,
        graph: &Adjacency,
        contexts: &Grid,
        start: Start,
        seed: Seed,
        crew: &Crew,
    ) -> Result<(Trust, usize)> {
        let none = Grid::zeros(contexts.len(), 0);
        let (latent, labels) = match self.variant {
            Variant::Full => (self.dimensions, contexts),
            Variant::Context => (0, contexts),
            Variant::Latent | Variant::Trust2vec => (self.dimensions, &none),
        };
        let mut tables = Tables(["out", "in"].map(|side| {
            let uniform =
                |node: usize| seed.named(side).with(node as u64).rng().sample_iter(StandardUniform).take(latent);
            Grid::from_fn(graph.nodes(), latent.next_multiple_of(LANES) + labels.width(), uniform)
        }));
        let positives = self.positives(graph, contexts, &start.apply(&mut tables), seed.named("walks"), crew)?;
        let (noise, rate) = (Noise::Strangers { graph, labels }, self.rate as f32);
        let course = Course { noise, noise_samples: self.noise, epochs: self.epochs, rate, decays: false, seed };
        course.train(&mut tables, &positives, crew, |_, _, _| ())?;
        Ok((Trust { tables, latent }, self.epochs * positives.pairs))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Pair;
    use crate::learn::walker::tests::{assert_frequencies, crew, random_pairs};

    fn settings(words: &str) -> Trust2Vec {
        let each = words.split(' ').map(|word| word.split_once('=').unwrap());
        crate::plan::parse(each.map(|(name, value)| (name, [value]))).unwrap()
    }

    #[test]
    fn steps_follow_each_similarity() {
        let (graph, mut rng) = (&Adjacency::directed(10, random_pairs(9, 40, 1)), Seed(0).rng());
        let contexts =
            Grid::from_fn(graph.targets.len(), 3, |_| [(); 3].map(|()| [0.0, 0.0, 1.0, 3.0][rng.random_range(0..4)]));
        let of = |pair: Pair| contexts.values(graph.find(pair).unwrap()).map(f64::from);
        for name in ["cosine", "euclidean", "jaccard", "uniform"] {
            let walker = settings(&format!("walks=1000 length=40 similarity={name}"));
            let walks = walker.walk(graph, &contexts, &Vec::from_iter(0..10), Seed(1), &crew()).unwrap();
            assert_frequencies(graph, &walks, |before, pair| {
                let Some(before) = before else { return 1.0 };
                let sum = |term: fn(f64, f64) -> f64| of(before).zip(of(pair)).map(|(a, b)| term(a, b)).sum::<f64>();
                match name {
                    "cosine" => sum(|a, b| a * b) / (sum(|a, _| a * a) * sum(|_, b| b * b)).sqrt().max(1e-9),
                    "euclidean" => 1.0 / (1.0 + sum(|a, b| (a - b) * (a - b)).sqrt()),
                    "jaccard" => sum(|a, b| f64::from(a * b > 0.0)) / sum(|a, b| f64::from(a + b > 0.0)).max(1.0),
                    _ => 1.0,
                }
            });
        }
    }

    #[test]
    fn noise_is_never_a_neighbour_and_tendencies_follow_the_edges() {
        // Only node 0 has edges, so a row that grew was its context, and one that shrank was noise.
        let graph = &Adjacency::directed(600, (1..300).map(|dst| Pair { src: 0, dst }));
        let contexts = Grid::from_fn(299, 2, |edge| [(edge % 2) as f32, 0.0]);
        let trained = |words| settings(words).train(graph, &contexts, Start::Cold, Seed(0), &crew()).unwrap().0;
        let [before, after] =
            ["walks=1 drop-short-walks=true dimensions=2", "walks=200 dimensions=2 rate=0.0001"].map(trained);
        let change = |node| after.tables.0[1].get(node, 0) - before.tables.0[1].get(node, 0);
        assert!((0..300).all(|node| change(node) >= 0.0) && (300..600).all(|node| change(node) <= 0.0));
        assert!((300..600).filter(|&node| change(node) < 0.0).count() > 200);
        let tendency = |side, node| after.vector(side, node).skip(2).collect::<Vec<_>>();
        assert!(
            tendency(0, 0)[0] > 0.0
                && tendency(0, 0)[1] == 0.0
                && (0..150).all(|at| tendency(1, 2 * at + 1) == [0.0; 2])
        );
    }
}
