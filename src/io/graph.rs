//! A graph without times: its nodes' numbers, and its edges.

use std::path::Path;

use arrow_array::ArrayRef;

use super::Batches;
use super::columns::{DESTINATION, Role, SOURCE, is_event_header};
pub(crate) use super::nodes::{Content, NodeColumns, NodeTable};
use super::table::{Batch, Heading, Hints, Table};
use crate::control::Control;
use crate::error::{Error, Result};
use crate::event::{Node, Pair};
use crate::ids::{Directory, End, Ids, Key, Numbering};
use crate::plan::Options;

const CONTEXT: Role = Role { flag: "--context", names: &["context", "contexts"] };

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
    pub values: Vec<f32>,
}

/// The columns of numbers that are read with the edges.
#[derive(Clone, Copy)]
pub(crate) enum EdgeValues<'a> {
    /// From 0. If none is named, the usual one if it is there.
    Contexts(&'a [String]),
    Features(&'a [String]),
}

pub(super) fn open(path: &Path, batches: Option<Batches>, hints: Hints) -> Result<Table> {
    batches
        .map_or_else(|| Table::open(path, hints), |batches| Ok(Table::from_batches(&path.to_string_lossy(), batches)))
}

/// Nodes are numbered in the order of the rows, so batches are decoded one by one.
pub(super) fn keep(batch: &Batch, kept: &mut Vec<Batch>) -> Result<()> {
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

    fn directory(&self) -> Directory {
        let directory = Directory::new(self.ids.clone(), [self.are_integers; 2]);
        directory.catch_up(&self.numbering);
        directory
    }

    pub fn id_column(&self, nodes: Vec<Node>) -> ArrayRef {
        super::id_column(&self.directory(), nodes)
    }

    /// Numbers the nodes in the order of their ids, and gives each old number's new one.
    pub(super) fn sort(&mut self) -> Vec<Node> {
        let (directory, mut order) = (self.directory(), Vec::from_iter(0..self.len() as Node));
        order.sort_by_cached_key(|&node| directory.id(node));
        self.numbering = self.numbering.reordered(&order);
        let mut numbers = order.clone();
        order.iter().zip(0..).for_each(|(&old, new)| numbers[old as usize] = new);
        numbers
    }

    pub(super) fn warn_of_first_row(&mut self, heading: &Heading, options: &Options) {
        if !heading.named && !self.are_integers && options.header.is_none() {
            self.warnings.push(format!(
                "{}: the first row was read as data; pass --header if it names the columns",
                heading.path
            ));
        }
    }

    pub fn name(&self, node: Node) -> String {
        self.ids.text(self.numbering.nodes()[node as usize].0)
    }

    pub(super) fn number(&mut self, batch: &Batch, column: usize) -> Result<Vec<Node>> {
        let mut keys: Vec<Key> = Vec::new();
        self.are_integers &= batch.column(column)?.keys(&self.ids, &mut keys)?;
        Ok(keys.into_iter().map(|key| self.numbering.find_or_add(key, End::Source)).collect())
    }

    /// `options` say how the file is laid out.
    pub fn read_edges(
        &mut self,
        (path, batches): (&Path, Option<Batches>),
        options: &Options,
        wanted: EdgeValues,
        control: &Control,
    ) -> Result<Edges> {
        let table = open(path, batches, Hints { options, is_header: &|fields| is_event_header(options, fields) })?;
        let (heading, mut edges) = (table.heading.clone(), Edges { pairs: Vec::new(), values: Vec::new() });
        let mut columns = ends(&heading, options)?;
        let (names, flag, range) = match wanted {
            EdgeValues::Contexts(names) => (names, CONTEXT.flag, 0.0..=1e9),
            EdgeValues::Features(names) => (names, "--edge-features", -1e15..=1e15),
        };
        for name in names {
            columns.push(heading.given(flag, name)?);
        }
        if let EdgeValues::Contexts([]) = wanted {
            columns.extend(heading.usual(&CONTEXT, &columns)?);
        }
        control.begin("reading", 0);
        table.read(&columns, control, keep, |batches| {
            for batch in batches.iter().filter(|batch| batch.len() > 0) {
                let (sources, destinations, mut values) = (self.number(batch, 0)?, self.number(batch, 1)?, Vec::new());
                batch.side_by_side(2, &mut values)?;
                let width = values.len() / batch.len();
                if !edges.pairs.is_empty() && edges.values.len() != width * edges.pairs.len() {
                    return Err(batch.fault(
                        2,
                        Some(0),
                        "the list is not as long as those before it; make them all one length",
                    ));
                }
                if let Some(at) = values.iter().position(|value| !range.contains(value)) {
                    let problem = format!("its values must be from {} to {:e}", range.start(), range.end());
                    return Err(batch.fault(2, Some(at / width), problem));
                }
                edges.pairs.extend(sources.into_iter().zip(destinations).map(|(src, dst)| Pair { src, dst }));
                edges.values.extend(values);
            }
            Ok(())
        })?;
        self.warn_of_first_row(&heading, options);
        if edges.pairs.is_empty() { Err(Error::file(&heading.path, "it holds no edges")) } else { Ok(edges) }
    }
}
