//! The timely dataflow, and the threads that run it.
//!
//! ```text
//! steps ─all─▶ score ─levels, all─▶ count ─bins, by interval─▶ summarise ─first worker─▶ collect
//! ```
//! One timestamp carries many steps, so tiny intervals cost no more coordination than large ones.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use timely::ExchangeData;
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::generic::Operator;
use timely::dataflow::operators::vec::Map;
use timely::dataflow::operators::{Exchange as _, Input, Probe};
use timely::dataflow::{InputHandleVec, ProbeHandle, StreamVec};
use timely::worker::Worker;

use super::cluster::Cluster;
use super::evaluator::{Evaluator, Pause};
use super::exchange::{Yield, step_of, tick_of};
use super::steps::Step;
use super::supply::{Fed, Supply};
use crate::control::{Control, lock};
use crate::error::{Error, Result, contain};
use crate::report::{Account, Closed, Part};

/// How long a worker that is done sleeps before it looks for a failure again.
const NAP: Duration = Duration::from_micros(500);
/// The frontier once no tick is left.
const END: u64 = u64::MAX;

/// Takes in the steps' yields, in order.
pub(super) type Collect = Box<dyn Fn(Yield<Closed>) -> Result<()> + Send + Sync>;

/// What the threads of a process share.
pub(super) struct Job {
    supply: Arc<dyn Supply>,
    control: Control,
    /// One for each worker that holds a shard. The others only read input and summarise.
    evaluators: Mutex<Vec<Option<Evaluator>>>,
    collect: Collect,
    failure: Mutex<Option<Error>>,
    cluster: OnceLock<Arc<Cluster>>,
    /// One for each model, once the run is over.
    pub accounts: Mutex<Vec<Account>>,
}

impl Job {
    pub fn new(supply: Arc<dyn Supply>, evaluators: Vec<Evaluator>, control: Control, collect: Collect) -> Arc<Self> {
        let evaluators = Mutex::new(evaluators.into_iter().map(Some).collect());
        Arc::new(Self {
            supply,
            control,
            evaluators,
            collect,
            failure: Mutex::default(),
            cluster: OnceLock::new(),
            accounts: Mutex::default(),
        })
    }

    /// Runs to the end on `workers` threads. The first failure stops them all.
    pub fn run(self: &Arc<Self>, workers: usize, cluster: Option<&Arc<Cluster>>) -> Result<()> {
        let (builders, network) = match cluster {
            Some(cluster) => {
                self.cluster.get_or_init(|| cluster.clone()).network(workers).map_err(|error| error.to_string())
            }
            None => timely::CommunicationConfig::Process(workers).try_build(),
        }
        .map_err(Error::Worker)?;
        let job = self.clone();
        let threads =
            timely::execute::execute_from(builders, network, timely::WorkerConfig::default(), move |worker| {
                job.report(contain(|| job.work(worker, workers)).unwrap_or_else(|panic| Err(Error::Worker(panic))));
                worker.installed_dataflows().into_iter().for_each(|dataflow| worker.drop_dataflow(dataflow));
            });
        for joined in threads.map_err(Error::Worker)?.join() {
            self.report(joined.map_err(Error::Worker));
        }
        lock(&self.failure).take().map_or(Ok(()), Err)
    }

    fn report<T>(&self, outcome: Result<T>) -> Option<T> {
        let keep = |error| {
            let mut failure = lock(&self.failure);
            let first = failure.get_or_insert(error);
            // The other processes would wait for this one's workers.
            self.cluster.get().into_iter().for_each(|cluster| cluster.fail(first));
        };
        outcome.map_err(keep).ok()
    }

    /// `local` is the number of workers in each process.
    fn work(self: &Arc<Self>, worker: &mut Worker, local: usize) -> Result<()> {
        let place = worker.index() % local;
        let evaluator = Rc::new(RefCell::new(lock(&self.evaluators).get_mut(place).and_then(Option::take)));
        let (input, probe) = self.build(worker, local, evaluator.clone());
        let mut input = Some(input);
        while !probe.done() && lock(&self.failure).is_none() {
            self.control.check()?;
            let finished = probe.with_frontier(|frontier| frontier.first().copied().map_or(END, step_of));
            let nap = match (self.supply.work(finished)?, &mut input) {
                (Fed::Steps(mut steps), Some(input)) => {
                    input.send_batch(&mut steps);
                    Duration::ZERO
                }
                (Fed::Idle(nap), _)
                    if evaluator.borrow().as_ref().is_some_and(Evaluator::is_busy) || !self.supply.read_ahead() =>
                {
                    nap
                }
                _ => Duration::ZERO,
            };
            match self.supply.next_step() {
                Some(step) => input.iter_mut().for_each(|input| input.advance_to(tick_of(step))),
                None => input = None,
            }
            worker.step_or_park(Some(nap));
        }
        // The others may still be waiting to hear that this worker is done.
        while lock(&self.failure).is_none() && worker.step_or_park(Some(NAP)) {
            self.control.check()?;
        }
        let is_first_and_well = worker.index() == 0 && lock(&self.failure).is_none();
        if let Some(evaluator) = evaluator.borrow_mut().as_mut().filter(|_| is_first_and_well) {
            *lock(&self.accounts) = evaluator.accounts()?;
        }
        Ok(())
    }

