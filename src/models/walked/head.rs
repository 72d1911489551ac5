//! The head: what it weighs, how that becomes factors, and its fit on the latest events.

use rand::seq::IndexedRandom;
use serde::{Deserialize, Serialize};

use super::embedding::Embedding;
use super::snapshot::Snapshot;
use super::{Lesson, Method};
use crate::learn::lanes::floats;
use crate::learn::{Grid, Linear};
use crate::models::tutor::LEAST_POSITIVES;
use crate::models::{Context, Node, Outcome, Pair, dot};

/// The product of the two ends' vectors, the cosine of their first ones, the source's and the destination's activity,
/// and the pair's context times their tendencies.
const FIGURES: usize = 5;
/// Stands in for a head while the past is too short.
const FIXED_RULE: [f32; FIGURES + 1] = [1.0, 0.0, 0.0, 1.0, 1.0, 0.0];
/// By default an event counts half after this share of the past.
const HALF_LIFE: f64 = 0.1;
/// The head learns from the latest interval, or from this many events if that has fewer, but from a fifth of the past at most.
const LEAST_EVENTS: usize = 1000;
const MOST_POSITIVES: usize = 20_000;
const NEGATIVES: usize = 20;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Weights {
    pub method: Method,
    /// In ticks.
    pub half_life: f64,
    /// The number that each event has.
    pub features: usize,
    pub seed: u64,
    /// For each figure, and then the intercept. There is none if the past was too short.
    pub head: Option<[f32; FIGURES + 1]>,
}

impl Weights {
    pub fn snapshot(&self) -> Snapshot {
        Snapshot::new(&self.method, self.half_life, self.features)
    }
}

/// All that scores are made from. A node without a vector has zeros.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub snapshot: &'a Snapshot,
    embedding: &'a Embedding,
    head: [f32; FIGURES + 1],
}

impl<'a> View<'a> {
    pub fn new(snapshot: &'a Snapshot, embedding: &'a Embedding, weights: &Weights) -> Self {
        Self { snapshot, embedding, head: weights.head.unwrap_or(FIXED_RULE) }
    }

    /// A node's latent vector of one side, then its first one at length 1, each times a factor, and then two more values.
    fn factors(&self, node: Node, side: usize, [plain, unit]: [f32; 2], last: [f32; 2]) -> Vec<f32> {
        let (vectors, mut all) = (&self.embedding.vectors, Vec::with_capacity(2 * self.embedding.vectors.latent + 32));
        for (side, factor, is_unit) in [(side, plain, false), (0, unit, true)] {
            let start = all.len();
            let lanes = self.embedding.row(node).map_or(&[][..], |row| vectors.parts(side, row).0);
            lanes.iter().for_each(|lane| all.extend_from_slice(&lane.0));
            all.resize(start + vectors.latent, 0.0);
            let length = if is_unit { dot(&all[start..], &all[start..]).sqrt().max(1e-20) } else { 1.0 };
            all[start..].iter_mut().for_each(|value| *value *= factor / length);
        }
        all.extend(last);
        all
    }

    fn activity(&self, node: Node, side: usize) -> f32 {
        (0.01 + self.snapshot.activity(node, side)).ln()
    }

    pub fn source(&self, src: Node) -> Vec<f32> {
        let [product, cosine, sending, receiving, _, intercept] = self.head;
        self.factors(src, 0, [product, cosine], [sending * self.activity(src, 0) + intercept, receiving])
    }

    pub fn destination(&self, dst: Node) -> Vec<f32> {
        self.factors(dst, 1, [1.0; 2], [1.0, self.activity(dst, 1)])
    }

    /// It uses the pair's context so far, and never that of the event to come.
    fn recurrence(&self, pair: Pair) -> f32 {
        let Some(tie) = self.snapshot.ties.get(&pair) else { return 0.0 };
        let tendency =
            |side, node| self.embedding.row(node).map_or(&[][..], |row| self.embedding.vectors.parts(side, row).1);
        let weighed = |side, node| {
            floats(tendency(side, node)).zip(self.snapshot.sums(tie).skip(1)).map(|(a, b)| a * b).sum::<f32>()
        };
        (weighed(0, pair.src) + weighed(1, pair.dst)).max(0.0).ln_1p()
    }

