//! The files through which an outside model is evaluated: candidates, their labels, and its scores.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, Int64Array, RecordBatch};
use serde::{Deserialize, Serialize};

use super::encode::{FORMAT, FORMAT_KEY};
use super::lists::open_with;
use super::table::{Batch, Table};
use super::{IdColumns, record_batch, time_column};
use crate::candidates::Shortage;
use crate::clock::Clock;
use crate::control::Control;
use crate::error::{Error, InFile, Result};
use crate::event::{Bounds, Events, Node, Pair};
use crate::ids::{Directory, End, Ids, Key, Numbering};
use crate::metrics::{Ordinal, ordinal_of};

const MANIFEST_KEY: &str = "edgetide.manifest";

/// What `score` must know of a run besides the labels themselves.
#[derive(Serialize, Deserialize)]
pub(crate) struct Manifest<H> {
    pub header: H,
    pub clock: Clock,
    pub candidates: u64,
    pub whole_pairs: bool,
    /// The cold pairs of the intervals that have no positive.
    pub other_cold: u64,
}

/// An interval as the files give it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Span {
    pub number: u64,
    pub bounds: Bounds,
    pub history_rows: usize,
    pub cold: u64,
    pub shortage: Shortage,
}

/// One positive.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Label {
    pub candidate: u64,
    pub query: u64,
    pub event: usize,
    pub pair: Pair,
    pub seen: bool,
    /// Whether the same row counts as a negative too, as under `--filter none`.
    pub also_negative: bool,
    pub span: Span,
}

/// Consecutive candidates.
#[derive(Default)]
pub(crate) struct Offered {
    pub first: u64,
    pub src: Vec<Node>,
    pub dst: Vec<Node>,
    pub seen: Vec<bool>,
    /// Runs of rows: their interval, their query and their number.
    pub runs: Vec<(Span, u64, usize)>,
    /// The labels of the intervals that have ended since the previous rows.
    pub labels: Vec<Label>,
}

impl Offered {
    pub fn table(self, ids: &IdColumns, clock: Clock) -> RecordBatch {
        let repeated = |value: fn(&Span, u64) -> i64| {
            let mut values = Vec::with_capacity(self.src.len());
            self.runs.iter().for_each(|(span, query, len)| values.resize(values.len() + len, value(span, *query)));
            values
        };
        let integers = |values: Vec<i64>| Arc::new(Int64Array::from(values)) as ArrayRef;
        record_batch(vec![
            ("candidate", integers((self.first as i64..self.first as i64 + self.src.len() as i64).collect())),
            ("interval", integers(repeated(|span, _| span.number as i64))),
            ("start", time_column(clock, repeated(|span, _| span.bounds.start))),
            ("end", time_column(clock, repeated(|span, _| span.bounds.end))),
            ("history_rows", integers(repeated(|span, _| span.history_rows as i64))),
            ("query", integers(repeated(|_, query| query as i64))),
            ("src", ids.column(End::Source, self.src)),
            ("dst", ids.column(End::Destination, self.dst)),
            ("seen", Arc::new(BooleanArray::from(self.seen))),
        ])
    }
}

/// Where the labels of a candidates file are.
pub(crate) fn labels_path(candidates: &Path) -> PathBuf {
    let mut name = candidates.as_os_str().to_owned();
    name.push(".labels");
    name.into()
}

type Field = fn(&Label) -> i64;

/// The labels' integer columns. [`Labels::read`] takes them in this order.
const LABEL_FIELDS: [(&str, Field); 11] = [
    ("candidate", |label| label.candidate as i64),
    ("query", |label| label.query as i64),
    ("event", |label| label.event as i64),
    ("seen", |label| label.seen.into()),
    ("also_negative", |label| label.also_negative.into()),
    ("interval", |label| label.span.number as i64),
    ("start", |label| label.span.bounds.start),
    ("end", |label| label.span.bounds.end),
    ("cold", |label| label.span.cold as i64),
    ("filled", |label| label.span.shortage.filled as i64),
    ("shortfall", |label| label.span.shortage.shortfall as i64),
];

impl<H: Serialize> Manifest<H> {
    /// The labels as a table that carries this manifest.
    pub fn labels_table(&self, labels: &[Label], ids: &IdColumns) -> RecordBatch {
        let mut columns =
            Vec::from(LABEL_FIELDS.map(|(name, field)| {
                (name, Arc::new(Int64Array::from_iter_values(labels.iter().map(field))) as ArrayRef)
            }));
        columns.push(("src", ids.column(End::Source, labels.iter().map(|label| label.pair.src).collect())));
        columns.push(("dst", ids.column(End::Destination, labels.iter().map(|label| label.pair.dst).collect())));
        let mut table = record_batch(columns);
        table.schema_metadata_mut().insert(MANIFEST_KEY.to_owned(), serde_json::json!(self).to_string());
        table
    }
}

pub(crate) struct Labels<H> {
    pub manifest: Manifest<H>,
    /// In order of candidate.
    pub labels: Vec<Label>,
    pub directory: Directory,
}

fn required<const N: usize>(table: &Table, names: [&str; N]) -> Result<Vec<usize>> {
    names.into_iter().map(|name| table.heading.required(name)).collect()
}

