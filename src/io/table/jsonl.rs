//! JSON Lines: one object a line, whose keys are the columns. A nested one is named by its path, as `user.id`.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::Selection;
use super::text::{Records, Rows, Text, lines};

/// The columns are the keys of this many objects at the start.
const SAMPLE_LINES: usize = 100;
/// Objects nested deeper than this give no columns.
const MOST_DEPTH: usize = 8;

#[derive(Clone, Copy)]
pub(super) struct Jsonl;

#[derive(Deserialize)]
struct JsonString<'a>(#[serde(borrow)] Cow<'a, str>);

/// Hands over each member of an object, with its value unparsed so that numbers stay exact.
struct Members<F>(F);

impl<'de, F: FnMut(&str, &'de RawValue)> Visitor<'de> for Members<F> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
        while let Some((key, value)) = map.next_entry::<JsonString, _>()? {
            self.0(&key.0, value);
        }
        Ok(())
    }
}

fn members<'a>(line: &'a [u8], each: impl FnMut(&str, &'a RawValue)) -> Result<(), String> {
    let mut parser = serde_json::Deserializer::from_slice(line);
    let parsed = parser.deserialize_map(Members(each)).and_then(|()| parser.end());
    parsed.map_err(|error| {
        format!(
            "this is not JSON Lines ({}); write one whole JSON object a line",
            error.to_string().replace("line 1 ", "")
        )
    })
}

pub(super) fn resembles(text: &Text) -> bool {
    let object = |line: &[u8]| matches!(line.trim_ascii(), [b'{', b'"' | b' ', ..] | [b'[', b'{', ..] | b"{" | b"[");
    text.head().take(2).any(|(_, line)| object(line))
}

fn paths(object: &[u8], prefix: &str, depth: usize, found: &mut dyn FnMut(String)) -> Result<(), String> {
    members(object, |key, value| {
        found(format!("{prefix}{key}"));
        if depth < MOST_DEPTH && value.get().starts_with('{') {
            let _ = paths(value.get().as_bytes(), &format!("{prefix}{key}."), depth + 1, found);
        }
    })
}

pub(super) fn keys<'a>(lines: impl Iterator<Item = &'a [u8]>) -> Result<Vec<String>, String> {
    let (mut keys, mut known) = (Vec::new(), hashbrown::HashSet::new());
    for (number, line) in lines.take(SAMPLE_LINES).enumerate() {
        let read = paths(line, "", 1, &mut |path| keys.extend(known.insert(path.clone()).then_some(path)));
        // A later line's fault is reported when it is reached, with its number.
        if number == 0 {
            read?;
        }
    }
    Ok(keys)
}

/// The value at `path`, if that is this member's key or leads through it.
#[inline]
fn follow<'a>(path: &str, key: &str, value: &'a RawValue) -> Option<&'a RawValue> {
    match path.strip_prefix(key)? {
        "" => Some(value),
        rest => {
            let (rest, mut found) = (rest.strip_prefix('.')?, None);
            members(value.get().as_bytes(), |key, value| found = follow(rest, key, value).or(found)).ok()?;
            found
        }
    }
}

impl Records for Jsonl {
    fn parse(&self, text: &mut Vec<u8>, selection: &Selection, rows: &mut Rows) -> Result<(), (usize, String)> {
        let names: Vec<&str> =
            selection.columns.iter().map(|&column| selection.heading.names[column].as_str()).collect();
        let mut values = vec![None; names.len()];
        for (offset, line) in lines(text) {
            let keep = |key: &str, value| {
                values.iter_mut().zip(&names).for_each(|(slot, name)| *slot = follow(name, key, value).or(*slot));
            };
            members(line, keep).map_err(|problem| (offset, problem))?;
            rows.offsets.push(offset as u32);
            for (builder, value) in rows.columns.iter_mut().zip(&mut values) {
                match value.take().map_or("null", RawValue::get) {
                    "null" => builder.push_null(),
                    quoted if quoted.starts_with('"') => {
                        let text: JsonString =
                            serde_json::from_str(quoted).map_err(|error| (offset, error.to_string()))?;
                        builder.push(text.0.as_bytes());
                    }
                    other => builder.push(other.as_bytes()),
                }
            }
        }
        Ok(())
    }
}
