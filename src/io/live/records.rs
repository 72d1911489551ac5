//! Consecutive records of one partition, before they are decoded.

use std::sync::Arc;

use arrow_cast::display::array_value_to_string;

use crate::io::columns::EventColumns;
use crate::io::table::{Batch, Heading, Syntax};

/// How much of a bad record is kept.
const MOST_SHOWN_BYTES: usize = 1 << 16;

/// What all the lines of a partition share.
pub(super) struct Text {
    pub syntax: Syntax,
    pub heading: Heading,
    /// A header settles them. JSON's keys are known only from its records.
    pub columns: Option<Arc<EventColumns>>,
}

#[derive(Clone)]
pub(super) enum Body {
    /// Each line ends in a line feed, and has the next offset.
    Lines(Arc<Text>, Vec<u8>),
    /// The start of one line that is past the limit.
    Overlong(Arc<Text>, Vec<u8>),
    Rows(Arc<EventColumns>, Batch),
    /// One message of Arrow IPC.
    #[cfg_attr(not(feature = "kafka"), expect(dead_code))]
    Message(Arc<Text>, Vec<u8>),
}

/// A record's offset and hash, by which a restart tells whether a pipe has the same input as before.
pub(crate) type Landmark = (u64, u64);

#[derive(Clone)]
pub(crate) struct Records {
    pub partition: usize,
    pub(super) first: u64,
    pub len: u64,
    pub(super) body: Body,
}

impl Records {
    pub(super) fn lines(partition: usize, first: u64, text: Arc<Text>, lines: Vec<u8>) -> Self {
        let len = memchr::memchr_iter(b'\n', &lines).count() as u64;
        Self { partition, first, len, body: Body::Lines(text, lines) }
    }

    pub(super) fn overlong(first: u64, text: Arc<Text>, line: &[u8]) -> Self {
        Self { partition: 0, first, len: 1, body: Body::Overlong(text, line[..MOST_SHOWN_BYTES].to_vec()) }
    }

    pub(super) fn rows(first: u64, columns: Arc<EventColumns>, batch: Batch) -> Self {
        Self { partition: 0, first, len: batch.len() as u64, body: Body::Rows(columns, batch) }
    }

    /// The offset after the last record.
    pub fn end(&self) -> u64 {
        self.first + self.len
    }

    /// The records before an offset, and those from it on.
    pub fn split(self, offset: u64) -> (Option<Self>, Option<Self>) {
        if offset <= self.first {
            return (None, Some(self));
        }
        let len = offset - self.first;
        let [early, late] = match &self.body {
            Body::Lines(text, lines) if len < self.len => {
                let end = memchr::memchr_iter(b'\n', lines).nth(len as usize - 1).map_or(0, |at| at + 1);
                [&lines[..end], &lines[end..]].map(|lines| Body::Lines(text.clone(), lines.to_vec()))
            }
            Body::Rows(columns, batch) if len < self.len => {
                [0..len as usize, len as usize..batch.len()].map(|rows| Body::Rows(columns.clone(), batch.slice(rows)))
            }
            _ => return (Some(self), None),
        };
        let early = Self { len, body: early, ..self };
        (Some(early), Some(Self { first: offset, len: self.len - len, body: late, ..self }))
    }

    /// `None` unless one of the records has this offset.
    pub fn landmark(&self, offset: u64) -> Option<Landmark> {
        let record = Some(self)
            .filter(|_| (self.first..self.end()).contains(&offset))?
            .clone()
            .split(offset)
            .1?
            .split(offset + 1)
            .0?;
        Some((offset, xxhash_rust::xxh3::xxh3_64(record.show().as_bytes())))
    }

    /// `None` for a single record.
    pub(super) fn halves(&self) -> Option<[Self; 2]> {
        let (early, late) = self.clone().split(self.first + self.len / 2);
        Some([early?, late?])
    }

    /// Where the first record is, as the user counts: in what, and at which offset, line or row.
    pub(super) fn place(&self) -> (&Heading, u64) {
        match &self.body {
            Body::Lines(text, _) | Body::Overlong(text, _) | Body::Message(text, _) => (&text.heading, self.first),
            Body::Rows(_, batch) => (batch.heading(), batch.first_place() as u64),
        }
    }

    /// The first record as text.
    pub(super) fn show(&self) -> String {
        match &self.body {
            Body::Lines(_, lines) | Body::Overlong(_, lines) => {
                let line = lines.trim_ascii_start().split(|&byte| byte == b'\n').next().unwrap_or_default();
                String::from_utf8_lossy(&line[..line.len().min(MOST_SHOWN_BYTES)]).trim_end().to_owned()
            }
            Body::Rows(_, batch) => {
                let values = batch.arrays.iter().map(|array| array_value_to_string(array, 0).unwrap_or_default());
                values.collect::<Vec<_>>().join(",")
            }
            Body::Message(_, bytes) => format!("({} bytes of Arrow)", bytes.len()),
        }
    }
}