impl<H: serde::de::DeserializeOwned> Labels<H> {
    pub fn read(candidates: &Path, control: &Control) -> Result<Self> {
        let path = labels_path(candidates);
        if !path.is_file() {
            return Err(Error::file(
                &path,
                "it is missing; `edgetide candidates` writes it, and it must stay beside the candidates",
            ));
        }
        let table = open_with(&path, "candidate")?;
        if table.metadata(FORMAT_KEY) != Some(FORMAT.to_string()) {
            return Err(Error::file(
                &path,
                format!("it is not a labels file of format {FORMAT}; if a later release wrote it, upgrade edgetide"),
            ));
        }
        let manifest: Manifest<H> =
            serde_json::from_str(&table.metadata(MANIFEST_KEY).unwrap_or_default()).in_file(&path)?;
        let columns =
            [required(&table, LABEL_FIELDS.map(|field| field.0))?, required(&table, ["src", "dst"])?].concat();
        let ids = Arc::new(Ids::default());
        type Decoded = (Vec<Label>, [Vec<Key>; 2], [bool; 2]);
        let decode = |batch: &Batch, (labels, keys, text): &mut Decoded| {
            let fields = (0..LABEL_FIELDS.len()).map(|at| batch.column(at)?.integers()).collect::<Result<Vec<_>>>()?;
            labels.extend((0..batch.len()).map(|row| {
                let [candidate, query, event, seen, also_negative, number, start, end, cold, filled, shortfall] =
                    std::array::from_fn(|at| fields[at][row]);
                let shortage = Shortage { filled: filled as u64, shortfall: shortfall as u64 };
                let span = Span {
                    number: number as u64,
                    bounds: Bounds { start, end },
                    history_rows: 0,
                    cold: cold as u64,
                    shortage,
                };
                Label {
                    candidate: candidate as u64,
                    query: query as u64,
                    event: event as usize,
                    pair: Pair::unpack(0),
                    seen: seen != 0,
                    also_negative: also_negative != 0,
                    span,
                }
            }));
            (0..2).try_for_each(|end| {
                batch
                    .column(LABEL_FIELDS.len() + end)?
                    .keys(&ids, &mut keys[end])
                    .map(|integers| text[end] |= !integers)
            })
        };
        let (mut all, mut numbering, mut integers) = (Vec::new(), Numbering::new(true), [true; 2]);
        table.read(&columns, control, decode, |(labels, [src, dst], text): Decoded| {
            let ends = numbering.number(Events { src, dst, time: vec![0; labels.len()], ..Events::default() })?;
            all.extend(labels.into_iter().zip(ends.pairs()).map(|(label, pair)| Label { pair, ..label }));
            integers = [0, 1].map(|end| integers[end] && !text[end]);
            Ok(())
        })?;
        let directory = Directory::new(ids, integers);
        directory.catch_up(&numbering);
        Ok(Self { manifest, labels: all, directory })
    }
}

/// Hands over each candidate's number, query and whether it was seen, in the file's order.
pub(crate) fn read_candidates(
    path: &Path,
    control: &Control,
    mut take: impl FnMut(i64, i64, bool) -> Result<()> + Send,
) -> Result<()> {
    let table = open_with(path, "candidate")?;
    let columns = required(&table, ["candidate", "query", "seen"])?;
    let decode = |batch: &Batch, rows: &mut Vec<((i64, i64), bool)>| {
        rows.extend(
            batch
                .column(0)?
                .integers()?
                .into_iter()
                .zip(batch.column(1)?.integers()?)
                .zip(batch.column(2)?.booleans()?),
        );
        Ok(())
    };
    table.read(&columns, control, decode, |rows| {
        rows.into_iter().try_for_each(|((candidate, query), seen)| take(candidate, query, seen))
    })
}

/// Each candidate's score, from a file or a folder that must give each exactly once.
pub(crate) fn read_scores(path: &Path, candidates: u64, control: &Control) -> Result<Vec<Ordinal>> {
    let (mut scores, mut given) = (vec![0; candidates as usize], vec![false; candidates as usize]);
    let as_float = |integer: &mut Ordinal| *integer = ordinal_of(*integer as f64);
    let mut any_float = false;
    // Integers are compared as integers unless some score is a float.
    let decode = |batch: &Batch, parts: &mut Vec<(Vec<i64>, Vec<Ordinal>, bool)>| {
        let (column, numbers) = (batch.column(0)?, batch.column(0)?.integers()?);
        if let Some(row) = numbers.iter().position(|&number| number as u64 >= candidates) {
            return Err(column.fault(row, format!("there is no candidate {}, as there are {candidates} from 0; check that these scores are for this candidates file", numbers[row])));
        }
        let scores = batch.column(1)?;
        parts.push(match scores.exact_integers() {
            Some(integers) => (numbers, integers, false),
            None => (numbers, scores.numbers()?.into_iter().map(ordinal_of).collect(), true),
        });
        Ok(())
    };
    for file in super::folder::files(path, &mut Vec::new())? {
        let table = open_with(&file, "candidate")?;
        let columns = required(&table, ["candidate", "score"])?;
        table.read(&columns, control, decode, |parts| {
            for (numbers, mut values, is_float) in parts {
                match (any_float, is_float) {
                    (false, true) => scores.iter_mut().for_each(as_float),
                    (true, false) => values.iter_mut().for_each(as_float),
                    _ => {}
                }
                any_float |= is_float;
                for (number, value) in numbers.into_iter().zip(values) {
                    if std::mem::replace(&mut given[number as usize], true) {
                        return Err(Error::file(
                            &file,
                            format!("candidate {number} is scored more than once; keep one row for each"),
                        ));
                    }
                    scores[number as usize] = value;
                }
            }
            Ok(())
        })?;
    }
    let Some(first) = given.iter().position(|&given| !given) else { return Ok(scores) };
    let missing = given.iter().filter(|&&given| !given).count();
    Err(Error::file(
        path,
        format!(
            "{missing} of the {candidates} candidates have no score, the first being candidate {first}; score every row"
        ),
    ))
}
