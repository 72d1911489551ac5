//! Files that appear whole or not at all.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use tempfile::TempPath;

use crate::control::lock;
use crate::error::{InFile, Result, refuse};

/// How the name of an unfinished file starts.
pub(super) const DRAFT: &str = ".edgetide-";

/// The temporary files and folders that exist.
static DRAFTS: Mutex<Vec<Weak<PathBuf>>> = Mutex::new(Vec::new());

/// For a process that ends without waiting for the threads that write them.
pub(crate) fn remove_drafts() {
    for draft in lock(&DRAFTS).iter().filter_map(Weak::upgrade) {
        _ = std::fs::remove_file(&*draft).or_else(|_| std::fs::remove_dir_all(&*draft));
    }
}

/// [`remove_drafts`] removes this path for as long as the result is kept.
pub(super) fn list_draft(path: &Path) -> Arc<PathBuf> {
    let (entry, mut drafts) = (Arc::new(path.to_owned()), lock(&DRAFTS));
    drafts.retain(|own| own.strong_count() > 0);
    drafts.push(Arc::downgrade(&entry));
    entry
}

/// A temporary file that [`remove_drafts`] knows of.
pub(super) struct Draft {
    path: TempPath,
    _entry: Arc<PathBuf>,
}

impl From<TempPath> for Draft {
    fn from(path: TempPath) -> Self {
        Self { _entry: list_draft(&path), path }
    }
}

impl AsRef<Path> for Draft {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub(crate) fn refuse_overwrite<'a>(inputs: impl IntoIterator<Item = &'a PathBuf>, out: &Path) -> Result<()> {
    let Ok(target) = out.canonicalize() else { return Ok(()) };
    if inputs.into_iter().any(|input| input.canonicalize().is_ok_and(|input| input == target)) {
        refuse!("{} is the input, and would be lost; write to another name", out.display());
    }
    Ok(())
}

/// Makes a file's name as lasting as its contents.
pub(super) fn sync_folder(path: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(folder_of(path))?.sync_all() } else { Ok(()) }
}

/// Written under a hidden name beside its path, and renamed once it is complete.
pub(crate) struct Output {
    path: PathBuf,
    file: File,
    /// Absent for a pipe or a device, which cannot be replaced.
    draft: Option<Draft>,
}

impl Output {
    pub fn create(path: &Path) -> Result<Self> {
        let open = || -> io::Result<Self> {
            let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
            if path.exists() && !path.is_file() {
                return Ok(Self { file: File::create(&path)?, path, draft: None });
            }
            let folder = folder_of(&path);
            if folder.is_file() {
                return Err(io::Error::other(format!("{} is a file, not a folder", folder.display())));
            }
            std::fs::create_dir_all(folder)?;
            // `create_new` gives the usual permissions, where a temporary file's would be private.
            let (file, draft) =
                tempfile::Builder::new().prefix(DRAFT).make_in(folder, |draft| File::create_new(draft))?.into_parts();
            Ok(Self { path, file, draft: Some(draft.into()) })
        };
        open().in_file(path)
    }

    /// Commits so that the file outlasts a loss of power.
    pub fn commit_durably(self) -> Result<()> {
        let path = self.path.clone();
        self.file.sync_all().in_file(&path)?;
        self.commit().and_then(|()| sync_folder(&path).in_file(&path))
    }

    pub fn commit(self) -> Result<()> {
        self.draft.map_or(Ok(()), |draft| draft.path.persist(&self.path)).in_file(&self.path)
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
