//! Where a live stream's rows go. What a sink was given counts as published once it has been committed.

mod files;
#[cfg(feature = "kafka")]
mod kafka;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use serde::{Deserialize, Serialize};

use super::folder::extension;
use super::kafka::Topic;
use crate::control::Control;
use crate::error::{Error, InFile, Result, refuse};
use crate::plan::StreamOptions;

/// Rows in the forms that sinks take.
pub(crate) trait Rows {
    fn table(&self) -> RecordBatch;

    /// The columns that tell a row from every other that the stream will publish.
    fn key(&self) -> &[&str];

    /// One JSON object for each row, each on a line.
    fn lines(&self) -> io::Result<Vec<u8>> {
        json_lines(&self.table())
    }

    /// The same lines with the key's columns alone.
    #[cfg_attr(not(feature = "kafka"), expect(dead_code))]
    fn keys(&self) -> io::Result<Vec<u8>> {
        let table = self.table();
        let columns: Vec<usize> = self.key().iter().filter_map(|name| table.schema_ref().index_of(name).ok()).collect();
        json_lines(&table.project(&columns).map_err(io::Error::other)?)
    }
}

/// A table with the columns of its key.
impl Rows for (RecordBatch, &[&str]) {
    fn table(&self) -> RecordBatch {
        self.0.clone()
    }

    fn key(&self) -> &[&str] {
        self.1
    }
}

fn json_lines(table: &RecordBatch) -> io::Result<Vec<u8>> {
    let mut writer = arrow_json::WriterBuilder::new()
        .with_explicit_nulls(true)
        .build::<_, arrow_json::writer::LineDelimited>(Vec::new());
    writer.write(table).and_then(|()| writer.finish()).map_err(io::Error::other)?;
    Ok(writer.into_inner())
}

/// What a restart should cut a sink back to.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Extent {
    /// A file's bytes, or the number of files that a folder has had.
    size: u64,
    /// A hash of a file's last bytes, which tells it from another of its name.
    ending: u64,
}

pub(crate) trait Sink: Send {
    fn write(&mut self, rows: &dyn Rows) -> Result<()>;

    /// Waits until all that was written is safe.
    fn commit(&mut self) -> Result<Extent>;
}

#[derive(Clone)]
pub(crate) enum Target {
    Stdout,
    Stderr,
    Lines(PathBuf),
    Folder(PathBuf),
    Kafka(Topic),
}

impl Target {
    pub fn parse(text: &str) -> Result<Self> {
        let path = || std::path::absolute(text).in_file(text).map(|path| path.components().collect());
        Ok(match (Topic::parse(text)?, extension(Path::new(text)).as_str()) {
            (Some(topic), _) => Self::Kafka(topic),
            _ if text == "-" => Self::Stdout,
            _ if text.ends_with('/') || Path::new(text).is_dir() => Self::Folder(path()?),
            (_, "jsonl" | "ndjson") if !text.ends_with(".gz") && !text.ends_with(".zst") => Self::Lines(path()?),
            (_, "" | "parquet") if !Path::new(text).exists() => Self::Folder(path()?),
            _ => refuse!(
                "{text} is no sink; give -, a file that ends in .jsonl, a folder for Parquet files, or kafka://HOST:PORT/TOPIC"
            ),
        })
    }

    /// What a checkpoint knows it by. A file goes by its place relative to the checkpoint, so both can move together.
    pub fn identity(&self, checkpoint: &Path) -> String {
        match self {
            Self::Stdout => "standard output".into(),
            Self::Stderr => "standard error".into(),
            Self::Kafka(topic) => format!("the topic {}", topic.name),
            Self::Lines(path) | Self::Folder(path) => {
                let base = std::path::absolute(checkpoint).unwrap_or_default();
                pathdiff::diff_paths(path, base).as_ref().unwrap_or(path).display().to_string()
            }
        }
    }

    /// `extent` is what the last commit gave, if this stream has written here before.
    #[cfg_attr(not(feature = "kafka"), expect(unused_variables))]
    pub fn open(
        &self,
        extent: Option<Extent>,
        is_durable: bool,
        stream: &StreamOptions,
        control: &Control,
    ) -> Result<Box<dyn Sink>> {
        Ok(match self {
            Self::Stdout => {
                Box::new(Console { out: io::stdout(), name: "standard output", may_leave: stream.only_prints() })
            }
            Self::Stderr => Box::new(Console { out: io::stderr(), name: "standard error", may_leave: false }),
            Self::Lines(path) => Box::new(files::Lines::open(path, extent, is_durable)?),
            Self::Folder(path) => Box::new(files::Folder::open(path, extent.map(|extent| extent.size), is_durable)?),
            #[cfg(feature = "kafka")]
            Self::Kafka(topic) => Box::new(kafka::Producer::open(topic, extent.is_some(), stream, control)?),
            #[cfg(not(feature = "kafka"))]
            Self::Kafka(_) => unreachable!("such a build parses no topic"),
        })
    }
}

struct Console<W> {
    out: W,
    name: &'static str,
    /// Whether a reader that stops early, as `head` does, ends the stream as a signal would. No other sink may be cut short by that.
    may_leave: bool,
}

impl<W: Write + Send> Sink for Console<W> {
    fn write(&mut self, rows: &dyn Rows) -> Result<()> {
        match rows.lines().and_then(|lines| self.out.write_all(&lines)) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe && self.may_leave => Err(Error::Interrupted),
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                Err(Error::file(self.name, "its reader has left, so the stream ends with its other sinks unfinished"))
            }
            written => written.in_file(self.name),
        }
    }

    fn commit(&mut self) -> Result<Extent> {
        self.out.flush().in_file(self.name).map(|()| Extent::default())
    }
}
