//! Times of any stored type as integers in the same order.

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_schema::{DataType, TimeUnit};
use lexical_core::ParseIntegerOptions;

use super::dates::DateReader;
use super::{Column, EXACT_FLOATS, is_text, quoted};
use crate::error::Result;
use crate::metrics::ordinal_of;

/// How integers stand for times.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum TimeKind {
    #[default]
    Integer,
    /// Floats, as their ordinals. Their tick is chosen once all of them have been seen.
    Float,
    /// This many ticks to a second, since 1970.
    Calendar(i64),
}

impl TimeKind {
    /// Rewrites times of this kind as the same times of a kind that is at least as fine.
    pub fn widen(self, times: &mut [i64], to: Self) -> Result<(), String> {
        for time in times.iter_mut().take_while(|_| self != to) {
            *time = match (self, to) {
                (Self::Integer, Self::Float) if time.unsigned_abs() <= EXACT_FLOATS => ordinal_of(*time as f64),
                (Self::Integer, Self::Float) => {
                    return Err(format!(
                        "{time} is too large to stay exact beside fractional times; write them all as integers"
                    ));
                }
                (Self::Calendar(coarse), Self::Calendar(fine)) => time.checked_mul(fine / coarse).ok_or(
                    "the times are too far from 1970 to count at their finest precision; round them to microseconds",
                )?,
                _ => return Err("the times mix dates and plain numbers; write them all one way".into()),
            };
        }
        Ok(())
    }
}

/// Times of one kind.
#[derive(Default)]
pub(crate) struct Times {
    pub values: Vec<i64>,
    pub kind: TimeKind,
}

impl Times {
    /// Appends times, in the finer of the two kinds.
    #[inline]
    pub fn extend(&mut self, values: &[i64], kind: TimeKind) -> Result<(), String> {
        let first = self.values.len();
        self.values.extend_from_slice(values);
        if kind != self.kind && !values.is_empty() {
            let finer = if first == 0 { kind } else { kind.max(self.kind) };
            self.kind.widen(&mut self.values[..first], finer)?;
            kind.widen(&mut self.values[first..], finer)?;
            self.kind = finer;
        }
        Ok(())
    }
}

impl Column<'_> {
    /// Appends the column's times. `format` is the user's spelling of dates in text.
    pub fn times(&self, format: Option<&str>, times: &mut Times) -> Result<()> {
        let ticks = |unit: &TimeUnit| match unit {
            TimeUnit::Second => 1,
            TimeUnit::Millisecond => 1_000,
            TimeUnit::Microsecond => 1_000_000,
            TimeUnit::Nanosecond => 1_000_000_000,
        };
        let stored = self.array.data_type();
        if is_text(stored) || (format.is_some() && stored.is_integer()) {
            return self.spelled_times(format, times);
        }
        let kind = match stored {
            _ if format.is_some() => return Err(self.unsuited("--time-format is for text")),
            DataType::Timestamp(unit, _) | DataType::Duration(unit) => TimeKind::Calendar(ticks(unit)),
            DataType::Date32 => TimeKind::Calendar(1),
            DataType::Date64 => TimeKind::Calendar(1_000),
            DataType::Decimal32(_, 0) | DataType::Decimal64(_, 0) | DataType::Decimal128(_, 0) => TimeKind::Integer,
            _ if stored.is_integer() => TimeKind::Integer,
            _ if stored.is_floating() => TimeKind::Float,
            _ if stored.is_numeric() => return self.spelled_times(None, times),
            _ => return Err(self.unsuited("times must be numbers, dates or timestamps")),
        };
        let extended = if kind == TimeKind::Float {
            let floats = self.cast(&DataType::Float64)?;
            let floats = floats.as_primitive::<Float64Type>().values();
            if let Some(row) = floats.iter().position(|time| !time.is_finite()) {
                return Err(
                    self.fault(row, format!("the time is {}; give a finite number or drop the row", floats[row]))
                );
            }
            times.extend(&floats.iter().map(|&time| ordinal_of(time)).collect::<Vec<_>>(), kind)
        } else {
            let integers = self.cast(&DataType::Int64)?;
            let integers = integers.as_primitive::<Int64Type>().values();
            match stored {
                DataType::Date32 => times.extend(&integers.iter().map(|days| days * 86_400).collect::<Vec<_>>(), kind),
                _ => times.extend(integers, kind),
            }
        };
        extended.map_err(|problem| self.fault(0, problem))
    }

    fn spelled_times(&self, format: Option<&str>, times: &mut Times) -> Result<()> {
        let mut dates = DateReader::new(format);
        let texts = self.cast(&DataType::Utf8)?;
        let (texts, earlier) = (texts.as_string::<i32>(), times.values.len());
        if format.is_none() && times.kind == TimeKind::Integer {
            times.values.extend((0..texts.len()).map_while(|row| integer(texts.value(row))));
        }
        for (row, text) in (times.values.len() - earlier..texts.len()).map(|row| (row, texts.value(row))) {
            let number = if format.is_none() { number(text) } else { None };
            let (value, kind) = match number.or_else(|| dates.read(text.trim())) {
                Some(time) => time,
                None if text.is_empty() => return Err(self.missing(row)),
                None => return Err(self.fault(row, format!("{} {}", quoted(text), dates.objection(text)))),
            };
            times.extend(&[value], kind).map_err(|problem| self.fault(row, problem))?;
        }
        Ok(())
    }
}

#[inline]
fn integer(text: &str) -> Option<i64> {
    // Times have many digits, so reading eight at once pays.
    const OPTIONS: ParseIntegerOptions = ParseIntegerOptions::builder().no_multi_digit(false).build_strict();
    lexical_core::parse_with_options::<_, { lexical_core::format::STANDARD }>(text.as_bytes(), &OPTIONS).ok()
}

/// A number, unless a float cannot hold its digits: then distinct times might merge.
#[inline]
fn number(text: &str) -> Option<(i64, TimeKind)> {
    if let Some(integer) = integer(text) {
        return Some((integer, TimeKind::Integer));
    }
    let float = text.parse::<f64>().ok().filter(|float| float.is_finite())?;
    let significant = |text: &str| {
        text.split(['e', 'E']).next().unwrap_or(text).replace('.', "").trim_matches(['0', '-', '+']).to_owned()
    };
    let held = text.len() <= f64::DIGITS as usize || {
        let digits = significant(text);
        digits.len() <= f64::DIGITS as usize
            || digits == significant(&format!("{float:.*e}", digits.len().min(400) - 1))
            || digits == significant(&format!("{float:e}"))
    };
    held.then(|| (ordinal_of(float), TimeKind::Float))
}
