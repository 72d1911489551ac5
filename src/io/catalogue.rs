//! The catalogue of public data sets, and fetching one into the cache.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde::Deserialize;

use super::download::{check, download, unzip};
use super::{Output, convert};
use crate::control::Control;
use crate::error::{Error, InFile, Result, choices};
use crate::plan::{Options, options_of};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Entry {
    pub name: String,
    pub about: String,
    pub credit: String,
    pub source: String,
    pub url: String,
    pub events: usize,
    member: Option<String>,
    #[serde(default)]
    extras: Vec<String>,
    md5: Option<String>,
    sha256: Option<String>,
    settings: toml::Table,
}

pub(crate) fn entries() -> &'static [Entry] {
    #[derive(Deserialize)]
    struct Catalogue {
        dataset: Vec<Entry>,
    }
    static CATALOGUE: LazyLock<Catalogue> = LazyLock::new(|| {
        toml::from_str(include_str!("../../datasets/catalogue.toml")).expect("the catalogue is valid")
    });
    &CATALOGUE.dataset
}

pub(crate) fn find(name: &str) -> Result<&'static Entry> {
    entries().iter().find(|entry| entry.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
        let names: Vec<_> = entries().iter().map(|entry| entry.name.as_str()).collect();
        Error::Plan(format!("the catalogue has no data set {name}; {}", choices(name, &names)))
    })
}

/// The file that `events` stands for: itself, or a catalogue entry's, fetched if need be.
pub(super) fn resolve(events: &Path, control: &Control) -> Result<PathBuf> {
    match events.to_str().filter(|_| !events.exists()).map(find) {
        Some(Ok(entry)) if entry.is_cached() => entry.path(),
        Some(Ok(entry)) => entry.fetch(&entry.url, control).and_then(|()| entry.path()),
        _ => Ok(events.to_owned()),
    }
}

/// Whether events can be read with no download, and without waiting for a pipe.
pub(crate) fn is_at_hand(events: &Path) -> bool {
    let is_cached = || events.to_str().is_some_and(|name| find(name).is_ok_and(Entry::is_cached));
    events != Path::new("-")
        && events.metadata().map_or_else(|_| is_cached(), |found| found.is_file() || found.is_dir())
}

impl Entry {
    fn folder(&self) -> Result<PathBuf> {
        let cache =
            std::env::var_os("EDGETIDE_CACHE").map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("edgetide")));
        Ok(cache.ok_or(Error::Plan("there is no cache folder; set EDGETIDE_CACHE to one".into()))?.join(&self.name))
    }

    /// Where the events are once they are fetched.
    pub fn path(&self) -> Result<PathBuf> {
        Ok(self.folder()?.join("events.parquet"))
    }

    pub fn extra_paths(&self) -> Result<Vec<PathBuf>> {
        self.extras.iter().map(|name| Ok(self.folder()?.join(name))).collect()
    }

    pub fn is_cached(&self) -> bool {
        self.path().is_ok_and(|path| path.is_file())
    }

    /// Fetches the publisher's file from an address or a path, checks it, and stores it as Parquet.
    pub fn fetch(&self, from: &str, control: &Control) -> Result<()> {
        let folder = self.folder()?;
        let scratch = std::fs::create_dir_all(&folder).and_then(|()| tempfile::tempdir_in(&folder)).in_file(&folder)?;
        let (_draft, mut file) = (super::output::list_draft(scratch.path()), PathBuf::from(from));
        if from.starts_with("http://") || from.starts_with("https://") {
            file = scratch.path().join("download");
            let downloaded = download(from, &file, control);
            control.check()?;
            downloaded.map_err(|error| Error::file(from, format!("{error}; try again, or download it another way and pass it to: edgetide dataset fetch {} --from FILE", self.name)))?;
        }
        control.begin("checking", 0);
        check::<md5::Md5>(&file, self.md5.as_deref())
            .and_then(|()| check::<sha2::Sha256>(&file, self.sha256.as_deref()))
            .in_file(from)?;
        let mut outputs = Vec::new();
        if let Some(member) = &self.member {
            let archive = File::open(&file).in_file(from)?;
            file = scratch.path().join(member);
            unzip(&archive, member, &mut File::create(&file).in_file(&file)?).in_file(from)?;
            for (name, path) in self.extras.iter().zip(self.extra_paths()?) {
                control.check()?;
                let mut output = Output::create(&path)?;
                unzip(&archive, name, &mut output).in_file(from)?;
                outputs.push(output);
            }
        }
        let options = Options { events: Some(file), ..options_of(&self.settings)? };
        let converted = convert(&options, &self.path()?, true, control)?;
        if converted.events != self.events {
            let problem = format!(
                "it holds {} events where {} should have {}, so it is not kept; check the address, or read it as a file",
                converted.events, self.name, self.events
            );
            return Err(Error::file(from, problem));
        }
        // The events come last, since their presence is what marks the entry as cached.
        outputs.into_iter().chain([converted.output]).try_for_each(Output::commit)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_entry_has_a_name_of_its_own_and_settings_that_parse() {
        for entry in super::entries() {
            assert!(std::ptr::eq(entry, super::find(&entry.name).unwrap()));
            assert_eq!(entry.member.is_some(), entry.url.ends_with(".zip"), "{}", entry.name);
            crate::plan::options_of::<crate::Options>(&entry.settings).unwrap();
        }
    }
}
