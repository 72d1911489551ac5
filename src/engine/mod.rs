//! Running a plan: the dataflow, and what feeds it.

mod check;
mod cluster;
mod cutter;
mod dataflow;
mod errands;
mod evaluator;
mod exchange;
mod exhaustive;

mod input;
mod lister;
mod listing;
mod live;
mod past;
mod predict;
mod profile;
mod replay;
mod revise;
mod run;
mod sampled;
mod scoring;
mod steps;
mod supply;
#[cfg(feature = "python")]
pub(crate) mod training;

use std::sync::{Arc, Mutex};

use arrow_array::RecordBatchReader;

pub(crate) use self::input::Input;
pub use self::listing::{Candidates, Written};
pub use self::live::Streamed;
pub use self::predict::Predict;
pub use self::profile::Profiling;
pub use self::scoring::Scoring;

use self::cluster::{Charter, Cluster};
use self::dataflow::Job;
use self::evaluator::Duties;
use self::exchange::Yield;
use self::replay::{Feed, Replay};
use self::run::Team;
use crate::control::{Control, lock};
use crate::error::{Error, Result, refuse};

use crate::models::{Entrant, Model, Needs, erase, registry};
use crate::plan::{Plan, repeated};
use crate::report::{Closed, Detail, Report, Results};

/// One run of a [`Plan`], with any models of one's own.
///
/// ```
/// use edgetide::{Evaluation, Options, Plan};
///
/// let options = Options { events: Some("datasets/sample.parquet".into()), batch: Some(200), ..Options::default() };
/// let report = Evaluation::new(Plan::new(options)?).run()?;
/// let [edgebank, recency, _popularity] = &report.results[..] else { unreachable!() };
/// assert!(recency.summary.metrics.all.ap > edgebank.summary.metrics.all.ap);
/// # Ok::<(), edgetide::Error>(())
/// ```
pub struct Evaluation {
    plan: Plan,
    /// Each with its place among all the models, if it does not simply follow them.
    pub(crate) plugged: Vec<(Option<usize>, Entrant)>,
    pub(crate) input: Input,
    control: Control,
    detail: Detail,
}

impl Evaluation {
    /// With no model in the plan and none added, it runs `edgebank`, `recency` and `popularity`.
    pub fn new(plan: Plan) -> Self {
        Self {
            plan,
            plugged: Vec::new(),
            input: Input::default(),
            control: Control::default(),
            detail: Detail::Intervals,
        }
    }

    /// Adds a model after those that the plan names. Each worker gets a clone.
    pub fn model(mut self, name: &str, model: impl Model + Clone) -> Self {
        self.plugged.push((None, Entrant::new(name, model)));
        self
    }

    /// Adds a model that cannot be cloned. One worker then keeps the whole history and calls every model.
    pub fn single_model(mut self, name: &str, model: impl Model) -> Self {
        self.plugged.push((None, Entrant::single(name, model.needs(), erase(model))));
        self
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

    /// Chooses how much the report keeps. The default is [`Detail::Intervals`].
    pub fn detail(mut self, detail: Detail) -> Self {
        self.detail = detail;
        self
    }

    /// Replays the events and evaluates every model against every kind of negatives, in one pass.
    pub fn run(mut self) -> Result<Report> {
        let (entrants, plan, control) = (self.leading()?, self.plan.clone(), self.control.clone());
        Cluster::around(&plan, entrants, &control, |entrants, cluster| self.replay(entrants, cluster))
    }

    /// The models of a run that has the results.
    fn leading(&mut self) -> Result<Vec<Entrant>> {
        if self.plan.is_follower() {
            refuse!("only process 0 has the results; the others call `follow` with the same settings");
        }
        self.entrants(&registry::DEFAULTS)
    }

    fn replay(self, entrants: Vec<Entrant>, cluster: Option<&Arc<Cluster>>) -> Result<Report> {
        let names: Vec<String> = entrants.iter().map(|entrant| entrant.name.clone()).collect();
        let (workers, control, detail) = (self.plan.workers, self.control.clone(), self.detail);
        let (replay, teams) = self.start(entrants)?;
        let (run, duties) = (
            &replay.run,
            Duties { keep_ranks: detail == Detail::Ranks, keep_curves: detail >= Detail::Intervals, forecast: None },
        );
        cluster.inspect(|cluster| cluster.announce(&Charter::new(run, duties, None)));
        let evaluators = duties.evaluators(teams, &control);
        let mut results =
            Results::new(&names, &run.plan.options.negatives, run.plan.cutoffs.clone(), run.clock, detail);
        run.forget_after.inspect(|_| results.keep_ids(run.directory.clone()));
        let (results, feed) = (Arc::new(Mutex::new(results)), Arc::new(Feed::new(replay.clone(), control.clone())));
        let collected = results.clone();
        let collect = move |done: Yield<Closed>| {
            done.interval.into_iter().for_each(|interval| lock(&collected).add(interval));
            Ok(())
        };
        let job = Job::new(feed.clone(), evaluators, control, Box::new(collect));
        job.run(workers, cluster)?;
        let mut results = lock(&results);
        results.set_accounts(&lock(&job.accounts));
        Ok(results.finish(feed.header(), run.directory.clone()))
    }

    /// Opens the input, and gives each shard of the history its copies of the models.
    fn start(self, entrants: Vec<Entrant>) -> Result<(Arc<Replay>, Vec<Team>)> {
        let needs = Needs::of(&entrants);
        let replay = on_threads(self.plan.workers, || self.input.open(self.plan, needs, &self.control))?;
        let teams = replay.run.teams(entrants, needs)?;
        Ok((replay, teams))
    }

    fn entrants(&mut self, defaults: &[&str]) -> Result<Vec<Entrant>> {
        let named = &mut self.plan.options.model;
        if named.is_empty() && self.plugged.is_empty() {
            named.extend(defaults.iter().map(|&name| name.to_owned()));
        }
        let mut entrants = named.iter().map(|spec| registry::build(spec)).collect::<Result<Vec<_>>>()?;
        self.plugged.drain(..).for_each(|(place, entrant)| entrants.insert(place.unwrap_or(entrants.len()), entrant));
        if let Some(at) = repeated(&entrants.iter().map(|entrant| &entrant.name).collect::<Vec<_>>()) {
            refuse!("the model {} is given twice", entrants[at].name);
        }
        Ok(entrants)
    }
}

/// Runs `work` where parallel reading and writing use this many threads.
pub(crate) fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
    pool.map_err(|error| Error::Worker(error.to_string()))?.install(work)
}
