//! Any supported file as named columns that arrive in Arrow batches.
//!
//! Text formats give columns of strings, so that values are interpreted in one place, `decode`.

mod batch;
mod delimited;
mod fields;
mod heading;
mod jsonl;
mod layout;
mod lines;
pub(super) mod parquet;
mod text;
mod unpack;

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;
use std::sync::Arc;

use arrow_array::RecordBatchReader;
use arrow_ipc::reader::{FileReader, StreamReader};
use rayon::prelude::*;

pub(crate) use self::batch::{Batch, Selection};
pub(crate) use self::heading::Heading;
pub(super) use self::lines::{Opening, Syntax};
pub(crate) use self::text::utf8;
pub(super) use self::text::{MOST_RECORD_BYTES, TOO_LONG};
pub(super) use self::unpack::open_bytes;

use self::batch::Places;
use self::parquet::ParquetFile;
use super::Batches;
use crate::control::Control;
use crate::error::{Error, InFile, Result, contain};
use crate::plan::{Format, Options};

const SLICE_ROWS: usize = 1 << 18;

type Bytes = Box<dyn Read + Send>;
/// A part of a table that any thread can turn into batches.
type Chunk = Box<dyn FnOnce(&mut dyn FnMut(Batch) -> Result<()>) -> Result<()> + Send>;
type Chunks = Box<dyn Iterator<Item = Result<Chunk>> + Send>;

/// What the user said of a file, and what its reader hopes to find in it.
#[derive(Clone, Copy)]
pub(crate) struct Hints<'a> {
    pub options: &'a Options,
    /// Whether a row of text is the header that the reader wants.
    pub is_header: &'a (dyn Fn(&[String]) -> bool + Sync),
}

enum Body {
    Parquet(Arc<ParquetFile>),
    Arrow(Box<dyn RecordBatchReader + Send>),
    Delimited(text::Text, layout::Layout),
    Jsonl(text::Text),
}

pub(crate) struct Table {
    pub heading: Arc<Heading>,
    body: Body,
}

impl Table {
    /// Opens a file, or standard input for `-`. The format is told from the first bytes.
    pub fn open(path: &Path, hints: Hints) -> Result<Self> {
        let name = if path == Path::new("-") { "standard input".to_owned() } else { path.display().to_string() };
        guarded(&name, || {
            let (start, bytes, whole_file) = open_bytes(path).in_file(&name)?;
            let seekable = |mut bytes: Bytes| -> io::Result<Box<dyn AsRef<Path> + Send + Sync>> {
                if whole_file {
                    return Ok(Box::new(path.to_owned()));
                }
                let (mut file, copy) = tempfile::NamedTempFile::new()?.into_parts();
                let copy = super::output::Draft::from(copy);
                io::copy(&mut bytes, &mut file)?;
                Ok(Box::new(copy))
            };
            let by_name =
                path.extension().filter(|extension| extension.eq_ignore_ascii_case("parquet")).map(|_| Format::Parquet);
            let format = match start.as_slice() {
                [b'P', b'A', b'R', b'1', ..] => Some(Format::Parquet),
                start if is_arrow(start) => Some(Format::Arrow),
                [b'P', b'K', 3, 4, ..] => {
                    return Err(Error::file(
                        &name,
                        "this is a zip archive or a workbook; unpack it, or save it as CSV",
                    ));
                }
                _ if path.extension().is_some_and(|extension| extension == "toml") => {
                    return Err(Error::file(&name, "a dataflow file goes after --dataflow"));
                }
                [] => return Err(Error::file(&name, "it is empty")),
                _ => by_name,
            };
            let told = hints.options.format.filter(|format| !matches!(format, Format::Tgb | Format::TgbWiki));
            let table = match told.or(format) {
                Some(Format::Parquet) => {
                    let file = ParquetFile::open(seekable(bytes).in_file(&name)?).in_file(&name)?;
                    Self::typed(&name, &file.schema().clone(), Body::Parquet(Arc::new(file)))
                }
                Some(Format::Arrow) if start.starts_with(b"ARROW1") => {
                    let file = seekable(bytes).and_then(|path| File::open(&*path)).in_file(&name)?;
                    Self::from_batches(&name, arrow_batches(&name, &start, file)?)
                }
                Some(Format::Arrow) => {
                    Self::from_batches(&name, Box::new(StreamReader::try_new_buffered(bytes, None).in_file(&name)?))
                }
                format => Self::from_text(&name, bytes, format, hints)?,
            };
            let Options { delimiter, header, comments, quotes, .. } = hints.options;
            if !table.is_delimited() && (delimiter.is_some() || header.or(*comments).or(*quotes).is_some()) {
                return Err(Error::file(
                    &name,
                    "--delimiter, --header, --comments and --quotes are for delimited text, which this is not",
                ));
            }
            Ok(table)
        })
    }

    pub fn from_batches(name: &str, batches: Box<dyn RecordBatchReader + Send>) -> Self {
        Self::typed(name, &batches.schema(), Body::Arrow(batches))
    }

    fn typed(name: &str, schema: &arrow_schema::Schema, body: Body) -> Self {
        let names = schema.fields().iter().map(|field| field.name().clone()).collect();
        Self { heading: Arc::new(Heading { path: name.to_owned(), names, named: true, ..Heading::default() }), body }
    }

