//! Dataflow files: options in TOML, from a path or built in under a name.

use toml::{Table, Value};

use super::{Options, StreamOptions};
use crate::error::{Error, InFile, Result, choices, refuse};

/// The version of the file format, which a file states as `version`.
const VERSION: i64 = 1;

const PRESETS: [(&str, &str); 5] = [
    ("exhaustive-paper", include_str!("../../dataflows/exhaustive-paper.toml")),
    ("standard-paper", include_str!("../../dataflows/standard-paper.toml")),
    ("dyglib", include_str!("../../dataflows/dyglib.toml")),
    ("tgb", include_str!("../../dataflows/tgb.toml")),
    ("study", include_str!("../../dataflows/study.toml")),
];

pub(crate) fn presets() -> Vec<&'static str> {
    PRESETS.iter().map(|preset| preset.0).collect()
}

/// The options, and those in the table `stream`, which only a live stream reads.
pub(super) fn load(name: &str) -> Result<(Options, StreamOptions)> {
    let text = match PRESETS.iter().find(|(preset, _)| *preset == name) {
        Some((_, text)) => (*text).to_owned(),
        None if std::path::Path::new(name).exists() => crate::small_file::text(name.as_ref(), "a dataflow file")?,
        None => refuse!("--dataflow {name} is neither a file nor a preset; {}", choices(name, &presets())),
    };
    // The parser's own message quotes the line, which may hold a password.
    let mut table: Table = text.parse().map_err(|error: toml::de::Error| {
        let line = text.bytes().take(error.span().unwrap_or_default().start).filter(|&byte| byte == b'\n').count() + 1;
        Error::file(name, format!("line {line}: {}", error.message()))
    })?;
    if let Some(version) = table.remove("version").filter(|version| version.as_integer() != Some(VERSION)) {
        return Err(Error::file(
            name,
            format!("its version is {version}, and this release reads version {VERSION}; upgrade edgetide"),
        ));
    }
    if table.contains_key("dataflow") {
        return Err(Error::file(name, "a dataflow file cannot name another; copy the settings in"));
    }
    let stream: Table = table
        .remove("stream")
        .map_or_else(|| Ok(Table::new()), Value::try_into)
        .map_err(|_| Error::file(name, "stream must be a table, under [stream]"))?;
    Ok((options_of(&table).in_file(name)?, options_of(&stream).in_file(name)?))
}

/// The options that a table gives under their flags' names.
pub(crate) fn options_of<T: clap::Args + clap::FromArgMatches>(table: &Table) -> Result<T> {
    let settings: Result<Vec<_>, _> =
        table.iter().map(|(key, value)| spell(key, value).map(|values| (key, values))).collect();
    super::settings::parse(settings.map_err(Error::Plan)?)
}

/// A value as it would be typed after its flag, once for each item of a list.
fn spell(key: &str, value: &Value) -> Result<Vec<String>, String> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let spelled = items.iter().map(|item| match item {
        Value::String(text) => Ok(text.clone()),
        Value::Datetime(moment) => Ok(moment.to_string()),
        Value::Array(_) | Value::Table(_) => {
            Err(format!("{key} must be one value or a flat list, set at the top of the file"))
        }
        other => Ok(other.to_string()),
    });
    spelled.collect()
}
