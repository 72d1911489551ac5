//! One worker's score-then-observe loop, and the counting that trails it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::errands::{self, Forecaster};
use super::exchange::{Notice, Yield, step_of, tick_of};
use super::exhaustive::{Exhaustive, Hubs, Record, Scene, Wanted};
use super::past::Past;
use super::revise::Revision;
use super::run::Team;
use super::sampled;
use super::steps::{Errand, Step};
use crate::candidates::{Interval, Queries};
use crate::control::Control;
use crate::error::Result;
use crate::event::Events;
use crate::history::{Link, Totals};
use crate::metrics::{Levels, Ordinal};
use crate::models::{Forgotten, Scorer};
use crate::plan::Negatives;
use crate::report::{Account, Counted, Part};

/// Scoring pauses after this many events, so that the other workers hear of its levels soon.
const ROUND_EVENTS: usize = 1 << 15;
/// Scoring waits for counting once its records take this much memory.
const MOST_RECORDED_BYTES: usize = 16 << 20;

/// Is shown each interval's positives before they are scored.
pub(super) type Onlooker = Box<dyn FnMut(&Past, &Interval, &Queries) -> Result<()> + Send>;

/// An interval that has been scored, and waits for the other workers' levels.
struct Scored {
    step: Arc<Step>,
    queries: Queries,
    totals: Option<Totals>,
    records: Vec<Record>,
    part: Part,
}

/// Why scoring stopped for now.
#[derive(PartialEq, Eq)]
pub(super) enum Pause {
    /// It can go on at once.
    Round,
    /// It needs word from the other workers.
    Blocked,
    /// It needs more steps.
    Drained,
}

/// What a run asks of its workers besides the metrics.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Duties {
    pub keep_ranks: bool,
    pub keep_curves: bool,
    pub forecast: Option<Wanted>,
}

impl Duties {
    pub fn evaluators(self, teams: Vec<Team>, control: &Control) -> Vec<Evaluator> {
        teams.into_iter().map(|(past, scorers)| Evaluator::new(past, scorers, control.clone(), self)).collect()
    }
}

pub(super) struct Evaluator {
    past: Past,
    scorers: Vec<Scorer>,
    exhaustive: Vec<Exhaustive>,
    hubs: Hubs,
    control: Control,
    keep_ranks: bool,
    keep_curves: bool,
    is_busy: bool,
    arrived: BTreeMap<u64, Arc<Step>>,
    /// This worker has sent its notices for all ticks before `tick`, and has everyone's before `heard`.
    tick: u64,
    heard: u64,
    totals: BTreeMap<u64, Totals>,
    levels: BTreeMap<u64, Vec<Vec<Ordinal>>>,
    scored: VecDeque<Scored>,
    recorded_bytes: usize,
    unobserved: Option<Arc<Step>>,
    answered: Vec<Yield<Part>>,
    forecaster: Option<Forecaster>,
    pub onlooker: Option<Onlooker>,
}

impl Evaluator {
    fn new(
        past: Past,
        scorers: Vec<Scorer>,
        control: Control,
        Duties { keep_ranks, keep_curves, forecast }: Duties,
    ) -> Self {
        Self {
            past,
            forecaster: forecast.map(|wanted| Forecaster::new(wanted, scorers.len())),
            exhaustive: scorers.iter().map(|_| Exhaustive::default()).collect(),
            scorers,
            hubs: Hubs::default(),
            control,
            keep_ranks,
            keep_curves,
            is_busy: false,
            arrived: BTreeMap::new(),
            tick: 0,
            heard: 0,
            totals: BTreeMap::new(),
            levels: BTreeMap::new(),
            scored: VecDeque::new(),
            recorded_bytes: 0,
            unobserved: None,
            answered: Vec::new(),
            onlooker: None,
        }
    }

    pub fn tick(&self) -> u64 {
        self.tick
    }

    /// Whether it paused with steps in hand that it can take at once.
    pub fn is_busy(&self) -> bool {
        self.is_busy
    }

    /// What each model has to say of itself, after the last step.
    pub fn accounts(&mut self) -> Result<Vec<Account>> {
        let context =
            self.past.context(&Interval { nodes: self.past.run.directory.len(), ..Interval::default() }, None);
        self.scorers
            .iter_mut()
            .map(|scorer| {
                scorer.call(|model| Ok(Account { counts: model.counts(&context), importances: model.importances() }))
            })
            .collect()
    }

