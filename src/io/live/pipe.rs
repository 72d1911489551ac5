//! Sources that are read once, from start to end: standard input, one file, or Arrow batches.

use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::records::{Landmark, Records, Text};
use super::{Arrival, Reader};
use crate::error::{Error, InFile, Result};
use crate::io::Batches;
use crate::io::columns::{EventColumns, is_event_header};
use crate::io::table::{
    Heading, Hints, MOST_RECORD_BYTES, Opening, Syntax, TOO_LONG, Table, arrow_batches, is_arrow, open_bytes, utf8,
};
use crate::plan::Format;

const CHUNK_BYTES: usize = 1 << 18;
/// A header may lie below this many lines of titles and comments.
const MOST_OPENING_LINES: usize = 200;

pub(super) fn read(path: &Path, reader: &Reader) -> Result<()> {
    let name = &reader.name;
    let (start, mut bytes, _) = open_bytes(path).in_file(name)?;
    if start.starts_with(b"PAR1") {
        return Err(Error::file(
            name,
            "one Parquet file is no live source; use eval, or stream a folder that holds it",
        ));
    }
    if !is_arrow(&start) {
        return read_text(BufReader::with_capacity(CHUNK_BYTES, utf8(bytes)), reader);
    }
    // An Arrow file, unlike a stream, is read from its end.
    let batches = if start.starts_with(b"ARROW1") {
        let mut whole = Vec::new();
        bytes.read_to_end(&mut whole).in_file(name)?;
        arrow_batches(name, &start, Cursor::new(whole))?
    } else {
        Box::new(arrow_ipc::reader::StreamReader::try_new_buffered(bytes, None).in_file(name)?)
    };
    read_batches(batches, reader)
}

pub(super) fn read_batches(batches: Batches, reader: &Reader) -> Result<()> {
    let table = Table::from_batches(&reader.name, batches);
    let columns = Arc::new(EventColumns::choose(&table.heading, &reader.options, None, reader.needs)?);
    let mut pipe = Pipe::new(reader, 0)?;
    table.each_batch(&columns.selected, |batch| pipe.send(Records::rows(pipe.next, columns.clone(), batch)))?;
    pipe.end()
}

struct Pipe<'a> {
    reader: &'a Reader,
    next: u64,
    /// Those that have not been passed.
    landmarks: &'a [Landmark],
}

impl<'a> Pipe<'a> {
    fn new(reader: &'a Reader, next: u64) -> Result<Self> {
        reader.send(Arrival::Partitions(vec![0])).map(|()| Self { reader, next, landmarks: &reader.resume.landmarks })
    }

    fn send(&mut self, records: Records) -> Result<()> {
        let passed = self.landmarks.split_off(..self.landmarks.partition_point(|&(offset, _)| offset < records.end()));
        if passed.and_then(<[_]>::last).is_some_and(|&last| records.landmark(last.0) != Some(last)) {
            let problem = "it differs from the input that the checkpoint has taken; a restart skips those rows, so send the same input from its start";
            return Err(Error::file(&self.reader.name, problem));
        }
        self.next = records.end();
        self.reader.send_new(records)
    }

    fn end(self) -> Result<()> {
        // Ctrl-C ends the writer of a pipe too. The signal must be seen first, or a cut-off interval would close.
        std::thread::sleep(Duration::from_millis(10));
        if self.next < self.reader.resume.offsets.first().copied().unwrap_or(0) {
            let problem = "it ends before the rows that the checkpoint has taken; send it again from its start";
            return Err(Error::file(&self.reader.name, problem));
        }
        self.reader.send(Arrival::End { for_good: !self.reader.drains() })
    }
}

enum Line {
    Whole,
    /// The input ended within it.
    Unended,
    /// It is past the limit, and has been read only so far.
    Overlong,
    None,
}

/// Appends one line with a line feed.
fn read_line(input: &mut impl BufRead, lines: &mut Vec<u8>) -> io::Result<Line> {
    Ok(match input.take(MOST_RECORD_BYTES as u64).read_until(b'\n', lines)? {
        0 => Line::None,
        _ if lines.last() == Some(&b'\n') => Line::Whole,
        MOST_RECORD_BYTES => Line::Overlong,
        _ => {
            lines.push(b'\n');
            Line::Unended
        }
    })
}

fn read_text(mut input: BufReader<impl Read>, reader: &Reader) -> Result<()> {
    let (text, mut lines, first) = open_text(&mut input, reader)?;
    let (text, mut pipe) = (Arc::new(text), Pipe::new(reader, first)?);
    loop {
        // Whatever else has arrived goes along, without waiting for more.
        let whole = memchr::memrchr(b'\n', input.buffer()).map_or(0, |at| at + 1);
        lines.extend_from_slice(&input.buffer()[..whole]);
        input.consume(whole);
        pipe.send(Records::lines(0, pipe.next, text.clone(), std::mem::take(&mut lines)))?;
        match read_line(&mut input, &mut lines).in_file(&reader.name)? {
            Line::Whole => {}
            Line::Overlong => {
                // The line may never end, so the stream hears of it first.
                pipe.send(Records::overlong(pipe.next, text.clone(), &std::mem::take(&mut lines)))?;
                input.skip_until(b'\n').in_file(&reader.name)?;
            }
            // An input that will go on has not finished this line.
            Line::Unended if !reader.drains() => {}
            _ => return pipe.end(),
        }
    }
}

/// Reads as few lines as show the syntax. Gives it with the lines that are left, and the first one's number.
fn open_text(input: &mut impl BufRead, reader: &Reader) -> Result<(Text, Vec<u8>, u64)> {
    let (name, options, mut lines) = (&reader.name, &reader.options, Vec::new());
    let hints = Hints { options, is_header: &|fields| is_event_header(options, fields) };
    for count in 1.. {
        let start = lines.len();
        let is_last = match read_line(input, &mut lines).in_file(name)? {
            Line::Overlong => return Err(Error::file(name, format!("line {count}: {TOO_LONG}"))),
            line => matches!(line, Line::None) || count == MOST_OPENING_LINES,
        };
        let is_json =
            options.format.map_or(lines[start..].trim_ascii().starts_with(b"{"), |told| told == Format::Jsonl);
        if is_json || lines.trim_ascii().is_empty() && is_last {
            break;
        }
        let opened = Syntax::sniff(name, &lines, hints).and_then(|opening| {
            let Some(Opening { syntax, heading, rest, line }) = opening else { return Ok(None) };
            let columns = Some(Arc::new(EventColumns::choose(&heading, options, None, reader.needs)?));
            Ok(Some((Text { syntax, heading, columns }, rest, line)))
        });
        // A title or a comment may stand above the header, so a failure is final only once rows of data have come.
        let is_final = is_last || lines.split(|&byte| byte == b'\n').filter(|line| is_data(line)).count() > 5;
        match opened {
            Ok(Some((text, rest, line)))
                if is_final || is_data(&rest) && (text.heading.named || options.header.is_some()) =>
            {
                return Ok((text, rest, line));
            }
            Ok(None) => break,
            Err(error) if is_final => return Err(error),
            _ => {}
        }
    }
    let heading = Heading { path: name.clone(), untyped: true, ..Heading::default() };
    Ok((Text { syntax: Syntax::JSON, heading, columns: None }, lines, 1))
}

/// Every event has a time, and so a digit.
fn is_data(text: &[u8]) -> bool {
    text.split(|&byte| byte == b'\n')
        .any(|line| !line.starts_with(b"#") && !line.starts_with(b"%") && line.iter().any(u8::is_ascii_digit))
}
