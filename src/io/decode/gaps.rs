//! Numbers of which some may be missing.

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_schema::DataType;

use super::{Column, is_placeholder, is_text, quoted};
use crate::error::Result;

/// Squares of larger numbers would overflow a 32-bit float when they are summed.
const LARGEST: f64 = 1e15;

impl Column<'_> {
    /// Hands over each row's numbers, with NaN for a missing one. A row that is missing whole has none, or is left out.
    ///
    /// Text holds one number or a list. `#`, `NA` and their like, or nothing, stand for a missing one.
    pub fn rows_with_gaps(&self, mut take: impl FnMut(usize, &[f64]) -> Result<()>) -> Result<()> {
        let (kind, mut values) = (self.array.data_type(), Vec::new());
        let mut take = |row: usize, values: &[f64]| match values.iter().find(|value| value.abs() > LARGEST) {
            Some(value) => {
                Err(self
                    .fault(row, format!("{value:e} is beyond ±{LARGEST:e}; scale the column, or leave the cell empty")))
            }
            None => take(row, values),
        };
        if kind.is_null() {
            return Ok(());
        }
        let is_list = matches!(kind, DataType::List(_) | DataType::LargeList(_) | DataType::FixedSizeList(..));
        let cast = self.cast(&match kind {
            _ if is_list => DataType::new_large_list(DataType::Float64, true),
            kind if is_text(kind) => DataType::Utf8,
            _ => DataType::Float64,
        })?;
        for row in 0..cast.len() {
            values.clear();
            match (cast.as_list_opt::<i64>(), cast.as_string_opt::<i32>()) {
                _ if cast.is_null(row) => {}
                (Some(lists), _) => {
                    values.extend(
                        lists.value(row).as_primitive::<Float64Type>().iter().map(|item| item.unwrap_or(f64::NAN)),
                    );
                }
                (_, Some(texts)) => self.parse_list(row, texts.value(row), &mut values)?,
                _ => values.push(cast.as_primitive::<Float64Type>().value(row)),
            }
            take(row, if matches!(values[..], [only] if only.is_nan()) { &[] } else { &values })?;
        }
        Ok(())
    }

    fn parse_list(&self, row: usize, text: &str, values: &mut Vec<f64>) -> Result<()> {
        let bracketed = text.strip_prefix('[').and_then(|items| items.strip_suffix(']'));
        if bracketed.is_none()
            && self.batch.heading().named
            && text.contains(',')
            && self.batch.arrays.len() > 1
            && !self.is_named("features")
        {
            return Err(self.fault(
                row,
                format!("{} could be one number or several; use a decimal point, or put a list in [ ]", quoted(text)),
            ));
        }
        let (items, has_commas) = (bracketed.unwrap_or(text), text.contains(','));
        for item in
            items.split(if has_commas { ',' } else { ' ' }).map(str::trim).filter(|item| has_commas || !item.is_empty())
        {
            values.push(match item.parse() {
                Ok(number) => number,
                _ if item.is_empty() || item == "#" || item == "?" || is_placeholder(item) => f64::NAN,
                _ if item.eq_ignore_ascii_case("true") => 1.0,
                _ if item.eq_ignore_ascii_case("false") => 0.0,
                _ => {
                    return Err(self.fault(
                        row,
                        format!("{} is no number; mend it, or name the numbers' columns with --features", quoted(item)),
                    ));
                }
            });
        }
        Ok(())
    }

    fn is_named(&self, name: &str) -> bool {
        self.batch.name(self.index).eq_ignore_ascii_case(name)
    }
}
