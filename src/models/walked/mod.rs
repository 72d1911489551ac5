//! `deepwalk`, `trust2vec` and `gat`: an embedding of the past as one graph, which follows the stream by warm refreshes.
//!
//! A logistic [head](head) weighs a few figures that do not depend on the embedding's axes. So the head is all that a
//! fit keeps, and the embedding is made from the events that were observed.

mod attention;
mod embedding;
mod head;
mod scoring;
mod snapshot;

use serde::{Deserialize, Serialize};

use self::scoring::Fitted;
use super::tutor::{self, Learner, as_learner};
use super::{Context, Entrant, Factors, Model, Node, Outcome, Pair, Shape};
use crate::error::Result;
use crate::learn::deepwalk::DeepWalk;
use crate::learn::gat::Gat;
use crate::learn::trust2vec::{MOST_CATEGORIES, Trust2Vec};
use crate::plan::Spec;

type Event = tutor::Event<Box<[f32]>>;
type Lesson<'a> = tutor::Lesson<'a, Box<[f32]>>;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Method {
    Deepwalk {
        settings: DeepWalk,
        attributes: bool,
    },
    /// With categories, an event's one feature is the number of its category.
    Trust2vec {
        settings: Trust2Vec,
        categories: usize,
    },
    Gat {
        settings: Gat,
        attributes: bool,
        edge_features: bool,
    },
}

impl Method {
    fn reads_attributes(&self) -> bool {
        matches!(self, Self::Deepwalk { attributes: true, .. } | Self::Gat { attributes: true, .. })
    }
}

#[derive(Clone)]
struct Walked {
    learner: Learner<Fitted>,
    method: Method,
    /// As written, and in ticks.
    half_life: (Option<String>, Option<f64>),
}

pub(super) fn build(spec: &mut Spec) -> Result<Entrant> {
    let (mut learner, half_life) = (Learner::<Fitted>::new(spec)?, (spec.take("half-life"), None));
    learner.needs.weights = false;
    let method = match spec.name() {
        "trust2vec" => Method::Trust2vec {
            categories: spec.number("categories", 0, 0..=MOST_CATEGORIES)?,
            settings: spec.take_flags()?,
        },
        "gat" => Method::Gat {
            attributes: spec.switch("attributes", false)?,
            edge_features: spec.switch("edge-features", false)?,
            settings: spec.with_defaults(&attention::DEFAULTS).take_flags()?,
        },
        _ => Method::Deepwalk {
            attributes: spec.switch("attributes", false)?,
            // Longer walks and windows predict links no better, and take ten times as long.
            settings: spec.with_defaults(&[("length", "20"), ("window", "3")]).take_flags()?,
        },
    };
    if matches!(&method, Method::Deepwalk { settings, attributes: false } if settings.needs_features()) {
        return Err(spec.fault("feature-start and feature-penalty need attributes=true, and --nodes"));
    }
    learner.needs.features &= matches!(method, Method::Trust2vec { .. });
    learner.needs.node_features =
        method.reads_attributes() || learner.loaded().is_some_and(|own| own.method.reads_attributes());
    Ok(Entrant::new(spec.text(), Walked { learner, method, half_life }))
}

impl Walked {
    fn ready(&mut self, context: &Context) -> Outcome<&Fitted> {
        if let Some(text) = self.half_life.0.take() {
            self.half_life.1 = Some(self.learner.ticks(&text).map_err(|problem| format!("half-life: {problem}"))?);
        }
        if self.learner.needs.node_features && context.node_features.is_none() {
            return Err("it reads the nodes' features; name their table with --nodes".into());
        }
        let fitted = self.learner.ready(context, |lesson| {
            let weights = head::fit(&self.method, self.half_life.1, lesson, context)?;
            Learner::replayed(weights.into(), lesson, context)
        })?;
        fitted.refresh(context)?;
        Ok(fitted)
    }
}

impl Model for Walked {
    type Score = f32;

    as_learner!();

    fn score(&mut self, context: &Context, pairs: &[Pair], scores: &mut [f32]) -> Outcome {
        let view = self.ready(context)?.view();
        context.crew.map(super::tally::by_source(pairs, scores), |(pairs, scores)| {
            let source = view.source(pairs[0].src);
            scores.iter_mut().zip(pairs).for_each(|(score, &pair)| *score = view.score(&source, pair));
        });
        Ok(())
    }

    fn shape(&mut self, _: &Context) -> Outcome<Shape<f32>> {
        Ok(Shape::Factors { fixed: false })
    }

    fn factors(&mut self, context: &Context, sources: &[Node], destinations: &[Node]) -> Outcome<Factors> {
        let view = self.ready(context)?.view();
        let (sources, destinations) =
            (sources.iter().map(|&src| view.source(src)), destinations.iter().map(|&dst| view.destination(dst)));
        Ok(Factors {
            width: view.source(0).len(),
            sources: Vec::from_iter(sources).concat(),
            destinations: Vec::from_iter(destinations).concat(),
        })
    }

    fn exceptions(&mut self, context: &Context, src: Node, scores: &mut Vec<(Node, f32)>) -> Outcome {
        let view = self.ready(context)?.view();
        let source = view.source(src);
        scores.extend(view.snapshot.with_context(src).map(|pair| (pair.dst, view.score(&source, pair))));
        Ok(())
    }
}
