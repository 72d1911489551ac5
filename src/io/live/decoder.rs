//! From records to events. A record is bad if it fails alone, so the chunks that it arrives in do not matter.

use std::io::Cursor;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::form::Form;
use super::records::{Body, Records};
use crate::error::{Error, Result};
use crate::event::{Events, Retraction};
use crate::ids::{Ids, Key};
use crate::io::columns::{ColumnNames, EventColumns};
use crate::io::piece::Piece;
use crate::io::table::{Heading, Selection, Syntax, TOO_LONG, Table, arrow_batches, guarded};
use crate::needs::Needs;
use crate::plan::Options;

/// A record that is no event.
pub(crate) struct BadRecord {
    pub source: String,
    pub partition: usize,
    /// In text on a pipe, its line; in a table, its row.
    pub offset: u64,
    pub record: String,
    pub error: Error,
}

/// What some records held.
#[derive(Default)]
pub(crate) struct Decoded {
    pub partition: usize,
    /// The offset after the last record that was dealt with, if any was.
    pub end: Option<u64>,
    pub events: Events<Key>,
    pub retractions: Vec<Retraction>,
    /// Unless bad records are skipped, decoding ends before the first.
    pub bad: Vec<BadRecord>,
}

/// What the source's first event had, which every later one must have too.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Fields {
    columns: ColumnNames,
    /// If it was JSON, its keys. Columns are chosen among these, whatever else a record holds.
    keys: Option<Vec<String>>,
    extras: (bool, bool, usize),
    /// Whether retractions are wanted and the table has no column for them.
    lacks_diff: bool,
}

impl std::fmt::Display for Fields {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let lack = if self.lacks_diff { "; there is no column diff for --corrections" } else { "" };
        write!(out, "reading the columns {}{lack}", self.columns)
    }
}

/// Some records' events as they are stored, with where they came from.
struct Read {
    piece: Piece,
    columns: Arc<EventColumns>,
    keys: Option<Vec<String>>,
}

pub(crate) struct Decoder {
    pub options: Options,
    pub needs: Needs,
    pub ids: Arc<Ids>,
    pub form: Option<Form>,
    pub fields: Option<Fields>,
}

impl Decoder {
    /// Settles what is still open of the form and the fields from the first events among the records.
    pub fn settle(&mut self, records: &Records) -> Result<()> {
        match self.fields.is_none().then(|| self.read(records)) {
            Some(Ok(Some(Read { piece, columns, keys }))) if !piece.events.is_empty() => {
                self.fields = Some(Fields {
                    columns: columns.names.clone(),
                    keys,
                    extras: piece.extras(),
                    lacks_diff: self.options.corrections.is_some() && columns.diff.is_none(),
                });
                if self.form.is_none() {
                    self.form = Some(Form::of(&piece, &columns, &self.options).map_err(Error::Plan)?);
                }
                Ok(())
            }
            Some(Err(_)) => records.halves().iter().flatten().try_for_each(|half| self.settle(half)),
            _ => Ok(()),
        }
    }

    pub fn decode(&self, records: &Records, skips: bool) -> Decoded {
        let mut decoded = Decoded { partition: records.partition, ..Decoded::default() };
        self.decode_into(records, skips, &mut decoded);
        decoded
    }

    fn decode_into(&self, records: &Records, skips: bool, decoded: &mut Decoded) {
        if !skips && !decoded.bad.is_empty() {
            return;
        }
        match self.events(records).map_err(|error| (error, records.halves())) {
            Ok((events, retractions)) => {
                let earlier = decoded.events.len();
                decoded
                    .retractions
                    .extend(retractions.into_iter().map(|one| Retraction { after: earlier + one.after, ..one }));
                decoded.events.append(events);
            }
            Err((_, Some(halves))) => return halves.iter().for_each(|half| self.decode_into(half, skips, decoded)),
            Err((error, None)) => {
                let (heading, offset) = records.place();
                let (source, partition) = (heading.path.clone(), records.partition);
                decoded.bad.push(BadRecord { source, partition, offset, record: records.show(), error });
                if !skips {
                    return;
                }
            }
        }
        decoded.end = Some(records.end());
    }

