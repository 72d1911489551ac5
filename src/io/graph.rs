//! A graph without times: its edges, and its nodes' features.

use std::path::Path;

use arrow_array::ArrayRef;

use super::Batches;
use super::columns::{DESTINATION, Role, SOURCE, is_event_header, plain};
use super::table::{Batch, Heading, Hints, Table};
use super::vectors::is_row_number;
use crate::control::Control;
use crate::error::{Error, InFile, Result};
use crate::event::{Node, Pair};
use crate::ids::{Directory, End, Ids, Key, Numbering};
use crate::plan::Options;

const NODE: Role = Role { flag: "a column named node", names: &["node", "id", "nodeid"] };
const CONTEXT: Role = Role { flag: "--context", names: &["context", "contexts"] };
const MOST_CELLS: usize = 1 << 30;

/// The nodes of one graph, numbered as its tables are read. Sources and destinations share their ids.
pub(crate) struct Roster {
    ids: std::sync::Arc<Ids>,
    numbering: Numbering,
    are_integers: bool,
    pub warnings: Vec<String>,
}

pub(crate) struct Edges {
    pub pairs: Vec<Pair>,
    /// Each pair's in turn, all of one length.
    pub contexts: Vec<f32>,
}

#[derive(Clone)]
pub(crate) struct NodeTable {
    pub path: String,
    pub nodes: Vec<Node>,
    /// Row by row, with NaN for a missing cell.
    pub cells: Vec<f64>,
    pub width: usize,
    /// Every column in order, but for the ids.
    pub columns: Vec<(String, Content)>,
}

#[derive(Clone)]
pub(crate) enum Content {
    /// So many of a row's cells, and whether they were a list.
    Cells(usize, bool),
    Other(ArrayRef),
}

fn open(path: &Path, batches: Option<Batches>, hints: Hints) -> Result<Table> {
    batches
        .map_or_else(|| Table::open(path, hints), |batches| Ok(Table::from_batches(&path.to_string_lossy(), batches)))
}

/// Nodes are numbered in the order of the rows, so batches are decoded one by one.
fn keep(batch: &Batch, kept: &mut Vec<Batch>) -> Result<()> {
    kept.push(batch.clone());
    Ok(())
}

fn ends(heading: &Heading, options: &Options) -> Result<Vec<usize>> {
    let mut columns = Vec::new();
    for (at, (role, given)) in [(SOURCE, &options.src), (DESTINATION, &options.dst)].iter().enumerate() {
        let by_position = (!heading.named && heading.names.len() == 2).then_some(at);
        columns.extend(heading.optional(role, given.as_ref(), &columns)?.or(by_position));
    }
    match columns[..] {
        [src, dst] if src != dst => Ok(columns),
        _ => Err(heading.fault("pass --src and --dst, each with a different column's name or its position from 1")),
    }
}

