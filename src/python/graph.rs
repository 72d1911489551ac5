//! The jobs of `edgetide graph`.

use pyo3::prelude::*;
use pyo3_arrow::PyRecordBatchReader;

use super::caller::serve;
use super::results::json;
use super::session::{Settings, table};
use crate::graph::Job;

/// Gives the JSON, the text and the table. `tables` stand in for the files of the settings that they are named after.
#[pyfunction]
pub(super) fn graph<'py>(
    py: Python<'py>,
    name: &str,
    settings: Settings,
    tables: Vec<(String, PyRecordBatchReader)>,
) -> PyResult<(String, String, Option<Bound<'py, PyAny>>)> {
    let mut job = Job::from_settings(name, settings)?;
    for (setting, batches) in tables {
        job = job.table(&setting, batches.into_reader()?);
    }
    let findings = serve(py, move |_, control| job.run(control))?;
    Ok((json(py, &findings)?, findings.to_string(), findings.table().map(|own| table(py, own.clone())).transpose()?))
}