    /// `source` is what [`source`](Self::source) gave.
    pub fn score(&self, source: &[f32], pair: Pair) -> f32 {
        dot(source, &self.destination(pair.dst)) + self.head[FIGURES - 1] * self.recurrence(pair)
    }

    fn figures(&self, pair: Pair) -> [f32; FIGURES] {
        let (own, other) = (self.factors(pair.src, 0, [1.0; 2], [0.0; 2]), self.destination(pair.dst));
        let latent = self.embedding.vectors.latent;
        let [product, cosine] = [0, latent].map(|from| dot(&own[from..][..latent], &other[from..]));
        [product, cosine, self.activity(pair.src, 0), self.activity(pair.dst, 1), self.recurrence(pair)]
    }
}

/// The head learns to tell the latest events from an embedding of those before them.
pub(super) fn fit(method: &Method, half_life: Option<f64>, lesson: &Lesson, context: &Context) -> Outcome<Weights> {
    let (events, crew, rng) = (lesson.events, context.crew, &mut lesson.seed.named("head").rng());
    let (half_life, features) = (
        half_life.unwrap_or(HALF_LIFE * lesson.span().max(1.0)),
        events.first().map_or(0, |event| event.features.len()),
    );
    let mut weights = Weights { method: method.clone(), half_life, features, seed: lesson.seed.0, head: None };
    let latest = lesson
        .windows()
        .0
        .last()
        .map_or(0, |window| events.len() - window.rows.start)
        .max(LEAST_EVENTS)
        .min(events.len() / 5);
    let Some(first) = events.get(events.len() - latest) else { return Ok(weights) };
    let (earlier, latest) = events.split_at(events.partition_point(|event| event.time < first.time));
    let mut snapshot = weights.snapshot();
    earlier.iter().try_for_each(|event| snapshot.record(event))?;
    let sorted = |mut pairs: Vec<Pair>| {
        pairs.sort_unstable();
        pairs.dedup();
        pairs
    };
    let links = sorted(latest.iter().map(|event| event.pair).collect());
    let known = sorted(snapshot.ties.keys().map(|&Pair { dst, .. }| Pair { src: 0, dst }).collect());
    let is_warm = |pair: &&Pair| pair.src != pair.dst && known.binary_search(&Pair { src: 0, dst: pair.dst }).is_ok();
    let positives: Vec<Pair> =
        Vec::from_iter(links.iter().filter(is_warm)).sample(rng, MOST_POSITIVES).map(|&&pair| pair).collect();
    let sources = positives.iter().flat_map(|pair| [pair.src; NEGATIVES]);
    let drawn =
        sources.zip(known.choose_iter(rng).into_iter().flatten()).map(|(src, other)| Pair { src, dst: other.dst });
    let negatives = drawn.filter(|pair| pair.src != pair.dst && links.binary_search(pair).is_err());
    let pairs: Vec<Pair> = positives.iter().copied().chain(negatives).collect();
    if positives.len().min(pairs.len() - positives.len()) < LEAST_POSITIVES {
        return Ok(weights);
    }
    let embedding = Embedding::new(method, &snapshot, None, lesson.seed, context)?;
    let view = View::new(&snapshot, &embedding, &weights);
    let rows =
        crew.map(pairs.chunks(1024), |pairs| pairs.iter().map(|&pair| view.figures(pair)).collect::<Vec<_>>()).concat();
    let model = Linear::separate(Grid::from_fn(rows.len(), FIGURES, |at| rows[at]), positives.len(), crew)?;
    weights.head = Some(std::array::from_fn(|at| if at < FIGURES { model.weights[0].0[at] } else { model.intercept }));
    Ok(weights)
}
