//! What kind of temporal graph a data set is, from one pass over it.

mod calendar;
mod pairs;
mod times;

use arrow_array::RecordBatchReader;
use rayon::prelude::*;

use self::calendar::Calendar;
use self::pairs::{Pairs, Sums};
use self::times::Times;
use super::replay::Replay;
use super::steps::Step;
use super::{Input, on_threads};
use crate::control::Control;
use crate::error::Result;
use crate::history::{Destinations, Shard};
use crate::models::Needs;
use crate::plan::{Filter, Options, Plan, Setting};
use crate::report::{Degrees, Header, Lifetimes, PeriodPairs, Profile, Statistics};

/// A step with fewer events does not repay handing it to other threads.
const SHARED_FROM: usize = 1 << 12;
/// The suggested intervals hold this many events on average, and there are at most so many.
const SUGGESTED_EVENTS: usize = 200;
const SUGGESTED_INTERVALS: usize = 100;

/// Makes the [`Profile`] of a [`Plan`]'s events.
///
/// ```
/// use edgetide::{Options, Plan, Profiling};
///
/// let options = Options { events: Some("datasets/sample.parquet".into()), ..Options::default() };
/// let profile = Profiling::new(Plan::new(options)?).run()?;
/// assert!(profile.statistics.pairs < profile.data.events as u64);
/// # Ok::<(), edgetide::Error>(())
/// ```
pub struct Profiling {
    plan: Plan,
    pub(crate) input: Input,
    control: Control,
}

impl Profiling {
    /// The plan's models, negatives, hold-out and period play no part.
    pub fn new(plan: Plan) -> Self {
        Self { plan, input: Input::default(), control: Control::default() }
    }

    /// Reads the events from Arrow batches instead of a file.
    pub fn events(mut self, batches: impl RecordBatchReader + Send + 'static) -> Self {
        self.input.batches = Some(Box::new(batches));
        self
    }

    /// Lets another thread watch and cancel the run.
    pub fn control(mut self, control: Control) -> Self {
        self.control = control;
        self
    }

    /// Reads the events once, or twice under `--destinations all`.
    pub fn run(self) -> Result<Profile> {
        let Self { plan, input, control } = self;
        plan.check_plain("a profile")?;
        let is_narrowed = plan.filter != Filter::Interval || plan.setting != Setting::Transductive;
        let options = Options { workers: Some(plan.workers), ..plan.options };
        let plan = Plan::new(Options {
            model: Vec::new(),
            negatives: Vec::new(),
            nodes: None,
            period: None,
            filter: None,
            holdout: None,
            setting: None,
            ..options
        })?;
        let mut profile =
            on_threads(plan.workers, || survey(&input.open(plan, Needs::default(), &control)?, &control))?;
        profile.warnings.extend(is_narrowed.then(|| {
            "the classes are counted under --filter interval and --setting transductive, so eval will count others"
                .into()
        }));
        Ok(profile)
    }
}

fn survey(replay: &std::sync::Arc<Replay>, control: &Control) -> Result<Profile> {
    let (plan, clock) = (&replay.run.plan, replay.run.clock);
    let mut shards: Vec<_> = (0..plan.workers).map(|index| Pairs::new(Shard::new(index, plan.workers))).collect();
    let (mut calendar, mut times) = (Calendar::new(replay)?, Times::new(plan.undirected));
    let (mut offered, mut intervals) = (Destinations::default(), 0);
    let sequencer = replay.walk("profiling", control, |step: Step| {
        times.add(&step.events);
        let stretches = calendar.cut(&step)?;
        if let Some(interval) = &step.interval {
            offered.extend(interval.new_destinations.iter().copied());
            intervals += u64::from(step.events.dst.iter().any(|&dst| offered.contains(dst)));
        }
        let record = |shard: &mut Pairs| shard.record(&step, &stretches, &offered, plan);
        if step.events.len() < SHARED_FROM {
            shards.iter_mut().for_each(record);
        } else {
            shards.par_iter_mut().for_each(record);
        }
        Ok(())
    })?;
    let Header { plan, data, warnings } = replay.header(&sequencer);
    let sums = shards.into_par_iter().map(|shard| shard.finish(&calendar, data.nodes)).reduce_with(Sums::add);
    let Sums { mut exhaustive, periods, lifetimes, degrees: [out, into] } = sums.unwrap_or_default();
    (exhaustive.intervals, exhaustive.destinations) = (intervals, offered.list().len() as u64);
    exhaustive.candidates = exhaustive.classes().iter().sum();

    let period = |(&start, [new, repeated]): (_, [u64; 2])| PeriodPairs { start: clock.number(start), new, repeated };
    let periods: Vec<_> = calendar.periods.iter().zip(periods).map(period).collect();
    let new_shares = periods.iter().map(|period| period.new as f64 / (period.new + period.repeated) as f64);
    let lifetimes = Lifetimes {
        bounds: calendar.bins.iter().map(|&time| clock.number(time)).collect(),
        first_test_bin: calendar.first_test_bin,
        pairs: lifetimes,
    };
    let [ended, returned, new] = lifetimes.across_the_split();
    let share = |part: u64, rest: u64| (part + rest > 0).then(|| part as f64 / (part + rest) as f64);
    let (test_first, last) = replay.periods.times;
    let wanted = (data.test / SUGGESTED_EVENTS).clamp(1, SUGGESTED_INTERVALS) as u64;
    let suggested = clock.round_duration(last.abs_diff(test_first).div_ceil(wanted), times.granularity);
    let statistics = Statistics {
        pairs: ended + returned + new,
        first: clock.number(calendar.bins[0]),
        last: clock.number(last),
        span: clock.show_duration(last.saturating_sub(calendar.bins[0])),
        times: times.distinct,
        granularity: (times.granularity > 0).then(|| clock.spell_duration(times.granularity)),
        tied: times.tied(),
        most_at_once: times.most_at_once(),
        self_loops: times.self_loops,
        sources: Degrees::of(out),
        destinations: Degrees::of(into),
        period: calendar.period.clone(),
        novelty: new_shares.sum::<f64>() / periods.len() as f64,
        reoccurrence: share(returned, ended),
        surprise: share(new, returned),
        suggested_every: clock.spell_duration(suggested),
        exhaustive,
        periods,
        lifetimes,
    };
    Ok(Profile::new(Header { plan, data, warnings }, statistics))
}
