//! Events that are open, and the runs that Python makes over them.

use std::path::PathBuf;
use std::sync::mpsc::{Receiver, sync_channel};
use std::sync::{Arc, Mutex};

use arrow_array::RecordBatch;
use numpy::IntoPyArray;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3_arrow::{PyRecordBatch, PyRecordBatchReader};

use super::caller::{Caller, Cancelling, contained, receive, serve};
use super::model::{NewNodes, Remote, columns, indexes};
use super::results::{Profile, Report};
use crate::control::{Control, lock};
use crate::engine::{Input, on_threads, training};
use crate::error::{Error, Result};
use crate::io::{Timeline, Vectors};
use crate::models::{Entrant, Needs, Node, registry};
use crate::{Candidates, Detail, Evaluation, Options, Plan, Predict, Profiling};

/// Options by their flags' names, each with its values as they would be typed.
pub(super) type Settings = Vec<(String, Vec<String>)>;
/// A Python model's place among all the models, its name, its adapter, and whether it has factors.
pub(super) type Plugged = Vec<(usize, String, Py<PyAny>, bool)>;

pub(super) fn plan(settings: Settings) -> Result<Plan> {
    Plan::new(Options::from_settings(settings)?)
}

pub(super) fn needs_of(names: &[String]) -> Needs {
    let has = |name: &str| names.iter().any(|need| need == name);
    Needs { weights: has("weights"), labels: has("labels"), features: has("features"), ..Needs::default() }
}

/// From the table, or else the file that the options name.
pub(super) fn node_features(
    options: &Options,
    table: Option<crate::io::Batches>,
    control: &Control,
) -> Result<Option<Arc<Vectors>>> {
    let is_given = table.is_some() || options.nodes.is_some();
    is_given
        .then(|| Vectors::read_features(&options.nodes.clone().unwrap_or_default(), table, control).map(Arc::new))
        .transpose()
}

pub(super) fn plug(evaluation: &mut Evaluation, models: Plugged, needs: Needs, caller: &Caller) {
    for (place, name, adapter, has_factors) in models {
        let remote = Remote::new(adapter, has_factors, caller.clone());
        evaluation.plugged.push((Some(place), Entrant::single(&name, needs, Box::new(remote))));
    }
}

pub(super) fn table(py: Python, batch: RecordBatch) -> PyResult<Bound<PyAny>> {
    PyRecordBatch::new(batch).into_pyarrow(py)
}

#[pyclass(frozen)]
pub(super) struct Session {
    timeline: Arc<Timeline>,
    node_features: Option<Arc<Vectors>>,
}

impl Session {
    fn input(&self) -> Input {
        Input {
            batches: None,
            timeline: Arc::new(self.timeline.clone().into()),
            node_features: self.node_features.clone(),
        }
    }

    /// Serves `work`, which is given an evaluation of the models.
    fn run<T: Send + 'static>(
        &self,
        py: Python,
        settings: Settings,
        models: Plugged,
        work: impl FnOnce(Evaluation) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let mut evaluation = Evaluation::new(plan(settings)?);
        evaluation.input = self.input();
        serve(py, move |caller: &Caller, control: &Control| {
            plug(&mut evaluation, models, Needs::default(), caller);
            work(evaluation.control(control.clone()))
        })
    }
}

#[pymethods]
impl Session {
    /// Opens a table, or else the events that the settings name. `needs` names the extra columns to read.
    #[new]
    fn new(
        py: Python,
        settings: Settings,
        events: Option<PyRecordBatchReader>,
        nodes: Option<PyRecordBatchReader>,
        needs: Vec<String>,
        is_history: bool,
    ) -> PyResult<Self> {
        let Plan { options, workers, .. } = plan(settings)?;
        // Building a model that reads vectors would read them twice, and it needs no column.
        let light = options.model.iter().filter(|spec| !spec.contains("path=")).map(|spec| registry::build(spec));
        let needs = needs_of(&needs).union(Needs::of(&light.collect::<Result<Vec<_>>>()?));
        let (events, nodes) = (
            events.map(PyRecordBatchReader::into_reader).transpose()?,
            nodes.map(PyRecordBatchReader::into_reader).transpose()?,
        );
        serve(py, move |_, control| {
            on_threads(workers, || {
                let node_features = node_features(&options, nodes, control)?;
                let timeline = match options.events.as_ref().filter(|_| is_history) {
                    Some(path) => Timeline::open_history(path, &options, needs, control),
                    None => Timeline::open(&options, events, needs, control),
                };
                Ok(Self { timeline: Arc::new(timeline?), node_features })
            })
        })
    }

    fn evaluate(&self, py: Python, settings: Settings, models: Plugged) -> PyResult<Report> {
        self.run(py, settings, models, |evaluation| evaluation.detail(Detail::Ranks).run())
            .map(|report| Report::new(report, self.input()))
    }

    fn profile(&self, py: Python, settings: Settings) -> PyResult<Profile> {
        crate::cli::profile::refuse_unused(&Options::from_settings(settings.clone())?)?;
        let mut profiling = Profiling::new(plan(settings)?);
        profiling.input = self.input();
        serve(py, move |_, control| profiling.control(control.clone()).run().map(Profile))
    }

