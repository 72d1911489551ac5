//! The records of CSV, TSV and space-separated text.

use csv::{ByteRecord, Reader, ReaderBuilder};
use wide::u8x32;

use super::Selection;
use super::layout::{Layout, comment_start};
use super::text::{Records, Rows};

/// Put after the text as a record of its own. If a field swallows it, a quote was left open.
const END: &[u8] = b"\0";

/// Pads a block, since no separator can be this.
const NOT_ASCII: u8 = 0x80;

const OPEN_QUOTE: &str = "a quote is left open, and takes in the lines after it; close it, or pass --quotes=false. An id, or any value of a stream, cannot span lines";

/// A field without the blanks around it, or the quotes that a leading blank hid from the parser.
#[inline]
pub(super) fn trimmed(field: &[u8]) -> &[u8] {
    match field.trim_ascii() {
        [b'"', inner @ .., b'"'] if field[0] != b'"' => inner,
        trimmed => trimmed,
    }
}

fn is_marked_number(field: &[u8]) -> bool {
    field.get(1..).is_some_and(|digits| !digits.is_empty() && digits.iter().all(u8::is_ascii_digit))
}

fn spans_lines(field: &[u8]) -> bool {
    memchr::memchr2(b'\n', b'\r', field).is_some()
}

/// Whether a stray quote has made one record of several lines. A value may span lines only if
/// it is properly quoted, and is neither selected nor part of a comment.
fn swallows_lines(record: &ByteRecord, raw: &[u8], selection: &Selection) -> bool {
    let is_quoted = |field: &[u8]| {
        let quoted = format!("\"{}\"", String::from_utf8_lossy(field).replace('"', "\"\""));
        String::from_utf8_lossy(raw).contains(&quoted)
    };
    let mut long = record.iter().enumerate().filter(|(_, field)| spans_lines(field));
    long.any(|(column, field)| comment_start(raw).is_some() || selection.columns.contains(&column) || !is_quoted(field))
}

impl Rows {
    #[inline]
    fn push<'a>(&mut self, offset: usize, selection: &Selection, field: impl Fn(usize) -> &'a [u8]) {
        self.offsets.push(offset as u32);
        for (builder, &column) in self.columns.iter_mut().zip(selection.columns.iter()) {
            builder.push(trimmed(field(column)));
        }
    }
}

