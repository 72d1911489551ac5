//! Files that are read whole, and so must be small.

use std::io::Read;
use std::path::Path;

use crate::error::{Error, InFile, Result};

/// `kind` says what the file should be, as in "a saved model".
pub(crate) fn read(path: &Path, kind: &str, megabytes: u64) -> Result<Vec<u8>> {
    let (most, mut text) = (megabytes << 20, Vec::new());
    let is_large = path.metadata().is_ok_and(|found| found.len() > most);
    let wanted = if is_large { 0 } else { most + 1 };
    std::fs::File::open(path).and_then(|file| file.take(wanted).read_to_end(&mut text)).in_file(path)?;
    if is_large || text.len() as u64 > most {
        return Err(Error::file(path, format!("it is not {kind}, which has {megabytes} MB at most")));
    }
    Ok(text)
}

/// A file of settings.
pub(crate) fn text(path: &Path, kind: &str) -> Result<String> {
    String::from_utf8(read(path, kind, 1)?).in_file(path)
}
