//! The jobs of `edgetide graph`, and one layer of graph attention.

use numpy::{PyArray1, PyReadonlyArray2};
use pyo3::prelude::*;
use pyo3_arrow::PyRecordBatchReader;

use super::caller::serve;
use super::results::json;
use super::session::{Settings, table};
use crate::crew::Crew;
use crate::error::{Result, refuse};
use crate::event::{Node, Pair};
use crate::graph::Job;
use crate::learn::Grid;
use crate::learn::gat::{Attention, Block, Dimensions, Input, Layer, MOST_HEADS, PARTS, Sparse};
use crate::plan::{cores, parse};

type Tables<'py> = Vec<(&'static str, Bound<'py, PyAny>)>;
type Matrix = numpy::ndarray::Array2<f32>;

/// Gives the JSON, the text and the tables, of which `out` is the main one. `tables` stand in for the files of the settings that they are named after.
#[pyfunction]
pub(super) fn graph<'py>(
    py: Python<'py>,
    name: &str,
    settings: Settings,
    tables: Vec<(String, PyRecordBatchReader)>,
) -> PyResult<(String, String, Tables<'py>)> {
    let mut job = Job::from_settings(name, settings)?;
    for (setting, batches) in tables {
        job = job.table(&setting, batches.into_reader()?);
    }
    let findings = serve(py, move |_, control| job.run(control))?;
    let all = findings.table().map(|own| ("out", own.clone())).into_iter().chain(findings.others.clone());
    let tables = all.map(|(flag, own)| Ok((flag, table(py, own)?))).collect::<PyResult<_>>()?;
    Ok((json(py, &findings)?, findings.to_string(), tables))
}

fn layer(dimensions: Dimensions, settings: &Attention, parts: &[(String, Matrix)]) -> Result<Layer> {
    if !(1..=MOST_HEADS).contains(&dimensions.heads) || dimensions.channels * dimensions.sources == 0 {
        refuse!("a layer has from 1 to {MOST_HEADS} heads, and some channels and features");
    }
    for ((name, part), [rows, columns]) in parts.iter().zip(Layer::shapes(dimensions, settings)) {
        if part.nrows() != rows || rows > 0 && part.ncols() != columns {
            refuse!("{name} has {} number(s), where these features and options need {rows} by {columns}", part.len());
        }
    }
    Ok(Layer::from_fn(dimensions, settings, |[part, row, column]| parts[part].1[[row, column]]))
}

/// Gives the output, the edges' ends and their attention, each flat. `features` are the sources', the targets' and the edges'.
#[pyfunction]
#[expect(clippy::type_complexity)]
pub(super) fn attend<'py>(
    py: Python<'py>,
    settings: Settings,
    layout: (usize, usize, bool),
    parts: [(String, PyReadonlyArray2<f32>); PARTS],
    ends: PyReadonlyArray2<i64>,
    features: (PyReadonlyArray2<f32>, Option<PyReadonlyArray2<f32>>, PyReadonlyArray2<f32>),
) -> PyResult<(Bound<'py, PyArray1<f32>>, Bound<'py, PyArray1<Node>>, Bound<'py, PyArray1<f32>>)> {
    let (heads, channels, concatenates) = layout;
    let sparse = |rows: &PyReadonlyArray2<f32>| {
        Sparse::from_dense(
            rows.as_array().ncols(),
            rows.as_array().rows().into_iter().map(|row| row.into_iter().copied()),
        )
    };
    let (settings, parts): (Attention, _) =
        (parse(settings)?, parts.map(|(name, own)| (name, own.as_array().to_owned())));
    let (sources, targets, edges) = (sparse(&features.0), features.1.as_ref().map(sparse), features.2.as_array());
    let (edges, ends) =
        (Grid::from_fn(edges.nrows(), edges.ncols(), |row| edges.row(row).to_vec()), ends.as_array().to_owned());
    let (output, pairs, shares) = serve(py, move |_, control| {
        let of_targets = targets.as_ref().unwrap_or(&sources);
        let (counts, has_own) =
            ([sources.cells.len(), of_targets.cells.len()], parts[1].1.nrows() > 0 || settings.non_interactive);
        let fits = |end: usize| ends.row(end).iter().all(|&node| (0..counts[end] as i64).contains(&node));
        if ends.nrows() != 2 || ends.ncols() != edges.len() || !fits(0) || !fits(1) {
            refuse!("edge_index must be two rows of nodes that x has, with a column for each row of any edge_attr");
        } else if !has_own && of_targets.width != sources.width {
            refuse!("sources and targets that share a matrix must have as many features");
        }
        let own = has_own.then_some(of_targets.width);
        let dimensions =
            Dimensions { sources: sources.width, targets: own, edges: edges.width(), heads, channels, concatenates };
        let pairs = ends.columns().into_iter().map(|own| Pair { src: own[0] as Node, dst: own[1] as Node });
        let (block, crew) = (
            &Block::new(counts, &Vec::from_iter(pairs), &edges, settings.loops())?,
            &Crew::new(cores(), control.clone()),
        );
        let passed = layer(dimensions, &settings, &parts)?.forward(
            Input { block, sources: &sources, targets: targets.as_ref() },
            None,
            crew,
        );
        let output = (0..counts[1]).flat_map(|row| passed.output.values(row)).collect();
        Ok((output, block.pairs().flat_map(|pair| [pair.src, pair.dst]).collect(), passed.shares(block, heads)))
    })?;
    Ok((PyArray1::from_vec(py, output), PyArray1::from_vec(py, pairs), PyArray1::from_vec(py, shares)))
}