    /// Takes in steps, in any order, and goes as far through them as it can.
    pub fn advance(&mut self, steps: Vec<Arc<Step>>, notices: &mut Vec<Arc<Notice>>) -> Result<Pause> {
        self.arrived.extend(steps.into_iter().map(|step| (step.number, step)));
        self.is_busy = false;
        let mut events = 0;
        while events < ROUND_EVENTS {
            if self.scored.back().is_some_and(|scored| scored.records.iter().any(Record::holds_model)) {
                return Ok(Pause::Blocked);
            }
            if let Some(step) = self.unobserved.take() {
                self.observe(&step)?;
            }
            let Some(step) = self.arrived.get(&step_of(self.tick)).cloned() else { return Ok(Pause::Drained) };
            let is_scored = step.interval.is_some() || matches!(step.errand, Some(Errand::Forecast(..)));
            if is_scored && (!self.has_totals(step.number, notices) || self.recorded_bytes > MOST_RECORDED_BYTES) {
                return Ok(Pause::Blocked);
            }
            // Counting reads the history and the destinations as lists that only grow.
            if step.revision.is_some() && !self.scored.is_empty() {
                return Ok(Pause::Blocked);
            }
            self.learn_names(&step)?;
            step.revision.iter().try_for_each(|revision| self.revise(revision))?;
            step.interval.iter().try_for_each(|interval| self.score(&step, interval, notices))?;
            step.errand.iter().try_for_each(|errand| self.run_errand(step.number, errand))?;
            events += step.events.len() + 32;
            self.tick = tick_of(step.number + 1);
            self.unobserved = self.arrived.remove(&step.number);
        }
        self.is_busy = true;
        Ok(Pause::Round)
    }

    /// Whether everyone's totals for a step are in, if they are kept. Sends this worker's first.
    fn has_totals(&mut self, step: u64, notices: &mut Vec<Arc<Notice>>) -> bool {
        let Some(own) = self.past.history.own_totals() else { return true };
        if self.tick == tick_of(step) {
            notices.push(Arc::new(Notice::Totals(step, own)));
            self.tick += 1;
        }
        self.heard >= self.tick
    }

    fn observe(&mut self, step: &Step) -> Result<()> {
        self.past.record(step, |src, degree, before, after| self.hubs.follow(src, degree, before, after));
        for (scorer, exhaustive) in self.scorers.iter_mut().zip(&mut self.exhaustive) {
            exhaustive.observe(scorer, &step.events, &self.past.history)?;
        }
        self.forecaster.iter_mut().for_each(|forecaster| forecaster.follow(&step.events));
        self.control.check()
    }

    fn learn_names(&mut self, step: &Step) -> Result<()> {
        let run = &self.past.run;
        if run.plan.is_follower() && !step.names.is_empty() {
            run.directory.learn(&step.names, run.forget_after.is_some());
        }
        let mut told = self.scorers.iter_mut().take_while(|_| !step.reused.is_empty());
        told.try_for_each(|scorer| scorer.call(|model| model.reuse(&step.reused)))
    }

    fn revise(&mut self, revision: &Revision) -> Result<()> {
        let Past { history, destinations, .. } = &mut self.past;
        let forecasting = self.forecaster.iter_mut().flat_map(|forecaster| &mut forecaster.states);
        let mut states: Vec<&mut Exhaustive> = self.exhaustive.iter_mut().chain(forecasting).collect();
        destinations.extend(revision.new_destinations.iter().copied());
        states.iter_mut().for_each(|state| state.revise(revision, destinations.list()));
        destinations.remove(&revision.gone_destinations);
        let changed = |src, degree, before: &Link, after: &Link| {
            self.hubs.revise(src, degree, before, after);
            states.iter_mut().filter(|_| after.count == 0).for_each(|state| state.unlink(src));
        };
        let Some(before) = revision.cutoff else {
            history.restate(&revision.restated, revision.now, changed);
            return self
                .scorers
                .iter_mut()
                .try_for_each(|scorer| scorer.call(|model| model.retract(&revision.retracted, history)));
        };
        let pairs = &history.forget(before, changed);
        let forgotten =
            Forgotten { before, pairs, destinations: &revision.gone_destinations, nodes: &revision.gone_nodes };
        self.scorers.iter_mut().try_for_each(|scorer| scorer.call(|model| model.forget(&forgotten, history)))
    }

