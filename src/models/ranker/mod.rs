//! The learned predictor: a small network and a forest over features of the history.
//!
//! ```text
//! events ─▶ graph ─▶ walks ─▶ features ─▶ scoring        the past ─▶ sampling ─▶ weights
//! ```

mod activity;
mod drawing;
mod features;
mod graph;
mod near;
mod sampling;
mod scoring;
mod walks;
mod weights;

use self::scoring::Fitted;
use self::weights::Weights;
use super::tally::by_source;
use super::tutor::{Learner, as_learner};
use super::{Base, Context, Entrant, Model, Node, Outcome, Pair, Shape};
use crate::error::Result;
use crate::plan::Spec;

#[derive(Clone)]
struct Ranker {
    learner: Learner<Fitted>,
}

pub(super) fn build(spec: &mut Spec) -> Result<Entrant> {
    let learner = Learner::new(spec)?;
    Ok(Entrant::new(spec.text(), Ranker { learner }))
}

impl Ranker {
    /// Fits if that is due, and gets ready to score the interval.
    fn ready(&mut self, context: &Context) -> Outcome<&Fitted> {
        let fitted = self.learner.ready(context, |lesson| {
            Ok(Weights::fit(lesson, context.crew).map(|(weights, graph)| Fitted::new(weights.into(), graph))?)
        })?;
        fitted.prepare(context.bounds, context.crew);
        Ok(fitted)
    }
}

impl Model for Ranker {
    type Score = f64;

    as_learner!();

    fn importances(&mut self) -> Vec<(String, f64)> {
        self.learner.fitted.iter().flat_map(|fitted| fitted.weights.importances.clone()).collect()
    }

    fn score(&mut self, context: &Context, pairs: &[Pair], scores: &mut [f64]) -> Outcome {
        let (fitted, bounds) = (self.ready(context)?, context.bounds);
        context.crew.map(by_source(pairs, scores), |(pairs, scores)| {
            fitted.score(bounds, pairs[0].src, &pairs.iter().map(|pair| pair.dst).collect::<Vec<_>>(), scores);
        });
        Ok(())
    }

    fn shape(&mut self, context: &Context) -> Outcome<Shape<f64>> {
        let (is_small, epoch) = self.ready(context).map(|fitted| (fitted.is_small(), fitted.graph.epoch.number))?;
        Ok(if is_small {
            Shape::Opaque
        } else {
            Shape::Sparse(Base::ByEpoch(epoch ^ self.learner.fits.rotate_right(24)))
        })
    }

    fn base(&mut self, context: &Context, destinations: &[Node], scores: &mut [f64]) -> Outcome {
        let fitted = self.ready(context)?;
        scores.iter_mut().zip(destinations).for_each(|(score, &dst)| *score = fitted.base(dst));
        Ok(())
    }

    fn bias(&mut self, context: &Context, src: Node) -> Outcome<f64> {
        Ok(self.ready(context)?.bias(context.bounds, src))
    }

    fn exceptions_of(&mut self, context: &Context, sources: &[Node], lists: &mut [Vec<(Node, f64)>]) -> Outcome {
        let (fitted, bounds) = (self.ready(context)?, context.bounds);
        context.crew.map(sources.iter().zip(lists), |(&src, scores)| fitted.list_near(bounds, src, scores));
        Ok(())
    }
}
