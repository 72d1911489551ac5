//! Results, profiles and comparisons, as Python holds them.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use pyo3::prelude::*;

use super::caller::serve;
use super::session::table;
use crate::control::lock;
use crate::engine::Input;

pub(super) fn json(py: Python, value: &(impl serde::Serialize + Sync)) -> PyResult<String> {
    py.detach(|| serde_json::to_string(value)).map_err(|error| super::Error::new_err(error.to_string()))
}

/// It keeps its events, since few reports are ever drawn, and only those need a profile.
#[pyclass(frozen)]
pub(super) struct Report {
    report: Arc<crate::Report>,
    input: Mutex<Input>,
}

impl Report {
    pub fn new(report: crate::Report, input: Input) -> Self {
        Self { report: report.into(), input: input.into() }
    }
}

#[pymethods]
impl Report {
    fn json(&self, py: Python) -> PyResult<String> {
        json(py, &*self.report)
    }

    fn text(&self) -> String {
        self.report.to_string()
    }

    fn summary<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        table(py, self.report.summary_table())
    }

    fn intervals<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        table(py, py.detach(|| self.report.intervals_table()))
    }

    fn ranks<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        py.detach(|| self.report.rank_tables().collect::<Vec<_>>()).into_iter().map(|batch| table(py, batch)).collect()
    }

    fn save(&self, py: Python, folder: PathBuf) -> PyResult<()> {
        Ok(py.detach(|| self.report.save(&folder))?)
    }
}

#[pyclass(frozen)]
pub(super) struct Profile(pub crate::Profile);

#[pymethods]
impl Profile {
    fn json(&self, py: Python) -> PyResult<String> {
        json(py, &self.0)
    }

    fn text(&self) -> String {
        self.0.to_string()
    }
}

#[pyclass(frozen)]
pub(super) struct Comparison(crate::Comparison);

enum Part {
    Report(Arc<crate::Report>, Input),
    Profile(Box<crate::Profile>),
    File(PathBuf),
}

#[pymethods]
impl Comparison {
    /// Takes reports, profiles and paths.
    #[new]
    fn new(py: Python, parts: Vec<Bound<PyAny>>) -> PyResult<Self> {
        let part = |part: &Bound<PyAny>| match (part.cast::<Report>(), part.cast::<Profile>()) {
            (Ok(own), _) => Ok(Part::Report(own.get().report.clone(), lock(&own.get().input).share())),
            (_, Ok(own)) => Ok(Part::Profile(own.get().0.clone().into())),
            _ => part.extract().map(Part::File),
        };
        let parts = parts.iter().map(part).collect::<PyResult<Vec<_>>>()?;
        serve(py, move |_, control| {
            let (mut comparison, mut open) = (crate::Comparison::default(), Vec::new());
            for part in parts {
                match part {
                    Part::Report(report, input) => {
                        comparison.add(&report);
                        open.push((report, input));
                    }
                    Part::Profile(profile) => comparison.add_profile(*profile),
                    Part::File(path) => comparison.read(&path)?,
                }
            }
            open.into_iter().try_for_each(|(report, input)| comparison.profile_run(&report, None, input, control))?;
            comparison.find_profiles(control).map(|()| Self(comparison))
        })
    }

    fn text(&self, py: Python) -> String {
        py.detach(|| self.0.to_string())
    }

    fn html(&self, py: Python) -> PyResult<String> {
        Ok(py.detach(|| self.0.html())?)
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        Ok(py.detach(|| self.0.save(&path))?)
    }

    fn save_figures(&self, py: Python, folder: PathBuf) -> PyResult<usize> {
        Ok(py.detach(|| self.0.save_figures(&folder))?)
    }
}
