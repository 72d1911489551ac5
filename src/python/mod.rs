//! `edgetide._core`, the extension module under the Python package in `python/edgetide`.
//!
//! It moves arrays and tables across. What users see, and the checks on their models' answers, are in Python.

mod caller;
mod graph;
mod model;
mod results;
mod session;
mod stream;

use numpy::PyReadonlyArray1;
use pyo3::exceptions::{PyKeyboardInterrupt, PyValueError};
use pyo3::prelude::*;

use crate::metrics::{Ordinal, Rank, RankSums, ScoreSorter, Tally};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

pyo3::create_exception!(edgetide, Error, PyValueError, "Bad options, bad input, or a model that broke its contract.");

impl From<crate::Error> for PyErr {
    /// A Python model's own exception comes back as it is, with its traceback.
    fn from(error: crate::Error) -> Self {
        match error {
            crate::Error::Model { name, source } => {
                source.downcast().map_or_else(|source| Error::new_err(format!("model {name}: {source}")), |own| *own)
            }
            crate::Error::Interrupted => PyKeyboardInterrupt::new_err(()),
            other => Error::new_err(other.to_string()),
        }
    }
}

/// Runs the command line, and gives its exit status.
#[pyfunction]
fn main(py: Python, arguments: Vec<std::ffi::OsString>) -> u8 {
    py.detach(|| crate::cli::run(arguments))
}

/// Takes part in a run over several processes as one that is not the first.
#[pyfunction]
fn follow(py: Python, settings: session::Settings, models: session::Plugged) -> PyResult<()> {
    let plan = session::plan(settings.into_iter().filter(|(name, _)| !crate::StreamOptions::has(name)).collect())?;
    caller::serve(py, move |caller, control| {
        let mut evaluation = crate::Evaluation::new(plan).control(control.clone());
        session::plug(&mut evaluation, models, Default::default(), caller);
        evaluation.follow()
    })
}

/// One slice's metrics as JSON. With `width`, each positive is ranked among that many negatives in turn.
#[pyfunction]
fn metrics(
    py: Python,
    positives: &Bound<PyAny>,
    negatives: &Bound<PyAny>,
    width: Option<usize>,
    hits: Vec<u32>,
) -> PyResult<String> {
    let ordinals = |array| -> PyResult<Vec<Ordinal>> {
        let scores = model::scores(array)?;
        match scores.first_nan() {
            Some(at) => Err(Error::new_err(format!("the score at position {at} is NaN; every score must be a number"))),
            None => Ok((0..crate::metrics::with_scores!(&scores, |values| values.len()))
                .map(|at| scores.ordinal(at))
                .collect()),
        }
    };
    let cutoffs = crate::Plan::new(crate::Options { hits, ..Default::default() })?.cutoffs;
    let (positives, negatives) = (ordinals(positives)?, ordinals(negatives)?);
    Ok(py.detach(|| {
        let (mut sorter, mut ranks) = (ScoreSorter::default(), RankSums::default());
        for (at, &score) in positives.iter().enumerate() {
            sorter.add_positive(score, false);
            width
                .into_iter()
                .for_each(|width| ranks.record(Rank::among(score, &negatives[at * width..][..width]), &cutoffs));
        }
        negatives.iter().for_each(|&score| sorter.add_negative(score, false));
        serde_json::json!(Tally::new(&sorter.finish().bins(), [ranks, RankSums::default()]).metrics(&cutoffs).all)
            .to_string()
    }))
}

fn copied<T: numpy::Element + Copy>(array: &Bound<PyAny>) -> PyResult<Vec<T>> {
    Ok(array.extract::<PyReadonlyArray1<T>>()?.as_slice()?.to_vec())
}

#[pymodule]
#[pyo3(name = "_core")]
fn core(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("Error", module.py().get_type::<Error>())?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<session::Session>()?;
    module.add_class::<results::Report>()?;
    module.add_class::<results::Profile>()?;
    module.add_class::<results::Comparison>()?;
    module.add_class::<stream::Stream>()?;
    module.add_function(wrap_pyfunction!(main, module)?)?;
    module.add_function(wrap_pyfunction!(graph::graph, module)?)?;
    module.add_function(wrap_pyfunction!(graph::attend, module)?)?;
    module.add_function(wrap_pyfunction!(follow, module)?)?;
    module.add_function(wrap_pyfunction!(metrics, module)?)
}
