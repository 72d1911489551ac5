//! A stream of text, cut into chunks of whole records.

use std::io::{self, Read};
use std::sync::Arc;

use arrow_array::{ArrayRef, StringArray};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::fields::Fields;
use super::{Batch, Bytes, Chunk, Chunks, Places, Selection};
use crate::error::{Error, InFile, Result};

const CHUNK_BYTES: usize = 1 << 20;
pub(in crate::io) const MOST_RECORD_BYTES: usize = 16 << 20;
pub(in crate::io) const TOO_LONG: &str =
    "the row is longer than the limit of 16 MB; is a quote left open, or a line break missing?";
const PREVIEW_LINES: usize = 4;
const PREVIEW_CHARS: usize = 100;

/// The syntax of a text format.
pub(super) trait Records: Clone + Send + 'static {
    /// The length of the whole records at the start of `text`.
    fn whole(&self, text: &[u8]) -> usize {
        memchr::memrchr2(b'\n', b'\r', text).map_or(0, |at| at + 1)
    }

    /// Adds whole records to `rows`, or gives the offset of a bad one and what is wrong with it.
    fn parse(&self, text: &mut Vec<u8>, selection: &Selection, rows: &mut Rows) -> Result<(), (usize, String)>;
}

/// The selected fields of some records.
pub(super) struct Rows {
    pub columns: Vec<Fields>,
    /// Where each record starts in its chunk.
    pub offsets: Vec<u32>,
}

/// Finds the line of an offset, which is only ever needed for an error.
pub(super) struct Lines {
    text: Vec<u8>,
    first: usize,
    ending: u8,
    offsets: Vec<u32>,
}

impl Lines {
    pub fn new(text: Vec<u8>, first: usize, ending: u8) -> Self {
        Self { text, first, ending, offsets: Vec::new() }
    }

    fn at(&self, offset: usize) -> usize {
        let blank = self.text[offset..].iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count();
        self.first + memchr::memchr_iter(self.ending, &self.text[..offset + blank]).count()
    }

    pub fn of_row(&self, row: usize) -> usize {
        self.at(self.offsets[row] as usize)
    }
}

/// The bytes as UTF-8, by their byte order mark.
pub(crate) fn utf8(bytes: Bytes) -> Bytes {
    Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes))
}

pub(super) struct Text {
    rest: Bytes,
    buffer: Vec<u8>,
    ended: bool,
    line: usize,
    ending: u8,
}

impl Text {
    pub fn new(bytes: Bytes) -> io::Result<Self> {
        let rest = utf8(bytes);
        let mut text = Self { rest, buffer: Vec::new(), ended: false, line: 1, ending: b'\n' };
        text.fill()?;
        if text.buffer[..text.buffer.len().min(1024)].contains(&0) {
            return Err(io::Error::other("it is not Parquet, Arrow or text; convert it to one of those"));
        }
        if !text.buffer.contains(&b'\n') {
            text.ending = b'\r';
        }
        Ok(text)
    }

    fn fill(&mut self) -> io::Result<()> {
        let wanted = CHUNK_BYTES.max(self.buffer.len()).min(MOST_RECORD_BYTES.saturating_sub(self.buffer.len()).max(1));
        self.buffer.reserve(wanted + 8);
        self.ended = self.rest.by_ref().take(wanted as u64).read_to_end(&mut self.buffer)? < wanted;
        Ok(())
    }

    /// The first lines that are not blank, each with its offset.
    pub fn head(&self) -> impl Iterator<Item = (usize, &[u8])> {
        let whole = memchr::memrchr2(b'\n', b'\r', &self.buffer).filter(|_| !self.ended).unwrap_or(self.buffer.len());
        lines(&self.buffer[..whole])
    }

    pub fn preview(&self) -> Vec<String> {
        let shown = |(_, line): (usize, &[u8])| {
            let line = String::from_utf8_lossy(line);
            line.chars()
                .take(PREVIEW_CHARS)
                .map(|char| if char.is_control() && char != '\t' { '?' } else { char })
                .collect()
        };
        self.head().take(PREVIEW_LINES).map(shown).collect()
    }

    /// What has been read and not taken, and the number of the line that it starts in.
    pub fn into_buffer(self) -> (Vec<u8>, usize) {
        (self.buffer, self.line)
    }

    /// Removes and returns the first bytes.
    pub fn take(&mut self, len: usize) -> Vec<u8> {
        let rest = self.buffer.split_off(len);
        self.line += memchr::memchr_iter(self.ending, &self.buffer).count();
        std::mem::replace(&mut self.buffer, rest)
    }

    fn next_chunk(&mut self, records: &impl Records) -> io::Result<Lines> {
        loop {
            let whole = if self.ended { self.buffer.len() } else { records.whole(&self.buffer) };
            if whole > 0 || self.ended {
                let (first, ending) = (self.line, self.ending);
                return Ok(Lines::new(self.take(whole), first, ending));
            }
            if self.buffer.len() >= MOST_RECORD_BYTES {
                return Err(io::Error::other(format!("line {}: {TOO_LONG}", self.line)));
            }
            self.fill()?;
        }
    }

    pub fn chunks(mut self, selection: Selection, records: impl Records) -> Chunks {
        let mut first = true;
        Box::new(std::iter::from_fn(move || {
            if self.ended && self.buffer.is_empty() {
                return None;
            }
            let filled = if std::mem::take(&mut first) || self.ended { Ok(()) } else { self.fill() };
            let lines = filled.and_then(|()| self.next_chunk(&records)).in_file(&selection.heading.path);
            let (selection, records) = (selection.clone(), records.clone());
            Some(lines.map(|lines| {
                Box::new(move |take: &mut dyn FnMut(Batch) -> Result<()>| take(batch(lines, selection, &records)?))
                    as Chunk
            }))
        }))
    }
}

/// The lines that are not blank, each with its offset.
pub(super) fn lines(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let ends = memchr::memchr2_iter(b'\n', b'\r', text).chain([text.len()]);
    let all = ends.scan(0, move |start, end| Some((*start, &text[std::mem::replace(start, end + 1)..end])));
    all.filter(|(_, line)| !line.trim_ascii().is_empty())
}

pub(super) fn batch(mut lines: Lines, selection: Selection, records: &impl Records) -> Result<Batch> {
    let expected = memchr::memchr_iter(lines.ending, &lines.text).count() + 1;
    let column = |_| Fields::with_capacity(expected, 2 * lines.text.len() / selection.heading.names.len());
    let mut rows =
        Rows { columns: selection.columns.iter().map(column).collect(), offsets: Vec::with_capacity(expected) };
    if let Err((offset, problem)) = records.parse(&mut lines.text, &selection, &mut rows) {
        return Err(selection.heading.fault(format!("{}: {problem}", selection.heading.line(lines.at(offset)))));
    }
    lines.offsets = rows.offsets;
    let mut batch = Batch { arrays: Vec::new(), selection, places: Places::Lines(Arc::new(lines)) };
    for (column, builder) in rows.columns.into_iter().enumerate() {
        let bytes = builder.finish();
        let unreadable = |_| -> Error {
            let row = bytes.iter().position(|value| str::from_utf8(value.unwrap_or_default()).is_err());
            batch.fault(column, row, "the text is not UTF-8; save the file as UTF-8")
        };
        let strings = StringArray::try_from_binary(bytes.clone()).map_err(unreadable)?;
        batch.arrays.push(Arc::new(strings) as ArrayRef);
    }
    Ok(batch)
}