    fn events(&self, records: &Records) -> Result<(Events<Key>, Vec<Retraction>)> {
        let Some(Read { mut piece, .. }) = self.read(records)? else { return Ok(Default::default()) };
        let Some(form) = &self.form else { return Ok((piece.events, Vec::new())) };
        let checked = match piece.events.is_empty()
            || self.fields.as_ref().is_none_or(|fields| piece.extras() == fields.extras)
        {
            true if piece.events.is_empty() => Ok(()),
            true => form.count(&mut piece.events.time, piece.kind),
            false => {
                Err("its weight, label or number of features is not as the first event's; give all events the same"
                    .into())
            }
        };
        let retractions = checked.and_then(|()| piece.retractions.iter().map(|one| one.count(form.clock)).collect());
        let retractions = retractions.map_err(|problem| {
            let (heading, offset) = records.place();
            let place = if matches!(records.body, Body::Rows(..)) {
                format!("row {offset}")
            } else {
                heading.line(offset as usize)
            };
            Error::file(&heading.path, format!("{place}: {problem}"))
        })?;
        Ok((piece.events, retractions))
    }

    /// `None` if the records hold no event and no retraction.
    fn read(&self, records: &Records) -> Result<Option<Read>> {
        let (mut piece, format, mut keys) = (Piece::default(), self.options.time_format.as_deref(), None);
        let choose = |heading: &Heading| EventColumns::choose(heading, &self.options, None, self.needs).map(Arc::new);
        let columns = match &records.body {
            Body::Rows(columns, batch) => piece.decode(batch, columns, &self.ids, format).map(|()| columns.clone())?,
            Body::Lines(text, lines) => {
                let whole_numbers = self.form.as_ref().map(|form| form.integers);
                let place = Heading { whole_numbers, ..text.heading.clone() };
                let (heading, columns) = match &text.columns {
                    Some(columns) => (place, columns.clone()),
                    None => {
                        keys = match self.fields.as_ref().and_then(|fields| fields.keys.clone()) {
                            None => Syntax::json_keys(&place, lines, records.first)?,
                            settled => settled,
                        };
                        let Some(names) = keys.clone() else { return Ok(None) };
                        let heading = place.with_keys(names);
                        let columns = choose(&heading).map_err(|error| at(&heading, records.first, error))?;
                        (heading, columns)
                    }
                };
                let selection = Selection { heading: Arc::new(heading), columns: columns.selected.as_slice().into() };
                piece.decode(
                    &text.syntax.parse(lines.clone(), records.first, selection)?,
                    &columns,
                    &self.ids,
                    format,
                )?;
                columns
            }
            Body::Overlong(text, _) => {
                return Err(at(&text.heading, records.first, Error::file(&text.heading.path, TOO_LONG)));
            }
            Body::Message(text, bytes) => {
                let name = &text.heading.path;
                let read = || {
                    let table = Table::from_batches(name, arrow_batches(name, bytes, Cursor::new(bytes.clone()))?);
                    let columns = choose(&table.heading)?;
                    table.each_batch(&columns.selected, |batch| piece.decode(&batch, &columns, &self.ids, format))?;
                    Ok(columns)
                };
                guarded(name, read).map_err(|error| at(&text.heading, records.first, error))?
            }
        };
        Ok((!piece.events.is_empty() || !piece.retractions.is_empty()).then_some(Read { piece, columns, keys }))
    }
}

/// The error with its record's offset.
fn at(heading: &Heading, offset: u64, error: Error) -> Error {
    let Error::File { path, problem } = error else { return error };
    Error::File { path, problem: format!("{}: {problem}", heading.line(offset as usize)) }
}
