//! What one worker knows before an interval: its shard of the history, and the destinations.

use std::sync::Arc;

use super::run::Run;
use super::steps::{FORECASTS, Step};
use crate::candidates::{Interval, Queries, Sampler};
use crate::crew::Spare;
use crate::event::{Events, Node};
use crate::history::{Destinations, History, Link, Shard, Totals};
use crate::models::Context;
use crate::seed::Seed;

pub(super) struct Past {
    pub run: Arc<Run>,
    pub history: History,
    pub destinations: Destinations,
    /// The destinations that samplers use, if those are fewer.
    sampled: Option<Destinations>,
    /// Working memory with a number for each node.
    pub places: Spare<Vec<u32>>,
}

impl Past {
    pub fn new(run: Arc<Run>, shard: Shard, keep_totals: bool) -> Self {
        let sampled = run.sampled.is_some().then(Destinations::default);
        Self {
            history: History::new(shard, keep_totals, run.forget_after.is_some()),
            run,
            destinations: Destinations::default(),
            sampled,
            places: Spare::default(),
        }
    }

    /// The same shard before any event.
    pub fn emptied(&self) -> Self {
        Self::new(self.run.clone(), self.history.shard(), self.history.own_totals().is_some())
    }

    /// Begins an interval, and gives this worker's positives in it.
    pub fn enter(&mut self, events: &Events, interval: &Interval) -> Queries {
        self.destinations.extend(interval.new_destinations.iter().copied());
        if let Some(sampled) = &mut self.sampled {
            sampled.extend(interval.new_destinations.iter().copied().filter(|&dst| self.run.may_sample(dst)));
        }
        Queries::new(&self.run.plan, events, interval, &self.history, &self.destinations)
    }

    pub fn context(&self, interval: &Interval, totals: Option<Totals>) -> Context<'_> {
        Context {
            bounds: interval.bounds,
            interval: interval.number,
            is_forecast: interval.number >= FORECASTS,
            crew: &self.run.crew,
            fits: self.run.plan.fits.as_deref(),
            nodes: interval.nodes,
            history: &self.history,
            totals,
            directory: &self.run.directory,
            node_features: self.run.node_features.as_deref(),
        }
    }

    pub fn sampler<'a>(&'a self, interval: &'a Interval, queries: &'a Queries) -> Sampler<'a> {
        let scope = self.sampled.as_ref().unwrap_or(&self.destinations);
        Sampler {
            interval,
            queries,
            history: &self.history,
            scope,
            narrowed: self.sampled.is_some(),
            seed: Seed(self.run.plan.seed),
        }
    }

    /// Takes a step into the history. `changed` is as for [`History::record`].
    pub fn record(&mut self, step: &Step, changed: impl FnMut(Node, usize, &Link, &Link)) {
        self.history.record_hidden(&step.hidden);
        self.history.record(&step.events, changed);
    }
}
