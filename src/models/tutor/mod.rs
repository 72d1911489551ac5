//! What all learned models share: the past that they fit on, when they fit, and their files.
//!
//! A model fits itself just before it first scores, on the events that it has observed. So it cannot see the
//! future, and a replay, a prediction and a live stream with the same past get the same model.

mod file;
mod learner;
mod lesson;
mod witnesses;

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indicatif::HumanCount;
use serde::{Deserialize, Serialize};

pub(super) use self::learner::{Fit, Learner, as_learner};
pub(crate) use self::lesson::Course;
pub(super) use self::lesson::{Event, Lesson, Window};

use self::file::Provenance;
use self::witnesses::Witnesses;
use super::{Context, Events, Outcome, Setup, Time};
use crate::bag::Bag;
use crate::error::Result;
use crate::io::Output;
use crate::plan::Spec;
use crate::ratio::Ratio;

/// With fewer positives to train on, a fixed rule does better.
pub(super) const LEAST_POSITIVES: usize = 50;
/// A fit on fewer events or intervals than these is made again whenever the events have doubled.
const ENOUGH_EVENTS: usize = 100_000;
const ENOUGH_INTERVALS: f64 = 20.0;

/// The part of a tutor that a checkpoint stores.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Record<F> {
    /// In time order. It is empty once no fit is to come.
    past: VecDeque<Event<F>>,
    observed: u64,
    /// The start of the interval before which the schedule last had a fit, and the events observed by then.
    scheduled: Option<(Time, u64)>,
    is_provisional: bool,
    /// Whether the latest fit had enough to learn from.
    has_learnt: bool,
    /// Whether the past has not changed since the latest fit.
    is_fresh: bool,
}

#[derive(Clone)]
struct Tutor<F: Fit> {
    model: String,
    /// The model with its settings.
    spec: String,
    /// The settings `refit` and `ahead`, as written and in ticks.
    written: [Option<String>; 2],
    ticks: [Option<Ratio>; 2],
    save: Option<PathBuf>,
    loaded: Option<Provenance>,
    setup: Option<Setup>,
    record: Record<F::Features>,
}

impl<F: Fit> Tutor<F> {
    /// Takes the settings that every learned model has, and gives the weights of the file to load.
    pub fn new(spec: &mut Spec) -> Result<(Self, Option<Arc<F::Weights>>)> {
        let (written, model) = ([spec.take("refit"), spec.take("ahead")], spec.name().to_owned());
        let (save, load) = (spec.take("save").map(PathBuf::from), spec.take("load"));
        let idle = save.as_ref().map(|_| "save").or(written[1].as_ref().map(|_| "ahead")).or(spec.left());
        if let Some(key) = idle.filter(|_| load.is_some() && written[0].is_none()) {
            return Err(
                spec.fault(format!("a loaded model is not fitted again without refit=, so {key}= would do nothing"))
            );
        }
        save.iter().try_for_each(|path| file::check_target(path))?;
        let (loaded, weights) = load.map(|path| file::read::<F>(path.as_ref(), &model)).transpose()?.unzip();
        let (spec, record) = (spec.text().to_owned(), Record::default());
        Ok((Self { model, spec, written, ticks: [None; 2], save, loaded, setup: None, record }, weights))
    }

    /// Gives the number of this run's ticks to one of a loaded model's.
    pub fn start(&mut self, setup: &Setup) -> Outcome<Ratio> {
        for ((name, written), ticks) in ["refit", "ahead"].iter().zip(&self.written).zip(&mut self.ticks) {
            let parsed = written.as_ref().map(|text| setup.clock.duration(text));
            *ticks = parsed.transpose().map_err(|problem| format!("{name}: {problem}"))?;
        }
        self.setup = Some(*setup);
        let Some(loaded) = &mut self.loaded else { return Ok(Ratio::new(1, 1)) };
        loaded.ticks_to_one(setup.clock).inspect(|&ticks| loaded.witnesses.rescale(ticks))
    }

    fn is_frozen(&self) -> bool {
        let has_weights = self.loaded.is_some() || self.record.scheduled.is_some() && !self.record.is_provisional;
        has_weights && self.ticks[0].is_none()
    }

    /// `events` are in time order, and there are some.
    pub fn observe(&mut self, events: &[Event<F::Features>]) {
        let (is_frozen, record) = (self.is_frozen(), &mut self.record);
        self.loaded.iter_mut().for_each(|loaded| loaded.witnesses.observe(events));
        (record.observed, record.is_fresh) = (record.observed + events.len() as u64, false);
        if is_frozen {
            return;
        }
        let mut later = record.past.split_off(record.past.partition_point(|event| event.time <= events[0].time));
        later.extend(events.iter().cloned());
        later.make_contiguous().sort_by_key(|event| event.time);
        record.past.append(&mut later);
    }