    fn check(&self, py: Python, settings: Settings, models: Plugged) -> PyResult<()> {
        self.run(py, settings, models, Evaluation::check)
    }

    /// The batches of predictions, and the run's warnings.
    fn predict<'py>(
        &self,
        py: Python<'py>,
        settings: Settings,
        models: Plugged,
        what: (usize, bool, Option<PathBuf>),
    ) -> PyResult<(Vec<Bound<'py, PyAny>>, Vec<String>)> {
        crate::cli::predict::refuse_unused(&Options::from_settings(settings.clone())?)?;
        let (batches, warnings) = self.run(py, settings, models, move |evaluation| {
            let mut batches = Vec::new();
            let warnings =
                evaluation.predict(&Predict { top: what.0, unseen_only: what.1, sources: what.2 }, |batch| {
                    batches.push(batch);
                    Ok(())
                })?;
            Ok((batches, warnings))
        })?;
        Ok((batches.into_iter().map(|batch| table(py, batch)).collect::<PyResult<_>>()?, warnings))
    }

    fn candidates(&self, settings: Settings, max_rows: Option<u64>, out: Option<PathBuf>) -> PyResult<Batches> {
        let (cancelling, (sender, receiver)) = (Cancelling::default(), sync_channel(4));
        let mut candidates = Candidates::new(plan(settings)?)
            .max_rows(max_rows.unwrap_or(Candidates::MAX_ROWS))
            .control(cancelling.0.clone());
        candidates.input = self.input();
        std::thread::Builder::new().spawn(move || {
            let send = |batch: RecordBatch| {
                if batch.num_rows() == 0 { Ok(()) } else { sender.send(Ok(batch)).map_err(|_| Error::Interrupted) }
            };
            let listed = contained(|| match out {
                Some(path) => candidates.write(&path),
                None => candidates.for_each(send),
            });
            listed.err().map(|error| sender.send(Err(error)).is_ok())
        })?;
        Ok(Batches { receiver: Mutex::new(Some(receiver)), _cancelling: cancelling })
    }

    /// The visible train events, every node's id and features, and the plan as JSON.
    fn train<'py>(&self, py: Python<'py>, settings: Settings, is_prediction: bool) -> PyResult<Bound<'py, PyAny>> {
        let (plan, input) = (plan(settings)?, self.input());
        let recorded =
            serde_json::json!(Options { bipartite: Some(self.timeline.bipartite), ..plan.options.clone() }).to_string();
        let (events, nodes) = serve(py, move |_, control| {
            on_threads(plan.workers, || {
                let replay =
                    input.open(if is_prediction { plan.for_prediction() } else { plan }, Needs::default(), control)?;
                let events = training::train_events(&replay, control)?;
                let ids = (0..replay.run.directory.len()).map(|node| replay.run.directory.id(node as Node)).collect();
                Ok((events, NewNodes::new(ids, replay.run.node_features.as_deref())))
            })
        })?;
        (columns(py, events)?, nodes.into_python(py)?, recorded).into_bound_py_any(py)
    }

    /// Each negative's event, and its ends' ids, which must be integers.
    fn draw<'py>(&self, py: Python<'py>, settings: Settings) -> PyResult<Bound<'py, PyAny>> {
        let (plan, input) = (plan(settings)?, self.input());
        if matches!(plan.negatives[..], [crate::plan::Negatives::Exhaustive | crate::plan::Negatives::File { .. }]) {
            return Err(Error::Plan(
                "training negatives must be sampled: random, mixed, historical or inductive".into(),
            )
            .into());
        }
        let (drawn, ids) = serve(py, move |_, control| {
            on_threads(plan.workers, || {
                let replay = input.open(plan, Needs::default(), control)?;
                Ok((
                    training::draw_negatives(&replay, control)?,
                    (0..replay.run.directory.len()).map(|node| replay.run.directory.id(node as Node)).collect(),
                ))
            })
        })?;
        let events: Vec<i64> = drawn.event.into_iter().map(|event| event as i64).collect();
        let [events, src, dst] = [events, indexes(drawn.src), indexes(drawn.dst)].map(|column| column.into_pyarray(py));
        (events, src, dst, NewNodes::new(ids, None).into_python(py)?).into_bound_py_any(py)
    }
}

/// An iterator of candidates. Dropping it ends the run behind it.
#[pyclass(frozen)]
struct Batches {
    /// Taken out while a thread waits on it, since that thread lets go of the GIL.
    receiver: Mutex<Option<Receiver<Result<RecordBatch>>>>,
    _cancelling: Cancelling,
}

#[pymethods]
impl Batches {
    fn __iter__(this: Bound<Self>) -> Bound<Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let mut receiver =
            lock(&self.receiver).take().ok_or(Error::Plan("another thread is reading these candidates".into()))?;
        let next = receive(py, &mut receiver);
        *lock(&self.receiver) = Some(receiver);
        next?.transpose()?.map(|batch| table(py, batch)).transpose()
    }
}