impl Layout {
    pub(super) fn reader<'a>(&self, text: &'a [u8]) -> Reader<&'a [u8]> {
        ReaderBuilder::new()
            .delimiter(self.delimiter)
            .has_headers(false)
            .flexible(true)
            .quoting(self.quotes)
            .from_reader(text)
    }

    pub(super) fn unify_blanks(&self, text: &mut [u8]) {
        if self.delimiter == b' ' {
            text.iter_mut().for_each(|byte| *byte = if *byte == b'\t' { b' ' } else { *byte });
        }
    }

    /// Runs of spaces are one separator.
    #[inline]
    pub(super) fn tidy(&self, record: &mut ByteRecord) {
        if self.delimiter == b' ' && record.iter().any(<[u8]>::is_empty) {
            *record = record.iter().filter(|field| !field.is_empty()).collect();
        }
    }

    /// Splits text without quotes while its lines are plainly rows, which is much faster than parsing them.
    /// Gives the offset of the first line that needs the parser.
    fn split_plain(&self, text: &[u8], selection: &Selection, rows: &mut Rows) -> usize {
        let (ends, width) = (self.field_ends(text), self.widths.1);
        let (mut rest, mut line) = (ends.as_slice(), 0);
        while let Some(&first) = rest.first() {
            if first as usize == line && text[line] != self.delimiter {
                (rest, line) = (&rest[1..], line + 1);
                continue;
            }
            let Some(own) = rest.split_off(..width) else { break };
            let span =
                |column: usize| if column == 0 { line } else { own[column - 1] as usize + 1 }..own[column] as usize;
            let is_plain = own.iter().position(|&end| text[end as usize] != self.delimiter) == Some(width - 1)
                && (text[line].is_ascii_alphanumeric() || text[line] == b'-')
                && (self.delimiter != b' ' || (0..width).all(|column| !span(column).is_empty()));
            if !is_plain {
                break;
            }
            rows.offsets.push(line as u32);
            for (fields, &column) in rows.columns.iter_mut().zip(selection.columns.iter()) {
                match &text[span(column)] {
                    [(b'!'..), .., (b'!'..)] | [(b'!'..)] => fields.push_within(text, span(column)),
                    field => fields.push(trimmed(field)),
                }
            }
            line = own[width - 1] as usize + 1;
        }
        line
    }

    /// Where the separators and line ends are. Fields are too short to repay a search for each.
    fn field_ends(&self, text: &[u8]) -> Vec<u32> {
        let (mut ends, (blocks, tail)) = (Vec::with_capacity(text.len() / 4), text.as_chunks::<32>());
        let last = std::array::from_fn(|at| tail.get(at).copied().unwrap_or(NOT_ASCII));
        for (start, block) in (0..).step_by(32).zip(blocks.iter().chain([&last])) {
            let [one, two, three] =
                [self.delimiter, b'\n', b'\r'].map(|byte| u8x32::from_array(*block).simd_eq(u8x32::splat(byte)));
            let mut found = (one | two | three).to_bitmask();
            ends.extend((0..found.count_ones()).map(|_| {
                let end = start + found.trailing_zeros();
                found &= found - 1;
                end
            }));
        }
        ends
    }

    /// Whether a record is a row of data, as against a comment or an empty row.
    #[inline]
    fn is_row(&self, record: &ByteRecord, line: &[u8]) -> Result<bool, String> {
        let (fewest, most) = self.widths;
        let fits = record.len() >= fewest && record.iter().skip(most).all(|field| trimmed(field).is_empty());
        match (comment_start(line), self.comments) {
            (None, _) | (_, Some(false)) => {}
            // Among numbers, `#1,2,3` can only be a row that was commented out.
            (Some(false), None) if fits && !is_marked_number(trimmed(&record[0])) => {
                return Err("this could be a comment, or a row whose first value starts with # or %; pass --comments or --comments=false".into());
            }
            _ => return Ok(false),
        }
        if record.iter().all(|field| trimmed(field).is_empty()) {
            return Ok(false);
        }
        if !fits {
            return Err(format!(
                "the row has {} fields where the table has {most}; mend the row, or quote values that hold the separator",
                record.len()
            ));
        }
        Ok(true)
    }
}

impl Records for Layout {
    fn whole(&self, text: &[u8]) -> usize {
        if !self.quotes || memchr::memchr(b'"', text).is_none() {
            return memchr::memrchr2(b'\n', b'\r', text).map_or(0, |at| at + 1);
        }
        // A quoted field may span lines, so only a parser knows where the last record starts.
        let (mut reader, mut record, mut start) = (self.reader(text), ByteRecord::new(), 0);
        while reader.read_byte_record(&mut record).unwrap_or(false) {
            start = record.position().map_or(start, |position| position.byte() as usize);
        }
        start
    }

    fn parse(&self, text: &mut Vec<u8>, selection: &Selection, rows: &mut Rows) -> Result<(), (usize, String)> {
        self.unify_blanks(text);
        let has_quotes = self.quotes && memchr::memchr(b'"', text).is_some();
        text.push(b'\n');
        let plain = if has_quotes { 0 } else { self.split_plain(text, selection, rows) };
        if plain == text.len() {
            return Ok(());
        }
        text.extend(END);
        let (mut reader, mut record) = (self.reader(&text[plain..]), ByteRecord::new());
        loop {
            let offset = plain + reader.position().byte() as usize;
            reader.read_byte_record(&mut record).map_err(|error| (offset, error.to_string()))?;
            let end = plain + reader.position().byte() as usize;
            if end == text.len() {
                return if record.as_slice() == END { Ok(()) } else { Err((offset, OPEN_QUOTE.into())) };
            }
            self.tidy(&mut record);
            let raw = &text[offset..end];
            if has_quotes
                && spans_lines(record.as_slice())
                && (self.one_line_each || swallows_lines(&record, raw, selection))
            {
                return Err((offset, OPEN_QUOTE.into()));
            }
            if self.is_row(&record, raw).map_err(|problem| (offset, problem))? {
                rows.push(offset, selection, |column| record.get(column).unwrap_or_default());
            }
        }
    }
}
