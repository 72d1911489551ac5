//! Columns for the tables that edgetide writes.

use std::sync::Arc;

use arrow_array::types::{TimestampMicrosecondType, TimestampMillisecondType, TimestampNanosecondType};
use arrow_array::{
    ArrayRef, FixedSizeListArray, Float32Array, Float64Array, Int64Array, RecordBatch, StringArray, UInt32Array,
    UInt64Array,
};
use arrow_schema::{Field, Schema};
use serde_json::Number;

use crate::clock::Clock;
use crate::event::{Node, Time};
use crate::ids::{Directory, End, Id};

/// The version of the tables that edgetide writes, and the key under which each records it.
pub(super) const FORMAT: u32 = 1;
pub(super) const FORMAT_KEY: &str = "edgetide.format";

/// A table of columns of one length. Only floats, scores and columns that have nulls may hold them.
pub(crate) fn record_batch(columns: Vec<(&str, ArrayRef)>) -> RecordBatch {
    let fields: Vec<_> = columns
        .iter()
        .map(|(name, array)| {
            Field::new(
                *name,
                array.data_type().clone(),
                array.data_type().is_floating() || *name == "score" || array.null_count() > 0,
            )
        })
        .collect();
    let schema = Schema::new(fields).with_metadata([(FORMAT_KEY, FORMAT.to_string())]);
    RecordBatch::try_new(Arc::new(schema), columns.into_iter().map(|(_, array)| array).collect())
        .expect("the columns have one length")
}

pub(crate) fn texts(values: impl IntoIterator<Item: AsRef<str>>) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(values))
}

pub(crate) fn integers(values: impl IntoIterator<Item = u64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values.into_iter().map(|value| value as i64)))
}

pub(crate) fn floats(values: impl IntoIterator<Item = f64>) -> ArrayRef {
    Arc::new(Float64Array::from_iter_values(values))
}

/// Each row has `width` of the values in turn.
pub(crate) fn list_column(values: ArrayRef, width: usize) -> ArrayRef {
    let item = Arc::new(Field::new_list_field(values.data_type().clone(), false));
    Arc::new(FixedSizeListArray::new(item, width as i32, values, None))
}

pub(crate) fn vector_column(values: Vec<f32>, width: usize) -> ArrayRef {
    list_column(Arc::new(Float32Array::from(values)), width)
}

/// Integers, unless any is a float.
pub(crate) fn numbers<'a>(values: impl Iterator<Item = &'a Number> + Clone) -> ArrayRef {
    match values.clone().any(Number::is_f64) {
        true => Arc::new(values.map(Number::as_f64).collect::<Float64Array>()),
        false => Arc::new(values.map(Number::as_i64).collect::<Int64Array>()),
    }
}

/// Times in the type that the data gave them. Parquet has no timestamps in seconds.
pub(crate) fn time_column(clock: Clock, times: Vec<Time>) -> ArrayRef {
    let times = Int64Array::from(times);
    match clock {
        Clock::Plain(1) => Arc::new(times),
        Clock::Plain(ticks) => {
            Arc::new(Float64Array::from_iter_values(times.values().iter().map(|&time| time as f64 / ticks as f64)))
        }
        Clock::Calendar(1) => Arc::new(times.unary::<_, TimestampMillisecondType>(|time| time.saturating_mul(1000))),
        Clock::Calendar(1_000) => Arc::new(times.reinterpret_cast::<TimestampMillisecondType>()),
        Clock::Calendar(1_000_000) => Arc::new(times.reinterpret_cast::<TimestampMicrosecondType>()),
        Clock::Calendar(_) => Arc::new(times.reinterpret_cast::<TimestampNanosecondType>()),
    }
}

/// The ids in the narrowest type that holds them all.
fn narrowest(ids: &[Option<Id>]) -> ArrayRef {
    fn integers<T: TryFrom<i128> + Default>(ids: &[Option<Id>]) -> Option<Vec<T>> {
        let integer = |id: &Option<Id>| match id {
            Some(Id::Integer(number)) => T::try_from(*number).ok(),
            Some(Id::Text(_)) => None,
            None => Some(T::default()),
        };
        ids.iter().map(integer).collect()
    }
    let signed = integers(ids).map(|ids: Vec<i64>| Arc::new(Int64Array::from(ids)) as ArrayRef);
    let unsigned = || integers(ids).map(|ids: Vec<u64>| Arc::new(UInt64Array::from(ids)) as ArrayRef);
    let text = || {
        let texts = ids.iter().map(|id| id.as_ref().map(Id::to_string).unwrap_or_default());
        Arc::new(StringArray::from_iter_values(texts)) as ArrayRef
    };
    signed.or_else(unsigned).unwrap_or_else(text)
}

/// Some nodes' ids, at a cost that follows their number while the directory still grows.
pub(crate) fn id_column(directory: &Directory, nodes: Vec<Node>) -> ArrayRef {
    narrowest(&nodes.into_iter().map(|node| Some(directory.id(node))).collect::<Vec<_>>())
}

/// Every node's id, in the type that the data gave it.
pub(crate) struct IdColumns([ArrayRef; 2]);

impl IdColumns {
    pub fn new(directory: &Directory) -> Self {
        Self([End::Source, End::Destination].map(|end| narrowest(&directory.ids_at(end))))
    }

    pub fn column(&self, end: End, nodes: Vec<Node>) -> ArrayRef {
        arrow_select::take::take(&self.0[end as usize], &UInt32Array::from(nodes), None)
            .expect("the nodes are numbered")
    }
}
