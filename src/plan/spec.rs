//! `name:key=value,key=value`, the way to write a model or a kind of negatives.

use std::fmt::Display;
use std::ops::RangeInclusive;

use super::settings::{Bounded, parse, within};
use crate::error::{Error, Result, choices};

/// A parsed spec. Its reader takes the keys that it knows, and any left over are an error.
pub(crate) struct Spec {
    flag: &'static str,
    text: String,
    settings: Vec<(String, String)>,
    known: Vec<&'static str>,
}

impl Spec {
    pub fn parse(flag: &'static str, text: &str) -> Result<Self> {
        let mut spec = Self { flag, text: text.to_owned(), settings: Vec::new(), known: Vec::new() };
        for setting in text.split_once(':').into_iter().flat_map(|(_, settings)| settings.split(',')) {
            match (setting.split_once('='), spec.settings.last_mut()) {
                (Some((key, value)), _) if !key.is_empty() && !value.is_empty() => {
                    if spec.settings.iter().any(|(earlier, _)| earlier == key) {
                        return Err(spec.fault(format!("{key} is given twice")));
                    }
                    spec.settings.push((key.to_owned(), value.to_owned()));
                }
                (None, Some((key, path))) if ["path", "save", "load"].contains(&key.as_str()) => {
                    path.extend([",", setting])
                }
                _ => return Err(spec.fault("write it as name or name:key=value,key=value")),
            }
        }
        Ok(spec)
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn name(&self) -> &str {
        self.text.split_once(':').map_or(&self.text, |(name, _)| name)
    }

    pub fn take(&mut self, key: &'static str) -> Option<String> {
        self.known.push(key);
        let at = self.settings.iter().position(|(given, _)| given == key)?;
        Some(self.settings.remove(at).1)
    }

    pub fn switch(&mut self, key: &'static str, default: bool) -> Result<bool> {
        self.take(key)
            .map_or(Ok(default), |text| text.parse())
            .map_err(|_| self.fault(format!("{key} must be true or false")))
    }

    /// Takes a number within a range.
    pub fn number<T: Bounded>(&mut self, key: &'static str, default: T, range: RangeInclusive<T>) -> Result<T> {
        self.take(key)
            .map_or(Ok(default), |text| within(range)(&text))
            .map_err(|problem| self.fault(format!("{key} {problem}")))
    }

    /// Gives keys that the user left out these values.
    pub fn with_defaults(&mut self, defaults: &[(&str, &str)]) -> &mut Self {
        for &(key, value) in defaults {
            if self.settings.iter().all(|(given, _)| given != key) {
                self.settings.push((key.to_owned(), value.to_owned()));
            }
        }
        self
    }

    /// Takes all that is left, as the flags of the same names.
    pub fn take_flags<T: clap::Args + clap::FromArgMatches>(&mut self) -> Result<T> {
        let flags = T::augment_args(clap::Command::new(""));
        let known: Vec<&str> =
            flags.get_arguments().filter_map(clap::Arg::get_long).chain(self.known.clone()).collect();
        if let Some((key, _)) = self.settings.iter().find(|(key, _)| !known.contains(&key.as_str())) {
            return Err(self.fault(format!("there is no setting {key}; {}", choices(key, &known))));
        }
        let settings = std::mem::take(&mut self.settings).into_iter().map(|(key, value)| (key, [value]));
        parse(settings).map_err(|error| self.fault(error.to_string().replace("'--", "'")))
    }

    /// A key that no reader has taken yet.
    pub fn left(&self) -> Option<&str> {
        self.settings.first().map(|setting| setting.0.as_str())
    }

    pub fn fault(&self, problem: impl Display) -> Error {
        Error::Plan(format!("{} {}: {problem}", self.flag, self.text))
    }

    pub fn finish(self) -> Result<()> {
        match self.settings.first() {
            None => Ok(()),
            Some(_) if self.known.is_empty() => Err(self.fault(format!("{} takes no settings", self.name()))),
            Some((key, _)) => Err(self.fault(format!("there is no setting {key}; {}", choices(key, &self.known)))),
        }
    }
}
