//! Filling in nodes' missing features, from an embedding or from the graph.

mod choice;
mod diffusion;
mod donors;

use clap::ValueEnum;
use serde::Serialize;

pub(crate) use self::choice::Trial;
use super::lanes::{floats_mut, sigmoid};
use super::{Adjacency, Grid, Linear, Loss};
use crate::crew::Crew;
use crate::error::Result;
use crate::event::Node;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Kind {
    /// Any number
    Float,
    /// Whole numbers, so that estimates are rounded
    Int,
    /// 0 or 1, so that estimates of 0.5 and more become 1
    Bool,
}

impl Kind {
    pub fn round(self, value: f32) -> f32 {
        match self {
            Self::Float => value,
            Self::Int => value.round(),
            Self::Bool => f32::from(value >= 0.5),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Method {
    /// The mean over the most similar nodes that have the feature
    Donors,
    /// Ridge regression on the embedding, or logistic for --type bool
    Regression,
    /// Feature Propagation: 40 rounds of the normalised adjacency
    Propagation,
    /// The column's mean
    Means,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Metric {
    Cosine,
    Dot,
    /// 1/(1 + the distance)
    Euclidean,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Among {
    /// Each node's neighbours
    Graph,
    /// Each node's most similar ones
    Embedding,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) struct Imputer {
    pub method: Method,
    pub donors: usize,
    pub metric: Metric,
    pub weighted: bool,
    pub smooth: Option<Among>,
    /// The share of its own value that a cell keeps in a round of smoothing.
    pub smooth_keep: f32,
    pub smooth_rounds: usize,
    pub smooth_observed: bool,
    /// The share of an estimate that is Feature Propagation's.
    pub propagated: f32,
    /// The share of an estimate's distance from its column's mean that is kept.
    pub trust: f32,
}

impl Default for Imputer {
    fn default() -> Self {
        Self {
            method: Method::Donors,
            donors: 10,
            metric: Metric::Cosine,
            weighted: false,
            smooth: None,
            smooth_keep: 0.5,
            smooth_rounds: 10,
            smooth_observed: false,
            propagated: 0.0,
            trust: 1.0,
        }
    }
}

/// What an imputer works from.
#[derive(Clone, Copy)]
pub(crate) struct Evidence<'a> {
    pub graph: &'a Adjacency,
    /// A missing cell is NaN.
    pub cells: &'a Grid,
    pub embedding: &'a Grid,
    pub kind: Kind,
    pub crew: &'a Crew,
}

impl Evidence<'_> {
    /// A node without an edge has no walk, so its vector means nothing.
    fn embedded(&self) -> impl Iterator<Item = usize> {
        (0..self.cells.len()).filter(|&node| !self.graph.edges(node as Node).is_empty())
    }

    /// That of a column without a cell is 0.
    pub fn means(&self) -> Vec<f32> {
        self.cells.moments().into_iter().map(|[mean, _]| mean).collect()
    }

    fn regress(&self, filled: &mut Grid) -> Result<()> {
        let columns = self.crew.map(0..self.cells.width(), |column| -> Result<_> {
            let cells = self.embedded().map(|node| (node, self.cells.get(node, column)));
            let (missing, examples): (Vec<_>, Vec<_>) = cells.partition(|cell| cell.1.is_nan());

            self.crew.show("regressing", column, self.cells.width())?;
            match self.kind {
                _ if missing.is_empty() || examples.is_empty() => Ok(None),
                Kind::Bool => Linear::fit(self.embedding, &examples, Loss::Logistic, self.crew).map(Some),
                Kind::Float | Kind::Int => Linear::ridge(self.embedding, examples, self.crew).map(Some),
            }
        });
        let columns = columns.into_iter().collect::<Result<Vec<_>>>()?;
        for node in self.embedded() {
            for (cell, model) in floats_mut(filled.row_mut(node)).zip(&columns).filter(|(cell, _)| cell.is_nan()) {
                let score = model.as_ref().map(|model| model.score(self.embedding.row(node)));
                *cell = score.map_or(f32::NAN, |score| if self.kind == Kind::Bool { sigmoid(score) } else { score });
            }
        }
        Ok(())
    }
}

impl Imputer {
    pub fn needs_embedding(&self) -> bool {
        matches!(self.method, Method::Donors | Method::Regression) || self.smooth.is_some()
    }

    /// Every cell, before `propagated`, `trust` and rounding. Where the method has nothing to go on, it is the column's mean.
    fn estimate(&self, evidence: Evidence) -> Result<Grid> {
        let (mut filled, means) = (evidence.cells.clone(), evidence.means());
        match self.method {
            Method::Donors => donors::donate(self, evidence, &mut filled)?,
            Method::Regression => evidence.regress(&mut filled)?,
            Method::Propagation => filled = diffusion::propagate(evidence, evidence.cells)?,
            Method::Means => {}
        }
        for row in filled.rows_mut() {
            floats_mut(row).zip(&means).filter(|(cell, _)| cell.is_nan()).for_each(|(cell, &mean)| *cell = mean);
        }
        diffusion::smooth(self, evidence, filled)
    }

    /// From its own estimate, Feature Propagation's, and the column's mean.
    fn finish(&self, [own, propagated, mean]: [f32; 3], kind: Kind) -> f32 {
        let estimate = own + self.propagated * (propagated - own);
        kind.round(if self.trust == 1.0 { estimate } else { mean + self.trust * (estimate - mean) })
    }

    /// The cells that were there stay as they are, unless they are smoothed too.
    pub fn impute(&self, evidence: Evidence) -> Result<Grid> {
        let (mut filled, means) = (self.estimate(evidence)?, evidence.means());
        let propagated = (self.propagated > 0.0).then(|| diffusion::propagate_around_means(evidence)).transpose()?;
        for (node, row) in filled.rows_mut().enumerate() {
            let cells = floats_mut(row).zip(evidence.cells.values(node)).enumerate();
            for (column, (cell, _)) in cells.filter(|(_, (_, given))| given.is_nan() || self.smooth_observed) {
                let other = propagated.as_ref().map_or(0.0, |all| all.get(node, column));
                *cell = self.finish([*cell, other, means[column]], evidence.kind);
            }
        }
        Ok(filled)
    }
}
