//! From Arrow columns of any usual type to ids, times and numbers.

mod dates;
mod gaps;
mod times;

use std::fmt::Display;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int64Type, UInt64Type};
use arrow_array::{Array, ArrayRef, StringArray};
use arrow_buffer::NullBuffer;
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::DataType;

pub(super) use dates::is_time;
pub(super) use times::{TimeKind, Times};

use super::table::Batch;
use crate::error::{Error, Result};
use crate::ids::{Ids, Key};

/// Whole numbers up to this are exact as floats.
const EXACT_FLOATS: u64 = 1 << 53;

/// One column of a batch, with no dictionary.
pub(super) struct Column<'a> {
    batch: &'a Batch,
    index: usize,
    array: ArrayRef,
}

fn is_text(kind: &DataType) -> bool {
    matches!(
        kind,
        DataType::Utf8
            | DataType::LargeUtf8
            | DataType::Utf8View
            | DataType::Binary
            | DataType::LargeBinary
            | DataType::BinaryView
    )
}

/// Whether text is some tool's mark for a missing value, or a number in other digits.
fn is_placeholder(text: &str) -> bool {
    const MARKS: [&str; 10] = ["na", "n/a", "<na>", "nan", "null", "none", "\\n", "inf", "infinity", "#n/a"];
    MARKS.iter().any(|mark| mark.eq_ignore_ascii_case(text))
        || text.starts_with('#') && text.ends_with(['!', '?'])
        || !text.is_ascii() && text.chars().all(char::is_numeric)
}

/// A value for a message, cut short if it is long.
fn quoted(text: &str) -> String {
    format!(
        "{:?}{}",
        text.chars().take(40).collect::<String>(),
        if text.chars().nth(40).is_some() { "..." } else { "" }
    )
}

impl Batch {
    pub(in crate::io) fn column(&self, index: usize) -> Result<Column<'_>> {
        let column = self.nullable(index)?;
        let nulls = column.array.logical_nulls().filter(|nulls| nulls.null_count() > 0);
        nulls.and_then(|nulls| nulls.iter().position(|valid| !valid)).map_or(Ok(()), |row| Err(column.missing(row)))?;
        Ok(column)
    }

    /// A column that may have nulls, for [`Column::vectors`] and [`Column::rows_with_gaps`] alone.
    pub(in crate::io) fn nullable(&self, index: usize) -> Result<Column<'_>> {
        let mut column = Column { batch: self, index, array: self.arrays[index].clone() };
        if let DataType::Dictionary(_, values) = column.array.data_type() {
            column.array = column.cast(if is_text(values) { &DataType::Utf8View } else { values })?;
        }
        Ok(column)
    }

    /// Appends each row's numbers from all the columns from `first` on.
    pub(in crate::io) fn side_by_side(&self, first: usize, rows: &mut Vec<f32>) -> Result<()> {
        let columns =
            (first..self.arrays.len()).map(|column| self.column(column)?.vectors()).collect::<Result<Vec<_>>>()?;
        for row in (0..self.len()).take_while(|_| !columns.is_empty()) {
            for values in &columns {
                let width = values.len() / self.len();
                rows.extend_from_slice(&values[row * width..][..width]);
            }
        }
        Ok(())
    }
}

