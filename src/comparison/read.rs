//! Reading stored results, profiles and a stream's lines.

use std::io::Read;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::Comparison;
use super::lines::Stream;
use super::record::{Record, Series, Settings, Summary, Values};
use super::soundness::{check_profile, check_series};
use crate::error::{Error, InFile, Result};
use crate::report::{Data, FORMAT, Profile, Statistics};

const RESULT: &str = "result.json";
const MOST_BYTES: u64 = 2 << 30;
const WANTED: &str = "give the JSON that `eval --json`, `score --json` or `profile --json` prints, the folder of `eval --out`, or the JSON Lines of `stream`";

/// The fields of a result, of a profile and of a stream's line.
#[derive(Deserialize)]
struct Document {
    format: u32,
    version: Option<String>,
    #[serde(default)]
    plan: Settings,
    data: Option<Data>,
    #[serde(default)]
    warnings: Vec<String>,
    results: Option<Vec<Series>>,
    profile: Option<Statistics>,
    model: Option<String>,
    negatives: Option<String>,
    time_unit: Option<String>,
    start: Option<f64>,
    end: Option<f64>,
    cold: Option<u64>,
    #[serde(default)]
    filled: u64,
    #[serde(default)]
    shortfall: u64,
    all: Option<Values>,
    seen: Option<Values>,
    unseen: Option<Values>,
}

pub(super) fn files(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let entries = walkdir::WalkDir::new(path).max_depth(2).into_iter().collect::<Result<Vec<_>, _>>().in_file(path)?;
    let mut files: Vec<_> =
        entries.into_iter().filter(|entry| entry.file_name() == RESULT).map(walkdir::DirEntry::into_path).collect();
    alphanumeric_sort::sort_path_slice(&mut files);
    if files.is_empty() { Err(Error::file(path, format!("it holds no {RESULT}; {WANTED}"))) } else { Ok(files) }
}

pub(super) fn read(path: &Path, into: &mut Comparison) -> Result<()> {
    let (name, bytes): (_, Box<dyn Read + Send>) = match path.to_str() {
        Some("-") => ("standard input".to_owned(), Box::new(std::io::stdin())),
        _ => (path.display().to_string(), Box::new(std::fs::File::open(path).in_file(path)?)),
    };
    let (mut reader, mut text) = (crate::io::utf8(bytes), Vec::new());
    // Events given by mistake may be huge, so the start is looked at first.
    reader.by_ref().take(1 << 12).read_to_end(&mut text).in_file(&name)?;
    if !text.trim_ascii_start().starts_with(b"{") {
        return Err(Error::file(name, format!("it holds no result; {WANTED}")));
    }
    let is_large = path.metadata().is_ok_and(|found| found.len() > MOST_BYTES);
    if is_large || reader.take(MOST_BYTES).read_to_end(&mut text).in_file(&name)? as u64 == MOST_BYTES {
        return Err(Error::file(name, format!("it has over 2 GB, which no result has; {WANTED}")));
    }
    parse(&text, &name, into).in_file(&name)
}

fn parse(text: &[u8], name: &str, into: &mut Comparison) -> Result<(), String> {
    let (mut documents, mut stream) =
        (serde_json::Deserializer::from_slice(text).into_iter::<Document>(), Stream::default());
    let first = into.records.len();
    loop {
        let from = documents.byte_offset();
        let line =
            || 1 + memchr::memchr_iter(b'\n', &text[..text.len() - text[from..].trim_ascii_start().len()]).count();
        match documents.next() {
            None => break,
            Some(Ok(document)) => {
                take(document, name, into, &mut stream).map_err(|problem| format!("line {}: {problem}", line()))?
            }
            // A running stream may be in the middle of its last line.
            Some(Err(error)) if error.is_eof() && !stream.is_empty() => {
                stream.warnings.push("the last line is incomplete, and was left out".into());
                break;
            }
            Some(Err(error)) => {
                check_format(&text[from..])?;
                return Err(format!("{error}; {WANTED}"));
            }
        }
    }
    if let several @ [_, _, ..] = &mut into.records[first..] {
        several.iter_mut().zip(1..).for_each(|(record, place)| record.source += &format!(", result {place}"));
    }
    into.records.extend(stream.finish(name));
    Ok(())
}

/// A later format need not parse, and its number says more than the parser's complaint.
fn check_format(text: &[u8]) -> Result<(), String> {
    #[derive(Deserialize)]
    struct Head {
        format: u32,
    }
    let head = Head::deserialize(&mut serde_json::Deserializer::from_slice(text));
    head.map_or(Ok(()), |head| check_version(head.format))
}

fn check_version(format: u32) -> Result<(), String> {
    let later = || format!("its format is version {format}, and this release reads version {FORMAT}; upgrade edgetide");
    (format == FORMAT).then_some(()).ok_or_else(later)
}

fn take(document: Document, name: &str, into: &mut Comparison, stream: &mut Stream) -> Result<(), String> {
    check_version(document.format)?;
    match document {
        Document { results: Some(series), data: Some(data), version, plan, warnings, .. } => {
            series.iter().try_for_each(check_series)?;
            let time_unit = data.time_unit.clone();
            into.records.push(Record {
                source: name.into(),
                version,
                plan,
                data: Some(data),
                time_unit,
                warnings,
                series,
            });
        }
        Document {
            profile: Some(statistics),
            data: Some(data),
            version: Some(version),
            plan,
            warnings,
            format,
            ..
        } => {
            check_profile(&statistics)?;
            let plan = serde_json::from_value(plan.into()).map_err(|error| format!("its plan: {error}"))?;
            into.profiles.push(Profile { format, version, plan, data, warnings, statistics });
        }
        Document {
            model: Some(model),
            negatives: Some(negatives),
            start: Some(start),
            end: Some(end),
            cold: Some(cold),
            all: Some(all),
            seen: Some(seen),
            unseen: Some(unseen),
            time_unit,
            filled,
            shortfall,
            ..
        } => stream.add(
            (model, negatives),
            time_unit,
            (start, end),
            Summary { cold, filled, shortfall, all, seen, unseen },
        )?,
        _ => return Err(format!("it is no result; {WANTED}")),
    }
    Ok(())
}
