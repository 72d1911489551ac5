//! Files that are read whole, and so must be small.

use std::io::Read;
use std::path::Path;

use crate::error::{Error, InFile, Result};

/// `kind` says what the file should be, as in "a saved model".
pub(crate) fn read(path: &Path, kind: &str, megabytes: u64) -> Result<String> {
    let (most, mut text) = (megabytes << 20, String::new());
    let is_large = path.metadata().is_ok_and(|found| found.len() > most);
    let wanted = if is_large { 0 } else { most + 1 };
    std::fs::File::open(path).and_then(|file| file.take(wanted).read_to_string(&mut text)).in_file(path)?;
    if is_large || text.len() as u64 > most {
        return Err(Error::file(path, format!("it is not {kind}, which has {megabytes} MB at most")));
    }
    Ok(text)
}
