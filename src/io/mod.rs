//! Sources and sinks: the only place that knows file formats.

pub(crate) mod catalogue;
pub(crate) mod checkpoint;
mod columns;
mod convert;
mod decode;
mod download;
mod encode;
mod folder;
pub(crate) mod generate;
pub(crate) mod graph;
mod kafka;
mod lists;
pub(crate) mod live;
mod nodes;
pub(crate) mod offered;
mod output;
mod pickle;
mod piece;
pub(crate) mod prometheus;
mod retractions;
pub(crate) mod sink;
mod table;
mod tgb;
mod ticks;
mod timeline;
mod triplets;
mod vectors;
mod writer;

pub use columns::ColumnNames;
pub(crate) use convert::convert;
pub(crate) use encode::{
    IdColumns, floats, id_column, integers, list_column, numbers, record_batch, texts, time_column, vector_column,
};
pub(crate) use lists::{read_negatives, read_nodes};
pub(crate) use output::{Output, folder_of, refuse_overwrite, remove_drafts};
pub(crate) use table::utf8;
pub(crate) use timeline::{Batches, Timeline};
pub(crate) use vectors::Vectors;
pub(crate) use writer::{TableWriter, csv_rows};
