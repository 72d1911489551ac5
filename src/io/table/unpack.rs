//! A file's bytes, decompressed if they need it.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Bytes;

/// Past this many bytes, a file may grow only by this factor. Real events shrink to about a tenth.
const FREE_BYTES: u64 = 64 << 20;
const MOST_GROWTH: u64 = 500;

/// Counts what it reads, and fails once that is out of proportion to its source's count.
struct Counted {
    bytes: Bytes,
    count: Arc<AtomicU64>,
    source: Option<Arc<AtomicU64>>,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let more = self.bytes.read(buffer).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => {
                io::Error::other(format!("it is cut short ({error}); copy or export it again"))
            }
            _ => error,
        })?;
        let count = self.count.fetch_add(more as u64, Relaxed);
        if self.source.as_ref().is_some_and(|source| count > FREE_BYTES.max(MOST_GROWTH * source.load(Relaxed))) {
            let problem = format!("it grows to over {MOST_GROWTH} times its size; if that is right, unpack it first");
            return Err(io::Error::other(problem));
        }
        Ok(more)
    }
}

fn peek(mut bytes: Bytes) -> io::Result<(Vec<u8>, Bytes)> {
    let mut start = Vec::new();
    bytes.by_ref().take(8).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(bytes))))
}

/// A file's first bytes and all its bytes, and whether they are a plain file's own.
pub(in crate::io) fn open_bytes(path: &Path) -> io::Result<(Vec<u8>, Bytes, bool)> {
    let piped = path == Path::new("-");
    let (start, bytes) = peek(if piped { Box::new(io::stdin()) } else { Box::new(File::open(path)?) })?;
    let count = Arc::<AtomicU64>::default();
    let packed = |bytes| Counted { bytes, count: count.clone(), source: None };
    let bytes: Bytes = match start.as_slice() {
        [0x1f, 0x8b, ..] => Box::new(flate2::read::MultiGzDecoder::new(packed(bytes))),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::new(packed(bytes))?),
        _ => return Ok((start, bytes, !piped && path.is_file())),
    };
    let unpacked = Counted { bytes, count: Arc::default(), source: Some(count) };
    peek(Box::new(unpacked)).map(|(start, bytes)| (start, bytes, false))
}
