//! Where a run's events come from.

use std::sync::{Arc, OnceLock};

use super::replay::Replay;
use crate::control::Control;
use crate::error::{Result, refuse};
use crate::io::{Batches, Timeline, Vectors};
use crate::models::Needs;
use crate::plan::Plan;

/// What is not given here is read from the files that the plan names.
#[derive(Default)]
pub(crate) struct Input {
    pub batches: Option<Batches>,
    /// The events once they are open. Runs that need the same columns may share them.
    pub timeline: Arc<OnceLock<Arc<Timeline>>>,
    pub node_features: Option<Arc<Vectors>>,
}

impl Input {
    /// The same events for another run.
    pub(crate) fn share(&self) -> Self {
        Self { batches: None, timeline: self.timeline.clone(), node_features: self.node_features.clone() }
    }

    pub(crate) fn node_features(&self, plan: &Plan, needs: Needs, control: &Control) -> Result<Option<Arc<Vectors>>> {
        match (&self.node_features, &plan.options.nodes) {
            (None, Some(_)) if !needs.node_features => {
                refuse!("no model here uses the node features of --nodes; drop it")
            }
            (None, Some(path)) => Ok(Some(Arc::new(Vectors::read_features(path, None, control)?))),
            (given, _) => Ok(given.clone()),
        }
    }

    /// Call it within [`on_threads`](super::on_threads).
    pub(crate) fn open(self, plan: Plan, needs: Needs, control: &Control) -> Result<Arc<Replay>> {
        let node_features = self.node_features(&plan, needs, control)?;
        let timeline = match self.timeline.get() {
            Some(open) => open.clone(),
            None => {
                let opened = Arc::new(Timeline::open(&plan.options, self.batches, needs, control)?);
                self.timeline.get_or_init(|| opened).clone()
            }
        };
        Replay::new(plan, timeline, node_features, control)
    }
}