    fn build(
        self: &Arc<Self>,
        worker: &mut Worker,
        local: usize,
        evaluator: Rc<RefCell<Option<Evaluator>>>,
    ) -> (InputHandleVec<u64, Arc<Step>>, ProbeHandle<u64>) {
        let wake_scoring = Rc::new(RefCell::new(None));
        worker.dataflow(|scope| {
            let (input, steps) = scope.new_input::<Vec<Arc<Step>>>();
            let here = scope.index() as u64;

            let (job, scoring, wake) = (self.clone(), evaluator.clone(), wake_scoring.clone());
            let notices = stage(
                broadcast(steps, local),
                move |_| here,
                "Score",
                move |steps, frontier, notices, activator| {
                    wake.borrow_mut().get_or_insert_with(|| activator.clone());
                    let Some(evaluator) = &mut *scoring.borrow_mut() else { return frontier };
                    match job.report(evaluator.advance(steps, notices)) {
                        Some(Pause::Drained) if frontier == END => return END,
                        Some(Pause::Round) => activator.activate(),
                        _ => {}
                    }
                    evaluator.tick()
                },
            );

            let job = self.clone();
            let parts = stage(
                broadcast(notices, local),
                move |_| here,
                "Count",
                move |notices, frontier, parts, _| {
                    wake_scoring.borrow().iter().for_each(timely::scheduling::Activator::activate);
                    let counted = evaluator
                        .borrow_mut()
                        .as_mut()
                        .map_or(Ok(()), |evaluator| evaluator.count(notices, frontier, parts));
                    job.report(counted);
                    frontier
                },
            );

            let mut open = BTreeMap::<u64, Yield<Part>>::new();
            let closed = stage(
                parts,
                |part| part.step,
                "Summarise",
                move |parts, frontier, closed, _| {
                    for part in parts {
                        match open.get_mut(&part.step) {
                            Some(sum) => sum.add(part),
                            None => _ = open.insert(part.step, part),
                        }
                    }
                    closed.extend(settled(&mut open, frontier).map(Yield::close));
                    frontier
                },
            );

            let (job, mut waiting) = (self.clone(), BTreeMap::<u64, Yield<Closed>>::new());
            let done = stage(
                closed,
                |_| 0,
                "Collect",
                move |closed, frontier, _: &mut Vec<()>, _| {
                    waiting.extend(closed.into_iter().map(|interval| (interval.step, interval)));
                    if lock(&job.failure).is_none() {
                        job.report(settled(&mut waiting, frontier).try_for_each(&job.collect));
                    }
                    frontier
                },
            );
            (input, done.probe().0)
        })
    }
}

/// Gives every worker each record. One copy crosses the network to each process, whose `local` workers share it.
fn broadcast<T: ExchangeData + Sync>(stream: StreamVec<'_, u64, Arc<T>>, local: usize) -> StreamVec<'_, u64, Arc<T>> {
    let (here, all) = (stream.scope().index(), stream.scope().peers());

    let stream = if all > local { to_each(stream, (here % local..all).step_by(local).collect()) } else { stream };
    to_each(stream, (here - here % local..).take(local).collect())
}

fn to_each<T: ExchangeData + Clone>(stream: StreamVec<'_, u64, T>, workers: Vec<usize>) -> StreamVec<'_, u64, T> {
    let copies = move |record: T| workers.iter().map(|&worker| (worker as u64, record.clone())).collect::<Vec<_>>();
    stream.flat_map(copies).exchange(|(worker, _)| *worker).map(|(_, record)| record)
}

/// Removes the entries of the steps that lie wholly before `frontier`, in order.
fn settled<T>(by_step: &mut BTreeMap<u64, T>, frontier: u64) -> impl Iterator<Item = T> + use<T> {
    let later = by_step.split_off(&step_of(frontier));
    std::mem::replace(by_step, later).into_values()
}

/// An operator that sends each record to the worker that `route` names, and hands `logic` what has
/// arrived along with the frontier. `logic` fills the output, and gives the earliest tick at which
/// it may still send.
fn stage<'scope, In: ExchangeData, Out: 'static>(
    stream: StreamVec<'scope, u64, In>,
    route: impl FnMut(&In) -> u64 + 'static,
    name: &str,
    mut logic: impl FnMut(Vec<In>, u64, &mut Vec<Out>, &timely::scheduling::Activator) -> u64 + 'static,
) -> StreamVec<'scope, u64, Out> {
    let scope = stream.scope();
    stream.unary_frontier::<timely::container::CapacityContainerBuilder<Vec<Out>>, _, _, _>(
        Exchange::new(route),
        name,
        move |capability, info| {
            let (mut capability, activator) = (Some(capability), scope.activator_for(info.address));
            move |(input, frontier), output| {
                let (mut arrived, mut produced) = (Vec::new(), Vec::new());
                input.for_each(|_, records| arrived.append(records));
                let Some(held) = &mut capability else { return };
                let hold =
                    logic(arrived, frontier.frontier().first().copied().unwrap_or(END), &mut produced, &activator);
                output.session(held).give_container(&mut produced);
                if hold == END { capability = None } else { held.downgrade(&hold) }
            }
        },
    )
}
