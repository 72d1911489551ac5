//! The table of a graph's nodes: their features, and any other columns.

use std::path::Path;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_schema::DataType;

use super::Batches;
use super::columns::{Role, plain};
use super::graph::{Roster, keep, open};
use super::table::{Batch, Heading, Hints, Table};
use super::vectors::is_row_number;
use crate::control::Control;
use crate::error::{Error, InFile, Result};
use crate::event::Node;
use crate::lists::Lists;
use crate::plan::Options;

const NODE: Role = Role { flag: "a column named node", names: &["node", "id", "nodeid"] };
const MOST_CELLS: usize = 1 << 30;
const MOST_INDEX: f64 = (1u64 << 32) as f64;

/// What a job wants of the table.
#[derive(Clone, Copy)]
pub(crate) struct NodeColumns<'a> {
    /// If there are none: `features`, or else all but the label, `split` and `index`.
    pub features: &'a [String],
    /// A job that reads labels also takes sparse features, as the lists `indices` and `values`.
    pub label: Option<&'a str>,
}

impl<'a> NodeColumns<'a> {
    pub fn dense(features: &'a [String]) -> Self {
        Self { features, label: None }
    }
}

#[derive(Clone)]
pub(crate) struct NodeTable {
    pub path: String,
    pub nodes: Vec<Node>,
    /// Row by row, with NaN for a missing cell.
    pub cells: Vec<f64>,
    pub width: usize,
    /// Instead of the cells, the columns and values of those that each row lists.
    pub listed: Option<Lists<(u32, f64)>>,
    /// Every column in order, but for the ids.
    pub columns: Vec<(String, Content)>,
}

#[derive(Clone)]
pub(crate) enum Content {
    /// So many of a row's cells, and whether they were a list.
    Cells(usize, bool),
    Other(ArrayRef),
}

impl Roster {
    /// Without a header, the columns are the node, its features and its label.
    pub fn read_nodes(
        &mut self,
        (path, batches): (&Path, Option<Batches>),
        wanted: NodeColumns,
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
        if let Some(label) = wanted.label.filter(|_| heading.named) {
            if heading.required(label).is_err() {
                return Err(heading.fault(format!("it has no column {label}; name the classes' column with --label")));
            } else if wanted.features.is_empty() && heading.required("train_mask").is_ok() {
                return Err(
                    heading.fault("its masks are no features; replace them by a column split of train, val and test")
                );
            }
        }
        let is_sparse = wanted.label.is_some() && wanted.features.is_empty() && heading.required("indices").is_ok();
        let (node, mut features) = node_columns(&heading, wanted)?;
        if is_sparse {
            features = ["indices", "values"].into_iter().filter_map(|name| heading.required(name).ok()).collect();
        }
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
        let mut table = NodeTable {
            path: heading.path.clone(),
            nodes,
            cells: Vec::new(),
            width: 0,
            listed: None,
            columns: Vec::new(),
        };
        for (at, column) in columns.iter().enumerate().skip(1) {
            let name = if heading.named { &heading.names[*column] } else { ["features", "label"][at - 1] };
            let content = if is_sparse && features.contains(column) {
                continue;
            } else if features.contains(column) {
                let width = width_of(&batches, at)?;
                table.width += width;
                Content::Cells(width, width > 1 || batches[0].arrays[at].data_type().is_nested())
            } else {
                let arrays: Vec<_> = batches.iter().map(|batch| &*batch.arrays[at]).collect();
                Content::Other(arrow_select::concat::concat(&arrays).in_file(&heading.path)?)
            };
            table.columns.push((name.to_owned(), content));
        }
        let lists = Vec::from_iter(features.iter().filter_map(|feature| columns.iter().position(|own| own == feature)));
        if is_sparse { table.list(&batches, &lists) } else { table.fill(&batches, control) }.map(|()| table)
    }
}

fn node_columns(
    heading: &Heading,
    NodeColumns { features: wanted, label }: NodeColumns,
) -> Result<(usize, Vec<usize>)> {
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
            && !["label", "split", "index", &plain(label.unwrap_or("label"))].contains(&&*plain(&heading.names[at]))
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

    /// A column beside the features, and each of its values as text unless it is missing.
    pub fn texts(&self, name: &str) -> Result<Option<(ArrayRef, Vec<Option<String>>)>> {
        let Some((_, Content::Other(column))) = self.columns.iter().find(|own| plain(&own.0) == plain(name)) else {
            return Ok(None);
        };
        let is_given = |text: &&str| {
            !["", "?", "#", "na", "n/a", "#n/a", "<na>", "\\n", "nan", "null"]
                .iter()
                .any(|mark| mark.eq_ignore_ascii_case(text))
        };
        let texts = arrow_cast::cast(column, &DataType::LargeUtf8).in_file(&self.path)?;
        let each = texts.as_string::<i64>().iter().map(|text| text.map(str::trim).filter(is_given).map(String::from));
        Ok(Some((column.clone(), each.collect())))
    }

    /// `columns` are those of the indices and, unless all are 1, of the values.
    fn list(&mut self, batches: &[Batch], columns: &[usize]) -> Result<()> {
        let mut listed = Lists::default();
        for batch in batches {
            let mut rows = vec![[Vec::new(), Vec::new()]; batch.len()];
            for (at, &column) in columns.iter().enumerate() {
                batch.nullable(column)?.rows_with_gaps(|row, values| {
                    rows[row][at] = values.to_vec();
                    Ok(())
                })?;
            }
            for (row, [indices, values]) in rows.into_iter().enumerate() {
                if indices.iter().any(|index| index.fract() != 0.0 || !(0.0..MOST_INDEX).contains(index)) {
                    return Err(batch.fault(
                        columns[0],
                        Some(row),
                        format!("an index must be a whole number from 0, below {MOST_INDEX}"),
                    ));
                } else if columns.len() > 1
                    && (values.len() != indices.len() || values.iter().any(|value| value.is_nan()))
                {
                    return Err(batch.fault(
                        columns[1],
                        Some(row),
                        "it must have one number for each of the row's indices",
                    ));
                }
                listed.push(
                    indices.into_iter().map(|index| index as u32).zip(values.into_iter().chain(std::iter::repeat(1.0))),
                );
            }
        }
        // Hashed features leave most columns unused.
        let mut used = Vec::from_iter(listed.items.iter().map(|cell: &(u32, f64)| cell.0));
        used.sort_unstable();
        used.dedup();
        listed.items.iter_mut().for_each(|cell| cell.0 = used.partition_point(|&index| index < cell.0) as u32);
        (self.width, self.listed) = (used.len().max(1), Some(listed));
        Ok(())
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
