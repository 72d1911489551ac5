//! Rewriting any input as a clean table in time order.

use std::path::Path;
use std::sync::Arc;

use arrow_array::Float64Array;

use super::{ColumnNames, IdColumns, Output, TableWriter, Timeline, record_batch, time_column};
use crate::control::Control;
use crate::error::Result;
use crate::ids::{Directory, End, Numbering};
use crate::needs::Needs;
use crate::plan::Options;

pub(crate) struct Converted {
    pub output: Output,
    pub events: usize,
    pub columns: ColumnNames,
    pub warnings: Vec<String>,
}

/// With `extras`, any weights, labels and features are kept. A bipartite graph's ends are
/// named `user_id` and `item_id`, which tells a later run so.
pub(crate) fn convert(options: &Options, to: &Path, extras: bool, control: &Control) -> Result<Converted> {
    let mut writer = TableWriter::create(to)?;
    let needs = Needs { weights: extras, labels: extras, features: extras, ..Needs::default() };
    let timeline = Timeline::open(options, None, needs, control)?;
    let (mut numbering, directory) =
        (Numbering::new(timeline.bipartite), Directory::new(timeline.ids.clone(), timeline.integers));
    control.begin("listing nodes", timeline.rows() as u64);
    timeline.for_each(control, |piece| numbering.number(piece).map(drop))?;
    directory.catch_up(&numbering);

    let ids = IdColumns::new(&directory);
    let [src, dst] = if timeline.bipartite { ["user_id", "item_id"] } else { ["src", "dst"] };
    control.begin("writing", timeline.rows() as u64);
    timeline.for_each(control, |piece| {
        let events = numbering.number(piece)?;
        let width = events.feature_width() as i32;
        let mut columns = vec![
            (src, ids.column(End::Source, events.src)),
            (dst, ids.column(End::Destination, events.dst)),
            ("time", time_column(timeline.clock(), events.time)),
        ];
        for (name, values) in
            [("weight", events.weights), ("label", events.labels)].into_iter().filter(|(_, values)| !values.is_empty())
        {
            columns.push((name, Arc::new(Float64Array::from(values))));
        }
        if width > 0 {
            columns.push(("features", super::vector_column(events.features, width as usize)));
        }
        writer.write(record_batch(columns))
    })?;
    Ok(Converted {
        output: writer.finish()?,
        events: timeline.rows(),
        columns: timeline.columns,
        warnings: timeline.warnings,
    })
}
