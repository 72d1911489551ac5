//! `name:key=value,key=value`, the way to write a model or a kind of negatives.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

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

    /// Takes a setting that is true unless it is given.
    pub fn switch(&mut self, key: &'static str) -> Result<bool> {
        self.take(key)
            .map_or(Ok(true), |text| text.parse())
            .map_err(|_| self.fault(format!("{key} must be true or false")))
    }

    /// Takes a number within a range.
    pub fn number<T: FromStr + PartialOrd + Display>(
        &mut self,
        key: &'static str,
        default: T,
        range: RangeInclusive<T>,
    ) -> Result<T> {
        let number =
            self.take(key).map_or(Some(default), |text| text.parse().ok()).filter(|number| range.contains(number));
        let whole = if "0.5".parse::<T>().is_ok() { "" } else { "whole " };
        number.ok_or_else(|| {
            self.fault(format!("{key} must be a {whole}number from {} to {}", range.start(), range.end()))
        })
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