impl Roster {
    pub fn new() -> Self {
        Self { ids: Default::default(), numbering: Numbering::new(false), are_integers: true, warnings: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.numbering.nodes().len()
    }

    pub fn id_column(&self, nodes: Vec<Node>) -> ArrayRef {
        let directory = Directory::new(self.ids.clone(), [self.are_integers; 2]);
        directory.catch_up(&self.numbering);
        super::id_column(&directory, nodes)
    }

    pub fn name(&self, node: Node) -> String {
        self.ids.text(self.numbering.nodes()[node as usize].0)
    }

    fn number(&mut self, batch: &Batch, column: usize) -> Result<Vec<Node>> {
        let mut keys: Vec<Key> = Vec::new();
        self.are_integers &= batch.column(column)?.keys(&self.ids, &mut keys)?;
        Ok(keys.into_iter().map(|key| self.numbering.find_or_add(key, End::Source)).collect())
    }

    /// `options` say how the file is laid out. With `context`, the columns that it names are read too, or else the usual one if it is there.
    pub fn read_edges(
        &mut self,
        (path, batches): (&Path, Option<Batches>),
        options: &Options,
        context: Option<&[String]>,
        control: &Control,
    ) -> Result<Edges> {
        let table = open(path, batches, Hints { options, is_header: &|fields| is_event_header(options, fields) })?;
        let (heading, mut edges) = (table.heading.clone(), Edges { pairs: Vec::new(), contexts: Vec::new() });
        let mut columns = ends(&heading, options)?;
        for given in context.iter().flat_map(|names| names.iter().map(Some).chain(names.is_empty().then_some(None))) {
            columns.extend(heading.optional(&CONTEXT, given, &columns)?);
        }
        control.begin("reading", 0);
        table.read(&columns, control, keep, |batches| {
            for batch in batches.iter().filter(|batch| batch.len() > 0) {
                let (sources, destinations, mut contexts) =
                    (self.number(batch, 0)?, self.number(batch, 1)?, Vec::new());
                batch.side_by_side(2, &mut contexts)?;
                let width = contexts.len() / batch.len();
                if !edges.pairs.is_empty() && edges.contexts.len() != width * edges.pairs.len() {
                    return Err(batch.fault(
                        2,
                        Some(0),
                        "the list is not as long as those before it; make them all one length",
                    ));
                }
                if let Some(at) = contexts.iter().position(|value| !(0.0..=1e9).contains(value)) {
                    return Err(batch.fault(2, Some(at / width), "a context's values must be from 0 to 1e9"));
                }
                edges.pairs.extend(sources.into_iter().zip(destinations).map(|(src, dst)| Pair { src, dst }));
                edges.contexts.extend(contexts);
            }
            Ok(())
        })?;
        if !heading.named && !self.are_integers && options.header.is_none() {
            self.warnings.push(format!(
                "{}: the first row was read as an edge; pass --header if it names the columns",
                heading.path
            ));
        }
        if edges.pairs.is_empty() { Err(Error::file(&heading.path, "it holds no edges")) } else { Ok(edges) }
    }

    /// The features are the columns `wanted`, or else `features`, or else all but `label`, `split` and `index`.
    /// Without a header, the columns are the node, its features and its label.
    pub fn read_nodes(
        &mut self,
        (path, batches): (&Path, Option<Batches>),
        wanted: &[String],
        comments: Option<bool>,
        control: &Control,
    ) -> Result<NodeTable> {
        let is_header = |fields: &[String]| fields.iter().any(|field| NODE.names.contains(&plain(field).as_str()));
        let mut table = open(path, batches, Hints { options: &Options::default(), is_header: &is_header })?;
        // Other formats refuse the option.
        if comments.is_some() && table.is_delimited() && path.is_file() {
            table = Table::open(
                path,
                Hints { options: &Options { comments, ..Options::default() }, is_header: &is_header },
            )?;
        }
        let heading = table.heading.clone();
        let (node, features) = node_columns(&heading, wanted)?;
        let others =
            (0..heading.names.len() - heading.assumed).filter(|&at| at != node && !is_row_number(&heading.names[at]));
        let columns: Vec<usize> = [node].into_iter().chain(others).collect();
        let mut batches = Vec::new();
        control.begin("reading", 0);
        table.read(&columns, control, keep, |more| {
            batches.extend(more);
            Ok(())
        })?;
        let mut nodes = Vec::new();
        batches.iter().try_for_each(|batch| self.number(batch, 0).map(|more| nodes.extend(more)))?;
        let mut listed = crate::ids::NodeSet::default();
        if let Some(&twice) = nodes.iter().find(|&&node| !listed.insert(node)) {
            return Err(Error::file(&heading.path, format!("the node {} has two rows; keep one", self.name(twice))));
        }
        if nodes.is_empty() {
            return Err(Error::file(&heading.path, "it holds no nodes"));
        }
        let mut table =
            NodeTable { path: heading.path.clone(), nodes, cells: Vec::new(), width: 0, columns: Vec::new() };
        for (at, column) in columns.iter().enumerate().skip(1) {
            let name = if heading.named { &heading.names[*column] } else { ["features", "label"][at - 1] };
            let content = if features.contains(column) {
                let width = width_of(&batches, at)?;
                table.width += width;
                Content::Cells(width, width > 1 || batches[0].arrays[at].data_type().is_nested())
            } else {
                let arrays: Vec<_> = batches.iter().map(|batch| &*batch.arrays[at]).collect();
                Content::Other(arrow_select::concat::concat(&arrays).in_file(&heading.path)?)
            };
            table.columns.push((name.to_owned(), content));
        }
        table.fill(&batches, control).map(|()| table)
    }
}

fn node_columns(heading: &Heading, wanted: &[String]) -> Result<(usize, Vec<usize>)> {
    if !heading.named
        && heading.names.len() == 3
        && heading.preview.iter().any(|line| line.contains(['\t', '\\']))
        && wanted.is_empty()
    {
        return Ok((0, vec![1]));
    }
    let node = heading.usual(&NODE, &[])?.ok_or_else(|| heading.fault("it needs a header with a column named node"))?;
    let is_feature = |&at: &usize| {
        at != node
            && !is_row_number(&heading.names[at])
            && !["label", "split", "index"].contains(&&*plain(&heading.names[at]))
    };
    let features: Vec<usize> = match heading.required("features") {
        _ if !wanted.is_empty() => {
            wanted.iter().map(|name| heading.given("--features", name)).collect::<Result<_>>()?
        }
        Ok(first) if heading.overflow.is_some() => (first..heading.names.len()).collect(),
        Ok(only) => vec![only],
        Err(_) => (0..heading.names.len() - heading.assumed).filter(is_feature).collect(),
    };
    if features.is_empty() || features.contains(&node) {
        Err(heading.fault("it needs a column of features beside the nodes"))
    } else {
        Ok((node, features))
    }
}

/// That of the first row that has any cell.
fn width_of(batches: &[Batch], column: usize) -> Result<usize> {
    let mut width = 0;
    for batch in batches {
        batch.nullable(column)?.rows_with_gaps(|_, values| {
            width = if width == 0 { values.len() } else { width };
            Ok(())
        })?;
        if width > 0 {
            break;
        }
    }
    Ok(width.max(1))
}

impl NodeTable {
    pub fn feature_columns(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().filter(|column| matches!(column.1, Content::Cells(..))).map(|column| column.0.as_str())
    }

    fn fill(&mut self, batches: &[Batch], control: &Control) -> Result<()> {
        if self.nodes.len().saturating_mul(self.width) > MOST_CELLS {
            return Err(Error::file(&self.path, "it has over a billion cells; give fewer features"));
        }
        let (mut first, mut start) = (0, 0);
        self.cells = vec![f64::NAN; self.nodes.len() * self.width];
        for batch in batches {
            for (at, (_, content)) in (1..).zip(&self.columns) {
                let &Content::Cells(width, _) = content else { continue };
                batch.nullable(at)?.rows_with_gaps(|row, values| match values.len() {
                    0 => Ok(()),
                    count if count == width => {
                        self.cells[(first + row) * self.width + start..][..width].copy_from_slice(values);
                        Ok(())
                    }
                    count => Err(batch.fault(
                        at,
                        Some(row),
                        format!(
                            "it has {count} values where earlier rows have {width}; mark a missing one with # or null"
                        ),
                    )),
                })?;
                start += width;
            }
            (first, start) = (first + batch.len(), 0);
            control.check()?;
        }
        Ok(())
    }
}
