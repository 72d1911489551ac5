//! Getting a publisher's file, checking it, and taking a member out of it.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::mpsc::{RecvTimeoutError, sync_channel};
use std::time::{Duration, Instant};

use sha2::Digest;

use crate::control::Control;

/// A download fails once the server has been silent for this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// The request runs on its own thread, so that a silent server can be given up on.
pub(super) fn download(url: &str, to: &Path, control: &Control) -> io::Result<()> {
    let (sender, chunks) = sync_channel(16);
    let (url, progress) = (url.to_owned(), control.clone());
    progress.begin("connecting", 0);
    let request = move || -> io::Result<()> {
        let body = ureq::get(&url).call().map_err(ureq::Error::into_io)?.into_body();
        progress.begin("downloading", body.content_length().unwrap_or(0));
        let mut reader = body.into_reader();
        loop {
            let mut chunk = vec![0; 1 << 16];
            let len = reader
                .read(&mut chunk)
                .map_err(|error| io::Error::other(format!("the download was cut off ({error})")))?;
            chunk.truncate(len);
            if len == 0 || sender.send(chunk).is_err() {
                return Ok(());
            }
        }
    };
    let request = std::thread::Builder::new().spawn(request)?;
    let (mut file, mut heard) = (File::create(to)?, Instant::now());
    while heard.elapsed() < PATIENCE {
        let chunk = match chunks.recv_timeout(Duration::from_millis(100)) {
            Ok(chunk) => chunk,
            Err(RecvTimeoutError::Timeout) => Vec::new(),
            Err(RecvTimeoutError::Disconnected) => {
                return request.join().unwrap_or_else(|_| Err(io::Error::other("the request failed")));
            }
        };
        heard = if chunk.is_empty() { heard } else { Instant::now() };
        file.write_all(&chunk)?;
        control.advance(chunk.len() as u64).map_err(io::Error::other)?;
    }
    Err(io::Error::other("the server was silent for a minute"))
}

pub(super) fn check<D: Digest>(path: &Path, expected: Option<&str>) -> io::Result<()> {
    let Some(expected) = expected else { return Ok(()) };
    let (mut file, mut digest, mut block) = (File::open(path)?, D::new(), vec![0; 1 << 20]);
    while let len @ 1.. = file.read(&mut block)? {
        digest.update(&block[..len]);
    }
    match digest.finalize().iter().map(|byte| format!("{byte:02x}")).collect::<String>() {
        found if found == expected => Ok(()),
        found => Err(io::Error::other(format!(
            "its checksum is {found} where the catalogue has {expected}, so it is damaged or another version; fetch it again, or read it as a file"
        ))),
    }
}

/// Copies out the member with this file name, in whichever folder of the archive it is.
pub(super) fn unzip(archive: &File, name: &str, to: &mut impl Write) -> io::Result<()> {
    let mut archive = zip::ZipArchive::new(archive).map_err(|error| {
        io::Error::other(format!(
            "it is not the publisher's whole zip archive ({error}); an unpacked file can be read as it is"
        ))
    })?;
    for index in 0..archive.len() {
        let mut member = archive.by_index(index)?;
        if member.enclosed_name().is_some_and(|path| path.file_name().is_some_and(|own| own == name)) {
            return io::copy(&mut member, to).map(drop);
        }
    }
    Err(io::Error::other(format!("the archive has no {name}")))
}
