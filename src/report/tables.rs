//! The report as Arrow tables, and as files.

use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, Float64Array, RecordBatch};

use super::{IntervalResult, ModelResult, Outcome, Report, Slice};
use crate::error::{InFile, Result};
use crate::ids::End;
use crate::io::{IdColumns, Output, TableWriter, integers, numbers, record_batch, texts};

/// One slice of one outcome, with where it belongs.
pub(super) struct Row<'a> {
    model: &'a str,
    negatives: &'a str,
    outcome: &'a Outcome,
    slice: (&'static str, &'a Slice),
}

impl<'a> Row<'a> {
    pub fn of(model: &'a str, negatives: &'a str, outcome: &'a Outcome) -> [Self; 3] {
        outcome.metrics.slices().map(|slice| Self { model, negatives, outcome, slice })
    }
}

fn rows<'a>(result: &'a ModelResult, outcome: &'a Outcome) -> [Row<'a>; 3] {
    Row::of(&result.model, &result.negatives, outcome)
}

/// The columns `start` and `end`.
pub(super) fn bounds(intervals: &[&IntervalResult]) -> Vec<(&'static str, ArrayRef)> {
    let starts = intervals.iter().map(|interval| &interval.start);
    vec![("start", numbers(starts)), ("end", numbers(intervals.iter().map(|interval| &interval.end)))]
}

/// `place` holds the columns that say which outcome of its result each row is. `example` has the metrics' names.
pub(super) fn metrics_table(rows: &[Row], example: &Slice, place: Vec<(&str, ArrayRef)>) -> RecordBatch {
    let mut columns = vec![
        ("model", texts(rows.iter().map(|row| row.model))),
        ("sampler", texts(rows.iter().map(|row| row.negatives))),
    ];
    columns.extend(place);
    columns.extend([
        ("slice", texts(rows.iter().map(|row| row.slice.0))),
        ("positives", integers(rows.iter().map(|row| row.slice.1.positives))),
        ("negatives", integers(rows.iter().map(|row| row.slice.1.negatives))),
    ]);
    let names: Vec<_> = example.values().map(|(name, _)| name).collect();
    let mut values = vec![Vec::with_capacity(rows.len()); names.len()];
    rows.iter().for_each(|row| {
        values.iter_mut().zip(row.slice.1.values()).for_each(|(column, (_, value))| column.push(value))
    });
    columns.extend(
        names
            .iter()
            .zip(values)
            .map(|(name, values)| (name.as_ref(), Arc::new(Float64Array::from(values)) as ArrayRef)),
    );
    columns.extend([
        ("gmauc", Arc::new(rows.iter().map(|row| row.outcome.metrics.gmauc).collect::<Float64Array>()) as ArrayRef),
        ("cold", integers(rows.iter().map(|row| row.outcome.cold))),
        ("filled", integers(rows.iter().map(|row| row.outcome.filled))),
        ("shortfall", integers(rows.iter().map(|row| row.outcome.shortfall))),
    ]);
    record_batch(columns)
}

/// Writes a value on one line.
pub(crate) fn write_json(value: &impl serde::Serialize, out: impl Write) -> std::io::Result<()> {
    let mut out = BufWriter::new(out);
    serde_json::to_writer(&mut out, value)?;
    writeln!(out)?;
    out.flush()
}

impl Report {
    fn metrics(&self, rows: &[Row], place: Vec<(&str, ArrayRef)>) -> RecordBatch {
        metrics_table(rows, &self.results[0].summary.metrics.all, place)
    }

    /// One row for each model, kind of negatives and slice, and again for pooled metrics where there are any.
    pub fn summary_table(&self) -> RecordBatch {
        let outcomes = self
            .results
            .iter()
            .flat_map(|result| [(result, Some(&result.summary), false), (result, result.pooled.as_ref(), true)]);
        let (rows, pooled): (Vec<_>, Vec<_>) = outcomes
            .filter_map(|(result, outcome, pooled)| Some(rows(result, outcome?).map(|row| (row, pooled))))
            .flatten()
            .unzip();
        self.metrics(&rows, vec![("pooled", Arc::new(BooleanArray::from(pooled)))])
    }

    /// One row for each model, kind of negatives, interval and slice.
    pub fn intervals_table(&self) -> RecordBatch {
        let intervals =
            self.results.iter().flat_map(|result| (0..).zip(&result.intervals).map(move |place| (result, place)));
        let (rows, places): (Vec<_>, Vec<(u64, &IntervalResult)>) =
            intervals.flat_map(|(result, place)| rows(result, &place.1.outcome).map(|row| (row, place))).unzip();
        let mut place = vec![("interval", integers(places.iter().map(|place| place.0)))];
        place.extend(bounds(&places.iter().map(|place| place.1).collect::<Vec<_>>()));
        self.metrics(&rows, place)
    }

    /// One batch for each model and kind of negatives, with a row for each positive that has a rank.
    ///
    /// The batches are empty unless the report was made with [`Detail::Ranks`](super::Detail::Ranks).
    pub fn rank_tables(&self) -> impl Iterator<Item = RecordBatch> + '_ {
        let ids = IdColumns::new(&self.directory);
        self.results.iter().map(move |result| {
            let ranked: Vec<_> = (0..)
                .zip(&result.ranked)
                .flat_map(|(interval, ranked)| ranked.iter().map(move |one| (interval, one)))
                .collect();
            let mut columns = vec![
                ("model", texts(std::iter::repeat_n(result.model.as_str(), ranked.len()))),
                ("sampler", texts(std::iter::repeat_n(result.negatives.as_str(), ranked.len()))),
                ("interval", integers(ranked.iter().map(|row| row.0))),
                ("event", integers(ranked.iter().map(|row| row.1.event as u64))),
            ];
            columns.push(("src", ids.column(End::Source, ranked.iter().map(|row| row.1.pair.src).collect())));
            columns.push(("dst", ids.column(End::Destination, ranked.iter().map(|row| row.1.pair.dst).collect())));
            columns.push(("seen", Arc::new(ranked.iter().map(|row| Some(row.1.seen)).collect::<BooleanArray>())));
            columns.push(("rank", Arc::new(Float64Array::from_iter_values(ranked.iter().map(|row| row.1.rank)))));
            record_batch(columns)
        })
    }

    /// Writes the JSON of `eval --json`, on one line.
    pub fn write_json(&self, out: impl Write) -> std::io::Result<()> {
        write_json(self, out)
    }

    /// Writes `result.json`, `intervals.parquet` and `ranks.parquet` into a folder. None replaces
    /// an earlier file until all are complete.
    pub fn save(&self, folder: &Path) -> Result<()> {
        let mut json = Output::create(&folder.join("result.json"))?;
        self.write_json(&mut json).in_file(folder)?;
        let intervals = TableWriter::create(&folder.join("intervals.parquet"))?.write_all([self.intervals_table()])?;
        let ranks = TableWriter::create(&folder.join("ranks.parquet"))?.write_all(self.rank_tables())?;
        [intervals, ranks, json].into_iter().try_for_each(Output::commit)
    }
}