    fn run_errand(&mut self, step: u64, errand: &Errand) -> Result<()> {
        let answer = match (errand, &mut self.forecaster) {
            (Errand::Save, _) => Some(errands::save(&self.past, &mut self.scorers)?),
            (Errand::Forecast(interval, sources), Some(forecaster)) => {
                let queries = &self.past.enter(&Events::default(), interval);
                let (past, control) = (&self.past, &self.control);
                let context = past.context(interval, self.totals.remove(&step));
                let scene = Scene { past, context, interval, queries, control, keep_ranks: false };
                forecaster.forecast(&mut self.scorers, scene, sources)?
            }
            (Errand::Forecast(..), None) => None,
        };
        self.answered.extend(answer.map(|answer| Yield { step, interval: None, answers: vec![answer] }));
        Ok(())
    }

    fn score(&mut self, step: &Arc<Step>, interval: &Interval, notices: &mut Vec<Arc<Notice>>) -> Result<()> {
        let queries = self.past.enter(&step.events, interval);
        self.onlooker.iter_mut().try_for_each(|look| look(&self.past, interval, &queries))?;
        let totals = self.totals.remove(&step.number);
        let (past, plan) = (&self.past, &self.past.run.plan);
        if queries.sources.is_empty()
            && queries.cold == 0
            && plan.negatives.iter().all(|negatives| *negatives == Negatives::Exhaustive)
        {
            return Ok(());
        }
        let scene = Scene {
            past,
            context: past.context(interval, totals),
            interval,
            queries: &queries,
            control: &self.control,
            keep_ranks: self.keep_ranks,
        };
        let mut part =
            Part { bounds: interval.bounds, cold: queries.cold, keep_curves: self.keep_curves, results: Vec::new() };
        part.results.resize_with(self.scorers.len() * plan.negatives.len(), Counted::default);
        let mut records = Vec::new();
        // Whole rows come first: a sample would tell a model which of them hold the positives.
        if plan.negatives.contains(&Negatives::Exhaustive) && !queries.sources.is_empty() {
            for (scorer, exhaustive) in self.scorers.iter_mut().zip(&mut self.exhaustive) {
                let room = (plan.score_bytes / past.history.shard().count()).saturating_sub(self.recorded_bytes);
                let record = exhaustive.record(scorer, &mut self.hubs, scene, room)?;
                self.recorded_bytes += record.bytes();
                records.push(record);
            }
            let levels = records.iter().map(|record| record.levels(&queries)).collect();
            notices.push(Arc::new(Notice::Levels(step.number, levels)));
        }
        for kind in (0..plan.negatives.len()).filter(|&kind| plan.negatives[kind] != Negatives::Exhaustive) {
            let slots = part.results.iter_mut().skip(kind).step_by(plan.negatives.len());
            slots.zip(sampled::evaluate(kind, &mut self.scorers, scene)?).for_each(|(slot, counted)| *slot = counted);
        }
        self.scored.push_back(Scored { step: step.clone(), queries, totals, records, part });
        Ok(())
    }

    /// Takes in notices, which are complete for the ticks before `frontier`, and counts what they settle.
    pub fn count(&mut self, notices: Vec<Arc<Notice>>, frontier: u64, parts: &mut Vec<Yield<Part>>) -> Result<()> {
        parts.append(&mut self.answered);
        for notice in notices {
            match &*notice {
                Notice::Totals(step, totals) => *self.totals.entry(*step).or_default() += *totals,
                Notice::Levels(step, levels) => {
                    let all = self.levels.entry(*step).or_insert_with(|| vec![Vec::new(); levels.len()]);
                    all.iter_mut().zip(levels).for_each(|(all, scores)| all.extend(scores));
                }
            }
        }
        self.heard = frontier;
        let (past, kinds) = (&self.past, &self.past.run.plan.negatives);
        let kind = kinds.iter().position(|negatives| *negatives == Negatives::Exhaustive).unwrap_or(0);
        while let Some(Scored { step, queries, totals, records, mut part }) =
            self.scored.pop_front_if(|scored| scored.step.number < step_of(frontier))
        {
            let Some(interval) = &step.interval else { continue };
            let scene = Scene {
                past,
                context: past.context(interval, totals),
                interval,
                queries: &queries,
                control: &self.control,
                keep_ranks: self.keep_ranks,
            };
            for (model, (record, levels)) in
                records.into_iter().zip(self.levels.remove(&step.number).unwrap_or_default()).enumerate()
            {
                self.recorded_bytes -= record.bytes();
                let counted = self.exhaustive[model].count(
                    record,
                    Levels::of(levels),
                    &mut self.scorers[model],
                    &mut self.hubs,
                    scene,
                )?;
                part.results[model * kinds.len() + kind] = counted;
            }
            parts.push(Yield { step: step.number, interval: Some(part), answers: Vec::new() });
            self.control.check()?;
        }
        self.levels = self.levels.split_off(&step_of(frontier));
        Ok(())
    }
}
