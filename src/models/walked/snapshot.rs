//! The events so far as one graph, in which older ones count less.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::{Event, Method};
use crate::learn::trust2vec::MOST_CATEGORIES;
use crate::models::{Forgotten, Node, Outcome, Pair, Time};

/// No event counts less than 2 to minus this, so that a node's old edges can still be told apart.
const MOST_HALVINGS: f64 = 60.0;
/// It can be rewound by one in so many of its events, up to this number.
const REWOUND: [u64; 2] = [10, 20_000];

/// Sums as of the time of their last event.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Faded {
    time: Time,
    /// The count of events, and then the sums of their contexts.
    sums: Vec<f32>,
    /// The number of events that had been observed after its last.
    pub observed: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Snapshot {
    half_life: f64,
    /// The length of a context, and whether an event has the number of a category instead.
    pub categories: (usize, bool),
    pub ties: BTreeMap<Pair, Faded>,
    /// What each node has sent, and what it has received.
    activity: Vec<[Faded; 2]>,
    pub observed: u64,
    pub now: Time,
    /// If it may be rewound, the latest events' ties as they were before them.
    pub undo: Option<VecDeque<(Pair, Option<Faded>)>>,
}

impl Snapshot {
    /// `features` is the number that each event has.
    pub fn new(method: &Method, half_life: f64, features: usize) -> Self {
        let categories = match *method {
            Method::Deepwalk { .. } | Method::Gat { .. } => (0, false),
            // Without any context, all events are of one category.
            Method::Trust2vec { categories: 0, .. } => (features.max(1), features == 0),
            Method::Trust2vec { categories, .. } => (categories, true),
        };
        let undo = matches!(method, Method::Gat { .. }).then(VecDeque::new);
        Self { undo, half_life, categories, ties: BTreeMap::new(), activity: Vec::new(), observed: 0, now: Time::MIN }
    }

    fn context(&self, event: &Event) -> Outcome<Vec<f32>> {
        match (self.categories, &event.features[..]) {
            ((0, _), _) => Ok(Vec::new()),
            ((1, true), _) => Ok(vec![1.0]),
            ((count, true), &[number]) if number.fract() == 0.0 && (0.0..count as f32).contains(&number) => {
                Ok((0..count).map(|at| f32::from(at == number as usize)).collect())
            }
            ((count, true), _) => Err(format!("under categories={count}, each event needs one feature, a whole number below {count}; name its column with --features").into()),
            ((count, false), all) if all.len() == count && count <= MOST_CATEGORIES && all.iter().all(|value| (0.0..=1e9).contains(value)) => Ok(all.to_vec()),
            _ => Err(format!("an event's features are its context: as many as in its fit, {MOST_CATEGORIES} at most, and each from 0 to 1e9; name others with --features, or give features=false").into()),
        }
    }

    fn fading(half_life: f64, from: Time, to: Time) -> f32 {
        (-(to.max(from).abs_diff(from) as f64 / half_life).min(MOST_HALVINGS)).exp2() as f32
    }

    pub fn record(&mut self, event: &Event) -> Outcome {
        let (context, Pair { src, dst }, half_life) = (self.context(event)?, event.pair, self.half_life);
        (self.observed, self.now) = (self.observed + 1, self.now.max(event.time));
        let add = |own: &mut Faded, context: &[f32]| {
            let time = if own.sums.is_empty() { event.time } else { own.time.max(event.time) };
            let [old, new] = [own.time, event.time].map(|from| Self::fading(half_life, from, time));
            own.sums.resize(1 + context.len(), 0.0);
            own.sums
                .iter_mut()
                .zip([1.0].iter().chain(context))
                .for_each(|(sum, value)| *sum = old * *sum + new * value);
            (own.time, own.observed) = (time, self.observed);
        };
        self.activity.resize(self.activity.len().max(src.max(dst) as usize + 1), Default::default());
        add(&mut self.activity[src as usize][0], &[]);
        add(&mut self.activity[dst as usize][1], &[]);
        if let Some(undo) = &mut self.undo {
            undo.push_back((event.pair, self.ties.get(&event.pair).cloned()));
            undo.drain(..undo.len().saturating_sub((self.observed / REWOUND[0]).min(REWOUND[1]) as usize));
        }
        add(self.ties.entry(event.pair).or_default(), &context);
        Ok(())
    }

    /// Its ties before the latest events. It has no activity.
    pub fn rewound(&self) -> Option<Self> {
        let (undo, mut ties) = (self.undo.as_ref()?, self.ties.clone());
        for (pair, tie) in undo.iter().rev() {
            _ = if let Some(tie) = tie { ties.insert(*pair, tie.clone()) } else { ties.remove(pair) };
        }
        let (now, observed) =
            ties.values().fold((Time::MIN, 0), |(now, last), tie| (tie.time.max(now), tie.observed.max(last)));
        Some(Self { ties, now, observed, activity: Vec::new(), undo: None, ..*self })
    }

    pub fn forget(&mut self, forgotten: &Forgotten) {
        forgotten.pairs.iter().for_each(|pair| _ = self.ties.remove(pair));
        if let Some(undo) = self.undo.as_mut().filter(|_| !forgotten.pairs.is_empty()) {
            undo.retain(|(pair, _)| self.ties.contains_key(pair));
        }
        for &node in forgotten.nodes {
            self.activity.get_mut(node as usize).into_iter().for_each(|own| *own = Default::default());
        }
    }

    /// As of the latest event: the count, and then the context.
    pub fn sums(&self, own: &Faded) -> impl Iterator<Item = f32> {
        let fading = self.freshness(own);
        own.sums.iter().map(move |sum| fading * sum)
    }

    pub fn count(&self, own: &Faded) -> f32 {
        self.sums(own).next().unwrap_or(0.0)
    }

    /// What its last event counts by now.
    pub fn freshness(&self, own: &Faded) -> f32 {
        Self::fading(self.half_life, own.time, self.now)
    }

    /// `side` is 0 for what a node has sent, and 1 for what it has received.
    pub fn activity(&self, node: Node, side: usize) -> f32 {
        self.activity.get(node as usize).map_or(0.0, |own| self.count(&own[side]))
    }

    /// A source's pairs, if pairs have contexts.
    pub fn with_context(&self, src: Node) -> impl Iterator<Item = Pair> {
        let own = self.ties.range(Pair { src, dst: 0 }..=Pair { src, dst: Node::MAX });
        own.take_while(|_| self.categories.0 > 0).map(|(&pair, _)| pair)
    }
}
