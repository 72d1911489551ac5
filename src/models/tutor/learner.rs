//! A learned model apart from its scoring: its tutor, its latest fit, and their part of a checkpoint.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Event, Lesson, Tutor};
use crate::error::Result;
use crate::models::{Context, Events, Forgotten, Needs, Outcome, Saved, Setup};
use crate::plan::Spec;

/// The version of its state in a checkpoint.
const STATE_FORMAT: u32 = 1;
/// A replay of the past can be cancelled after this many events.
const REPLAYED_AT_ONCE: usize = 1 << 16;

/// What a model keeps of an event's features.
pub(in crate::models) trait Features: Clone + Default + Serialize + DeserializeOwned {
    const ARE_READ: bool;

    fn of(values: &[f32]) -> Self;
}

impl Features for () {
    const ARE_READ: bool = false;

    fn of(_: &[f32]) {}
}

impl Features for Box<[f32]> {
    const ARE_READ: bool = true;

    fn of(values: &[f32]) -> Self {
        values.into()
    }
}

/// Weights, with what they have made of the events so far.
pub(in crate::models) trait Fit: Serialize + DeserializeOwned {
    type Weights: Clone + Serialize + DeserializeOwned;
    type Features: Features;

    /// Before any event.
    fn blank(weights: Arc<Self::Weights>) -> Self;

    /// Whether a file's weights can be used.
    fn is_sound(weights: &Self::Weights) -> bool;

    /// Makes weights suit times that have this many ticks to one of their own.
    fn rescale(weights: &mut Self::Weights, ticks: f64);

    /// None if the past was too short, so that a fixed rule stands in.
    fn learnt(&self) -> Option<&Arc<Self::Weights>>;

    /// Whether the events of its fit had weights of their own.
    fn is_weighted(&self) -> bool;

    fn observe(&mut self, events: &[Event<Self::Features>]) -> Outcome;

    fn forget(&mut self, forgotten: &Forgotten);
}

#[derive(Clone)]
pub(in crate::models) struct Learner<F: Fit> {
    tutor: Tutor<F>,
    /// Until the first fit, the tutor alone takes the events.
    pub fitted: Option<F>,
    /// The weights to go on with if a fit learns nothing. A forecast's fit never becomes them.
    proven: Option<Arc<F::Weights>>,
    /// The number of fits so far.
    pub fits: u64,
    pub needs: Needs,
    counts: Counts,
}

/// What the report warns of.
#[derive(Clone, Default)]
struct Counts {
    untrained: u64,
    last_untrained: Option<u64>,
    retracted: u64,
    unweighted: u64,
}

impl<F: Fit> Learner<F> {
    pub fn new(spec: &mut Spec) -> Result<Self> {
        let (weights, features) =
            (spec.switch("weights", true)?, F::Features::ARE_READ && spec.switch("features", true)?);
        let needs = Needs { whole_graph: true, weights, features, ..Needs::default() };
        let (tutor, proven) = Tutor::new(spec)?;
        Ok(Self { tutor, fitted: None, proven, fits: 0, needs, counts: Counts::default() })
    }

    pub fn start(&mut self, setup: &Setup) -> Outcome {
        let ticks = self.tutor.start(setup)?;
        self.proven.iter_mut().for_each(|loaded| F::rescale(Arc::make_mut(loaded), ticks.to_f64()));
        self.fitted = self.proven.clone().map(F::blank);
        Ok(())
    }

    /// Before the start, the weights of `load=`.
    pub fn loaded(&self) -> Option<&F::Weights> {
        self.proven.as_deref()
    }

    /// A duration in this run's ticks.
    pub fn ticks(&self, duration: &str) -> Outcome<f64> {
        self.tutor.setup.ok_or("it was not started")?.ticks(duration)
    }

    /// Calls `fit` if that is due, which must give a fit that has observed the lesson.
    pub fn ready(
        &mut self,
        context: &Context,
        fit: impl FnOnce(&Lesson<F::Features>) -> Outcome<F>,
    ) -> Outcome<&mut F> {
        let Self { tutor, fitted, proven, fits, counts, .. } = self;
        tutor.teach(context, |lesson, kept| {
            // The old one would double the memory.
            *fitted = None;
            let replayed = |weights| Self::replayed(weights, lesson, context);
            let mut new = kept.map_or_else(|| fit(lesson), replayed)?;
            let learnt = new.learnt().cloned();
            if let Some(earlier) = proven.clone().filter(|_| learnt.is_none()) {
                new = replayed(earlier)?;
            }
            (*fitted, *fits, counts.retracted) = (Some(new), *fits + 1, 0);
            Ok(learnt)
        })?;
        let fitted = fitted.as_mut().ok_or("it has not been fitted")?;
        match fitted.learnt() {
            None => {
                counts.untrained += u64::from(counts.last_untrained.replace(context.interval) != Some(context.interval))
            }
            Some(weights) if !context.is_forecast => *proven = Some(weights.clone()),
            Some(_) => {}
        }
        Ok(fitted)
    }