    fn from_text(name: &str, bytes: Bytes, format: Option<Format>, hints: Hints) -> Result<Self> {
        let mut text = text::Text::new(bytes).in_file(name)?;
        let mut heading =
            Heading { path: name.to_owned(), untyped: true, preview: text.preview(), ..Heading::default() };
        let body = if format.map_or_else(|| jsonl::resembles(&text), |format| format == Format::Jsonl) {
            let keys = jsonl::keys(text.head().map(|(_, line)| line)).map_err(|problem| heading.fault(problem))?;
            heading = heading.with_keys(keys);
            Body::Jsonl(text)
        } else {
            let layout =
                layout::Layout::sniff(&mut text, &mut heading, hints).map_err(|problem| heading.fault(problem))?;
            Body::Delimited(text, layout)
        };
        Ok(Self { heading: Arc::new(heading), body })
    }

    pub(super) fn is_delimited(&self) -> bool {
        matches!(self.body, Body::Delimited(..))
    }

    pub(super) fn parquet(&self) -> Option<&Arc<ParquetFile>> {
        if let Body::Parquet(file) = &self.body { Some(file) } else { None }
    }

    /// What the writer recorded beside a Parquet or Arrow file's schema.
    pub fn metadata(&self, key: &str) -> Option<String> {
        match &self.body {
            Body::Parquet(file) => file.schema().metadata().get(key).cloned(),
            Body::Arrow(batches) => batches.schema().metadata().get(key).cloned(),
            Body::Delimited(..) | Body::Jsonl(_) => None,
        }
    }

    fn chunks(self, columns: &[usize]) -> Chunks {
        let selection = Selection { heading: self.heading, columns: columns.into() };
        match self.body {
            Body::Parquet(file) => Box::new(file.parts().into_iter().map(move |part| {
                let selection = selection.clone();
                Ok(Box::new(move |take: &mut dyn FnMut(Batch) -> Result<()>| part.read(&selection, take)) as Chunk)
            })),
            Body::Arrow(batches) => {
                let mut next_row = 1;
                // A table in memory may be one huge batch, which would keep one thread busy.
                let slices = batches.flat_map(|batch| match batch {
                    Ok(batch) => (0..batch.num_rows())
                        .step_by(SLICE_ROWS)
                        .map(|first| Ok(batch.slice(first, SLICE_ROWS.min(batch.num_rows() - first))))
                        .collect(),
                    Err(error) => vec![Err(error)],
                });
                Box::new(slices.map(move |batch| {
                    let batch = batch.in_file(&selection.heading.path)?;
                    let arrays = selection.columns.iter().map(|&column| batch.column(column).clone()).collect();
                    let batch = Batch { arrays, selection: selection.clone(), places: Places::RowsFrom(next_row) };
                    next_row += batch.len();
                    Ok(Box::new(|take: &mut dyn FnMut(Batch) -> Result<()>| take(batch)) as Chunk)
                }))
            }
            Body::Delimited(text, layout) => text.chunks(selection, layout),
            Body::Jsonl(text) => text.chunks(selection, jsonl::Jsonl),
        }
    }

    /// Hands over the chosen columns in order, on this thread and without reading ahead.
    pub fn each_batch(self, columns: &[usize], mut take: impl FnMut(Batch) -> Result<()>) -> Result<()> {
        self.chunks(columns).try_for_each(|chunk| chunk?(&mut take))
    }

    /// Decodes the chosen columns on every thread, and consumes the results in the file's order.
    pub fn read<T: Default + Send>(
        self,
        columns: &[usize],
        control: &Control,
        decode: impl Fn(&Batch, &mut T) -> Result<()> + Sync,
        mut consume: impl FnMut(T) -> Result<()> + Send,
    ) -> Result<()> {
        let path = self.heading.path.clone();
        let mut chunks = self.chunks(columns);
        let mut next_wave =
            || guarded(&path, || chunks.by_ref().take(4 * rayon::current_num_threads()).collect::<Result<Vec<_>>>());
        let run = |chunk: Chunk| {
            let mut decoded = T::default();
            let mut take =
                |batch: Batch| decode(&batch, &mut decoded).and_then(|()| control.advance(batch.len() as u64));
            guarded(&path, || chunk(&mut take)).map(|()| decoded)
        };
        let (mut wave, mut decoded) = (next_wave()?, Vec::new());
        while !(wave.is_empty() && decoded.is_empty()) {
            let serial =
                || decoded.into_iter().try_for_each(|part: Result<T>| consume(part?)).and_then(|()| next_wave());
            let (next, done) = rayon::join(serial, || wave.into_par_iter().with_max_len(1).map(run).collect());
            (wave, decoded) = (next?, done);
        }
        Ok(())
    }
}

pub(super) fn is_arrow(start: &[u8]) -> bool {
    start.starts_with(b"ARROW1") || start.starts_with(&[0xff; 4])
}

/// The batches of Arrow IPC, as a file or a stream.
pub(super) fn arrow_batches(name: &str, start: &[u8], bytes: impl Read + Seek + Send + 'static) -> Result<Batches> {
    Ok(match start.starts_with(b"ARROW1") {
        true => Box::new(FileReader::try_new_buffered(bytes, None).in_file(name)?),
        false => Box::new(StreamReader::try_new(bytes, None).in_file(name)?),
    })
}

/// Arrow's readers panic on some damaged files.
pub(super) fn guarded<T>(path: &str, read: impl FnOnce() -> Result<T>) -> Result<T> {
    contain(read).unwrap_or_else(|panic| Err(Error::file(path, format!("it is damaged ({panic}); export it again"))))
}
