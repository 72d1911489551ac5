//! A head with the snapshot so far, and an embedding that is kept nearly as new.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::embedding::Embedding;
use super::head::{View, Weights};
use super::snapshot::Snapshot;
use super::{Event, Method};
use crate::error::Result;
use crate::learn::trust2vec::MOST_CATEGORIES;
use crate::models::tutor::Fit;
use crate::models::{Context, Forgotten, Outcome};
use crate::plan::is_allowed;
use crate::seed::Seed;

/// A refresh looks at every pair, so it waits until there is a new event for this many of them.
const PAIRS_AN_EVENT: u64 = 50;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Fitted {
    weights: Arc<Weights>,
    snapshot: Snapshot,
    embedding: Option<Arc<Embedding>>,
    /// What a forecast has made of it. The interval takes that only if it would make the same.
    #[serde(skip)]
    foreseen: Option<Arc<Embedding>>,
}

impl Fit for Fitted {
    type Weights = Weights;
    type Features = Box<[f32]>;

    fn blank(weights: Arc<Weights>) -> Self {
        Self { snapshot: weights.snapshot(), weights, embedding: None, foreseen: None }
    }

    fn is_sound(weights: &Weights) -> bool {
        let is_allowed = match &weights.method {
            Method::Deepwalk { settings, .. } => is_allowed(settings),
            Method::Gat { settings, .. } => is_allowed(settings),
            Method::Trust2vec { settings, categories } => {
                is_allowed(settings) && weights.features.max(*categories) <= MOST_CATEGORIES
            }
        };
        is_allowed
            && weights.half_life > 0.0
            && weights.head.is_some_and(|head| head.iter().all(|value| value.abs() < 1e9))
    }

    fn rescale(weights: &mut Weights, ticks: f64) {
        weights.half_life *= ticks;
    }

    fn learnt(&self) -> Option<&Arc<Weights>> {
        self.weights.head.map(|_| &self.weights)
    }

    fn is_weighted(&self) -> bool {
        false
    }

    fn observe(&mut self, events: &[Event]) -> Outcome {
        self.foreseen = None;
        events.iter().try_for_each(|event| self.snapshot.record(event))
    }

    fn forget(&mut self, forgotten: &Forgotten) {
        self.foreseen = None;
        self.snapshot.forget(forgotten);
        if let Some(Embedding { rows, .. }) = self.embedding.as_mut().map(Arc::make_mut) {
            forgotten
                .nodes
                .iter()
                .for_each(|&node| rows.get_mut(node as usize).into_iter().for_each(|row| *row = None));
        }
    }
}

impl Fitted {
    pub fn refresh(&mut self, context: &Context) -> Result<()> {
        let Self { weights, snapshot, embedding, foreseen } = self;
        let is_stale =
            |own: &Arc<Embedding>| (snapshot.observed - own.observed) * PAIRS_AN_EVENT > snapshot.ties.len() as u64;
        if foreseen.is_none() && embedding.as_ref().is_none_or(is_stale) {
            let new = Embedding::new(&weights.method, snapshot, embedding.as_deref(), Seed(weights.seed), context);
            *foreseen = Some(new?.into());
        }
        if !context.is_forecast {
            // Only the first embedding rewinds.
            (*embedding, snapshot.undo) = (foreseen.take().or(embedding.take()), None);
        }
        Ok(())
    }

    /// It must have been refreshed.
    pub fn view(&self) -> View<'_> {
        let embedding = self.foreseen.as_ref().or(self.embedding.as_ref());
        View::new(&self.snapshot, embedding.expect("a refresh leaves an embedding"), &self.weights)
    }
}