    pub fn forget(&mut self, before: Time) {
        let Record { past, is_fresh, .. } = &mut self.record;
        *is_fresh &= past.drain(..past.partition_point(|event| event.time < before)).len() == 0;
    }

    pub fn retract(&mut self, events: &Events) {
        let Record { past, is_fresh, .. } = &mut self.record;
        let Some(&earliest) = events.time.iter().min() else { return };
        let mut retracted = Bag::from_iter(events.pairs().zip(events.time.iter().copied()));
        let later = past.split_off(past.partition_point(|event| event.time < earliest));
        past.extend(later.into_iter().filter(|event| !retracted.take((event.pair, event.time))));
        *is_fresh = false;
    }

    /// Before an interval is scored: calls `fit` if a fit is due, and saves its weights. It is given the weights of the same
    /// fit if `--fits` has kept them, and gives none if the past was too short.
    ///
    /// A forecast gets the fit that its interval would. It does not move the schedule, so it changes no result.
    pub fn teach(
        &mut self,
        context: &Context,
        fit: impl FnOnce(&Lesson<F::Features>, Option<Arc<F::Weights>>) -> Outcome<Option<Arc<F::Weights>>>,
    ) -> Outcome {
        let (setup, start, [refit, ahead]) =
            (self.setup.ok_or("it was not started")?, context.bounds.start, self.ticks);
        let record = &mut self.record;
        self.loaded
            .iter_mut()
            .filter(|_| !record.has_learnt)
            .try_for_each(|loaded| loaded.check_innocent(&setup, context))?;
        if self.loaded.is_some() && record.scheduled.is_none() {
            record.scheduled = (!context.is_forecast).then_some((start, record.observed));
            return Ok(());
        }
        let is_due = record.scheduled.is_none_or(|(then, observed)| {
            record.is_provisional && record.observed >= (2 * observed).max(1)
                || refit.is_some_and(|period| period.inverse().floor_of(start) > period.inverse().floor_of(then))
        });
        if !is_due {
            return Ok(());
        }
        let lesson = Lesson::new(record.past.make_contiguous(), context.bounds, &setup, ahead);
        if !std::mem::replace(&mut record.is_fresh, true) {
            let name = || lesson.digest((env!("CARGO_PKG_VERSION"), &self.spec, setup.clock), context);
            let file = |folder: &Path| name().map(|name| folder.join(format!("{}-{name:032x}.json", self.model)));
            let place = context.fits.map(file).transpose()?;
            let kept = place.as_ref().and_then(|path| file::read::<F>(path, &self.model).ok());
            let to_keep = place.filter(|_| kept.is_none());
            to_keep.iter().try_for_each(|path| Output::create(path).map(drop))?;
            kept.iter().for_each(|_| context.crew.note(format!("{} reuses the fit that --fits kept", self.model)));
            let weights = fit(&lesson, kept.map(|(_, weights)| weights))?;
            context.crew.finish()?;
            record.has_learnt = weights.is_some();
            for (path, weights) in self.save.iter().chain(&to_keep).filter_map(|path| Some((path, weights.as_ref()?))) {
                let witnesses = Witnesses::of(lesson.events, context);
                file::write(
                    path,
                    &Provenance {
                        model: self.model.clone(),
                        clock: setup.clock,
                        witnesses,
                        held_out: Some(setup.course.held_out),
                    },
                    weights,
                )?;
            }
            let (model, events) = (&self.model, HumanCount(lesson.events.len() as u64));
            if let Some(path) = self.save.as_ref().filter(|_| weights.is_none()) {
                context.crew.note(format!("{model} learnt nothing, so it did not write {}", path.display()));
            }
            // A replay's result says as much.
            if setup.train_span.is_none() {
                context.crew.note(match weights {
                    Some(_) => format!("{model} was fitted on {events} events"),
                    None => format!("{model} has too little to learn from in {events} event(s), and will try again"),
                });
            }
            if let Some(ticks) = lesson.surprising_length().filter(|_| weights.is_some()) {
                let length = setup.clock.show_duration(ticks as Time);
                context.crew.note(format!(
                    "{model} learnt for intervals of {length}; ahead= sets that, up to a quarter of the past"
                ));
            }
        }
        if !context.is_forecast {
            let is_short = lesson.events.len() < ENOUGH_EVENTS || lesson.span() < ENOUGH_INTERVALS * lesson.length;
            (record.scheduled, record.is_provisional) =
                (Some((start, record.observed)), is_short || !record.has_learnt);
        }
        if self.is_frozen() {
            self.record.past = VecDeque::new();
        }
        Ok(())
    }
}