impl Column<'_> {
    pub fn fault(&self, row: usize, problem: impl Display) -> Error {
        self.batch.fault(self.index, Some(row), problem)
    }

    pub fn is_present(&self, row: usize) -> bool {
        self.array.is_valid(row)
    }

    fn missing(&self, row: usize) -> Error {
        self.fault(row, "the value is missing; fill it in or drop the row")
    }

    fn unsuited(&self, wanted: &str) -> Error {
        self.batch.fault(
            self.index,
            None,
            format!("its type is {}, but {wanted}; convert it or choose another column", self.array.data_type()),
        )
    }

    /// Fails at the first value that the type cannot hold.
    fn cast(&self, kind: &DataType) -> Result<ArrayRef> {
        let cast = cast_with_options(&self.array, kind, &CastOptions::default())
            .map_err(|error| self.batch.fault(self.index, None, error))?;
        let failed = |nulls: &NullBuffer| (0..nulls.len()).find(|&row| nulls.is_null(row) && self.is_present(row));
        match cast.nulls().filter(|nulls| nulls.null_count() > 0).and_then(failed) {
            None => Ok(cast),
            Some(row) => {
                let value = arrow_cast::display::array_value_to_string(&self.array, row).unwrap_or_default();
                Err(if value.is_empty() {
                    self.missing(row)
                } else {
                    self.fault(row, format!("{} cannot be read as {kind}; mend the value", quoted(&value)))
                })
            }
        }
    }

    /// Appends the ids' keys, and tells whether the ids are integers.
    pub fn keys(&self, ids: &Ids, keys: &mut Vec<Key>) -> Result<bool> {
        let (first, rows) = (keys.len(), self.array.len());
        match self.array.data_type() {
            DataType::UInt64 => keys
                .extend(self.array.as_primitive::<UInt64Type>().values().iter().map(|&id| ids.integer_key(id.into()))),
            kind if kind.is_integer() => {
                keys.extend_from_slice(self.cast(&DataType::Int64)?.as_primitive::<Int64Type>().values());
                if keys[first..].iter().fold(false, |any, &key| any | Ids::is_text(key)) {
                    keys[first..].iter_mut().for_each(|key| *key = ids.integer_key((*key).into()));
                }
            }
            kind if kind.is_floating() => {
                let exact = if *kind == DataType::Float64 { EXACT_FLOATS as f64 } else { f64::from(1 << 24) };
                for (row, &id) in
                    self.cast(&DataType::Float64)?.as_primitive::<Float64Type>().values().iter().enumerate()
                {
                    if id.fract() != 0.0 || id.abs() >= exact {
                        return Err(self.fault(
                            row,
                            format!("the id {id} is not an exact whole number; store ids as integers or text"),
                        ));
                    }
                    keys.push(id as Key);
                }
            }
            DataType::Decimal32(_, 0) | DataType::Decimal64(_, 0) | DataType::Decimal128(_, 0) => {
                let digits = self.cast(&DataType::Utf8)?;
                ids.text_keys(rows, |row| digits.as_string::<i32>().value(row).as_bytes(), keys);
            }
            DataType::FixedSizeBinary(_) => {
                let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
                let texts: Vec<_> = self.array.as_fixed_size_binary().iter().flatten().map(hex).collect();
                ids.text_keys(rows, |row| texts[row].as_bytes(), keys);
                return Ok(false);
            }
            kind if is_text(kind) => {
                let texts = self.cast(&DataType::Utf8)?;
                let texts = texts.as_string::<i32>();
                if let Some(row) = texts.offsets().lengths().position(|len| len == 0) {
                    return Err(self.missing(row));
                }
                ids.text_keys(rows, |row| texts.value(row).as_bytes(), keys);
                return if self.batch.heading().untyped { self.respell(texts, &mut keys[first..]) } else { Ok(false) };
            }
            _ => return Err(self.unsuited("ids must be integers or text")),
        }
        Ok(true)
    }

    /// In a file with no types, `7.0` is how a tool that went through floats spells the id 7, and
    /// `NA` among numbers is no id at all. Tells whether all the ids are integers.
    fn respell(&self, texts: &StringArray, keys: &mut [Key]) -> Result<bool> {
        let (mut doubtful, mut any_text) = (None, false);
        for (row, key) in keys.iter_mut().enumerate().filter(|(_, key)| Ids::is_text(**key)) {
            let text = texts.value(row);
            let has_exponent = text.contains(['+', 'e', 'E']);
            let float = Some(text).filter(|text| {
                text.starts_with(|first: char| first.is_ascii_digit() || first == '-')
                    && (text.contains('.') || text.contains("e+") || text.contains("E+"))
            });
            match float.and_then(|text| text.parse::<f64>().ok()).filter(|id| id.fract() == 0.0) {
                // Spreadsheets round longer numbers to a few digits and an exponent.
                Some(id) if id.abs() < if has_exponent && text.len() < 16 { 1e11 } else { EXACT_FLOATS as f64 } => {
                    *key = id as Key
                }
                Some(_) => {
                    return Err(self.fault(
                        row,
                        format!("the id {text} was rounded as a float; export the ids as integers or text"),
                    ));
                }
                None if is_placeholder(text) => doubtful = doubtful.or(Some(row)),
                None => any_text = true,
            }
        }
        let among_numbers = || match self.batch.heading().whole_numbers {
            Some(ends) => ends[self.index],
            None => !any_text && keys.iter().any(|&key| !Ids::is_text(key)),
        };
        match doubtful.filter(|_| among_numbers()) {
            Some(row) => Err(self.fault(
                row,
                format!("{} stands among whole numbers; mend it or drop the row", quoted(texts.value(row))),
            )),
            None => Ok(!any_text && doubtful.is_none()),
        }
    }

    /// The values if they are all integers, which floats might not hold exactly.
    pub fn exact_integers(&self) -> Option<Vec<i64>> {
        match self.array.as_string_opt::<i32>() {
            Some(texts) => texts.iter().map(|text| text?.parse().ok()).collect(),
            None => self.array.data_type().is_integer().then(|| self.integers().ok())?,
        }
    }

    pub fn integers(&self) -> Result<Vec<i64>> {
        if self.array.data_type().is_floating() || is_text(self.array.data_type()) {
            return self.exact_integers().map_or_else(|| self.whole_numbers(), Ok);
        }
        Ok(self.cast(&DataType::Int64)?.as_primitive::<Int64Type>().values().to_vec())
    }

    fn whole_numbers(&self) -> Result<Vec<i64>> {
        let whole = |(row, number): (usize, f64)| {
            if number.fract() == 0.0 {
                Ok(number as i64)
            } else {
                Err(self.fault(row, "the value must be a whole number"))
            }
        };
        self.numbers()?.into_iter().enumerate().map(whole).collect()
    }

    pub fn booleans(&self) -> Result<Vec<bool>> {
        Ok(self.cast(&DataType::Boolean)?.as_boolean().values().iter().collect())
    }

    /// Numbers that may be infinite, but not NaN.
    pub fn numbers(&self) -> Result<Vec<f64>> {
        if self.array.data_type().is_nested() {
            return Err(self.unsuited("each value must be one number"));
        }
        let numbers = self.cast(&DataType::Float64)?.as_primitive::<Float64Type>().values().to_vec();
        match numbers.iter().position(|number| number.is_nan()) {
            Some(row) => Err(self.fault(row, "the value is NaN; give a number")),
            None => Ok(numbers),
        }
    }

    /// The same number of values for each row, from numbers, lists, or lists written as `[1, 2]`.
    /// Null rows are left out.
    pub fn vectors(&self) -> Result<Vec<f32>> {
        let (mut values, mut widths) = (Vec::new(), Vec::new());
        let kind = self.array.data_type();
        if matches!(kind, DataType::List(_) | DataType::LargeList(_) | DataType::FixedSizeList(..)) {
            let lists = self.cast(&DataType::new_large_list(DataType::Float32, true))?;
            for list in lists.as_list::<i64>().iter().flatten() {
                widths.push(list.len());
                values.extend(list.as_primitive::<Float32Type>().iter().map(|item| item.unwrap_or(f32::NAN)));
            }
        } else if is_text(kind) {
            for text in self.cast(&DataType::Utf8)?.as_string::<i32>().iter().flatten() {
                let before = values.len();
                match text.strip_prefix('[').and_then(|items| items.strip_suffix(']')) {
                    Some(items) => values.extend(
                        items
                            .split([',', ' '])
                            .filter(|item| !item.is_empty())
                            .map(|item| item.parse().unwrap_or(f32::NAN)),
                    ),
                    None => values.push(text.parse().unwrap_or(f32::NAN)),
                }
                widths.push(values.len() - before);
            }
        } else {
            values.extend(self.cast(&DataType::Float32)?.as_primitive::<Float32Type>().iter().flatten());
            widths.resize(values.len(), 1);
        }
        let row_of = |nth: usize| (0..self.array.len()).filter(|&row| self.is_present(row)).nth(nth).unwrap_or(nth);
        if let Some(row) = widths.iter().position(|&width| width != widths[0]) {
            return Err(self.fault(
                row_of(row),
                format!(
                    "the list has {} values where earlier rows have {}; make them all one length",
                    widths[row], widths[0]
                ),
            ));
        }
        match values.iter().position(|value| !value.is_finite()) {
            Some(at) => Err(self.fault(
                row_of(at / widths[0]),
                "a value is missing or is not a finite number; fill it in, or leave the column out",
            )),
            None => Ok(values),
        }
    }
}