    /// Weights that have observed a lesson.
    pub fn replayed(weights: Arc<F::Weights>, lesson: &Lesson<F::Features>, context: &Context) -> Outcome<F> {
        let mut fitted = F::blank(weights);
        for events in lesson.events.chunks(REPLAYED_AT_ONCE) {
            context.crew.check()?;
            fitted.observe(events)?;
        }
        Ok(fitted)
    }

    pub fn observe(&mut self, events: &Events) -> Outcome {
        // Another model may have asked for the weights or the features.
        let weights = if self.needs.weights { &events.weights[..] } else { &[] };
        let width = if self.needs.features { events.feature_width() } else { 0 };
        let event = |row: usize| Event {
            pair: events.pair(row),
            time: events.time[row],
            weight: weights.get(row).filter(|weight| !weight.is_nan()).map_or(1.0, |&weight| weight as f32),
            features: F::Features::of(&events.features[row * width..][..width]),
        };
        let events: Vec<_> = (0..events.len()).map(event).collect();
        self.tutor.observe(&events);
        let Some(fitted) = &mut self.fitted else { return Ok(()) };
        self.counts.unweighted += events.len() as u64 * u64::from(fitted.is_weighted() && weights.is_empty());
        fitted.observe(&events)
    }

    pub fn forget(&mut self, forgotten: &Forgotten) {
        self.tutor.forget(forgotten.before);
        self.fitted.iter_mut().for_each(|fitted| fitted.forget(forgotten));
    }

    pub fn retract(&mut self, events: &Events) {
        self.tutor.retract(events);
        self.counts.retracted += events.len() as u64 * u64::from(self.fitted.is_some());
    }

    pub fn save(&self) -> Outcome<Vec<u8>> {
        Ok(postcard::to_stdvec(&(STATE_FORMAT, &self.tutor.record, &self.fitted, &self.proven))?)
    }

    pub fn restore(&mut self, saved: Saved) -> Outcome {
        (self.tutor.record, self.fitted, self.proven) = postcard::from_bytes(saved.only_state_of(STATE_FORMAT)?)?;
        Ok(())
    }

    pub fn counts(&self) -> Vec<(&'static str, u64)> {
        let all = [
            ("intervals_scored_by_a_fixed_rule_for_too_short_a_past", self.counts.untrained),
            ("retracted_events_that_count_until_a_refit", self.counts.retracted),
            ("events_without_the_weights_that_it_was_fitted_with", self.counts.unweighted),
        ];
        all.into_iter().filter(|(_, count)| *count > 0).collect()
    }
}

/// The methods of [`Model`](crate::models::Model) that a model leaves to its field `learner`.
macro_rules! as_learner {
    () => {
        fn needs(&self) -> $crate::models::Needs {
            self.learner.needs
        }

        fn start(&mut self, setup: &$crate::models::Setup) -> Outcome {
            self.learner.start(setup)
        }

        fn observe(&mut self, events: &$crate::models::Events, _: &$crate::models::History) -> Outcome {
            self.learner.observe(events)
        }

        fn forget(&mut self, forgotten: &$crate::models::Forgotten, _: &$crate::models::History) -> Outcome {
            self.learner.forget(forgotten);
            Ok(())
        }

        fn retract(&mut self, events: &$crate::models::Events, _: &$crate::models::History) -> Outcome {
            self.learner.retract(events);
            Ok(())
        }

        fn save(&mut self) -> Outcome<Vec<u8>> {
            self.learner.save()
        }

        fn restore(&mut self, saved: $crate::models::Saved) -> Outcome {
            self.learner.restore(saved)
        }

        fn counts(&mut self, _: &Context) -> Vec<(&'static str, u64)> {
            self.learner.counts()
        }
    };
}
pub(in crate::models) use as_learner;
