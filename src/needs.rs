//! What models ask of the input and of the engine.

use serde::{Deserialize, Serialize};

/// What the engine reads and keeps only on request.
///
/// Fields may be added, so end a literal with `..Needs::default()`.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Needs {
    /// Fill [`Events::weights`](crate::models::Events::weights).
    pub weights: bool,
    /// Fill [`Events::labels`](crate::models::Events::labels).
    pub labels: bool,
    /// Fill [`Events::features`](crate::models::Events::features).
    pub features: bool,
    /// Give [`Context::node_features`](crate::models::Context::node_features), from the table that `--nodes` names.
    pub node_features: bool,
    /// Give [`Context::totals`](crate::models::Context::totals). Workers then wait for each other at every interval.
    pub totals: bool,
    /// Keep every source's pairs in one [`History`](crate::models::History), instead of one shard a worker.
    pub whole_graph: bool,
}

impl Needs {
    pub(crate) fn union(self, other: Self) -> Self {
        Self {
            weights: self.weights || other.weights,
            labels: self.labels || other.labels,
            features: self.features || other.features,
            node_features: self.node_features || other.node_features,
            totals: self.totals || other.totals,
            whole_graph: self.whole_graph || other.whole_graph,
        }
    }
}
