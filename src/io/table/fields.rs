//! The values of one column of text, gathered for Arrow.

use std::ops::Range;

use arrow_array::BinaryArray;
use arrow_buffer::{NullBufferBuilder, OffsetBuffer};

/// A copy of this fixed length is one instruction, where Arrow's builder calls `memcpy` for each value.
const SHORT: usize = 16;

pub(super) struct Fields {
    bytes: Vec<u8>,
    offsets: Vec<i32>,
    /// It goes only as far as the last null.
    nulls: NullBufferBuilder,
}

impl Fields {
    pub fn with_capacity(rows: usize, bytes: usize) -> Self {
        let mut offsets = Vec::with_capacity(rows + 1);
        offsets.push(0);
        Self { bytes: Vec::with_capacity(bytes), offsets, nulls: NullBufferBuilder::new(rows) }
    }

    #[inline]
    pub fn push(&mut self, value: &[u8]) {
        self.push_within(value, 0..value.len());
    }

    #[inline(always)]
    pub fn push_within(&mut self, text: &[u8], span: Range<usize>) {
        let end = self.bytes.len() + span.len();
        match text[span.start..].first_chunk::<SHORT>().filter(|_| span.len() <= SHORT) {
            Some(padded) => self.bytes.extend_from_slice(padded),
            None => self.bytes.extend_from_slice(&text[span]),
        }
        self.bytes.truncate(end);
        self.offsets.push(end as i32);
    }

    pub fn push_null(&mut self) {
        self.catch_up();
        self.nulls.append_null();
        self.push(&[]);
    }

    fn catch_up(&mut self) {
        self.nulls.append_n_non_nulls(self.offsets.len() - 1 - self.nulls.len());
    }

    pub fn finish(mut self) -> BinaryArray {
        self.catch_up();
        BinaryArray::new(OffsetBuffer::new(self.offsets.into()), self.bytes.into(), self.nulls.finish())
    }
}
