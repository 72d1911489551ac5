//! Dates in text. Only spellings that can be read one way are taken without being told.

use arrow_cast::parse::string_to_datetime;
use chrono::format::{Parsed, StrftimeItems};
use chrono::{DateTime, Datelike, Utc};

use super::TimeKind;

const DAYS: [&str; 8] =
    ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y", "%Y.%m.%d"];
const TIMES_OF_DAY: [&str; 6] = ["", " %H:%M:%S%.f", " %H:%M", "T%H:%M", " %I:%M:%S %p", " %I:%M %p"];

pub(super) struct DateReader<'a> {
    told: Option<&'a str>,
    /// The spelling that worked last, which is tried first.
    found: Option<String>,
}

/// The smaller fields that the format leaves out take their first value.
fn parse(text: &str, format: &str) -> Option<DateTime<Utc>> {
    let mut fields = Parsed::new();
    chrono::format::parse(&mut fields, text, StrftimeItems::new(format)).ok()?;
    if fields.timestamp().is_none() {
        if fields.month().is_some() && fields.day().is_none() {
            fields.set_day(1).ok()?;
        }
        if fields.hour_mod_12().is_none() {
            fields.set_hour(0).ok()?;
        }
        if fields.minute().is_none() {
            fields.set_minute(0).ok()?;
        }
    }
    if fields.offset().is_none() {
        fields.set_offset(0).ok()?;
    }
    // `%Y` also takes two digits, which could be a day or a month just as well.
    fields.to_datetime().ok().map(|moment| moment.to_utc()).filter(|moment| moment.year() >= 100)
}

impl<'a> DateReader<'a> {
    pub fn new(told: Option<&'a str>) -> Self {
        Self { told, found: None }
    }

    fn guess(&mut self, text: &str) -> Option<DateTime<Utc>> {
        if let Some(moment) =
            self.found.as_ref().and_then(|format| parse(text, format)).or_else(|| string_to_datetime(&Utc, text).ok())
        {
            return Some(moment);
        }
        let mut formats = DAYS.iter().flat_map(|day| TIMES_OF_DAY.iter().map(move |time| format!("{day}{time}")));
        self.found = formats.find(|format| parse(text, format).is_some());
        parse(text, self.found.as_ref()?)
    }

    /// A date in the coarsest unit that holds it exactly.
    pub fn read(&mut self, text: &str) -> Option<(i64, TimeKind)> {
        let moment = match self.told {
            Some(format) => parse(text, format),
            None => self.guess(text),
        }?;
        let nanos = i64::from(moment.timestamp_subsec_nanos());
        let ticks =
            [1, 1_000, 1_000_000, 1_000_000_000].into_iter().find(|ticks| nanos % (1_000_000_000 / ticks) == 0)?;
        Some((
            moment.timestamp().checked_mul(ticks)?.checked_add(nanos / (1_000_000_000 / ticks))?,
            TimeKind::Calendar(ticks),
        ))
    }

    /// Why `text` was not read, as the rest of a sentence.
    pub fn objection(&self, text: &str) -> String {
        if let Some(format) = self.told {
            return format!("does not match --time-format {format}; a two-digit year is %y, and %I needs %p");
        }
        if text.parse::<f64>().is_ok_and(f64::is_finite) {
            return "has more digits than can be kept exactly; write the times as integers of a smaller unit".into();
        }
        if has_open_order(text) {
            let formats = both_orders(text);
            return match formats.iter().filter(|format| parse(text, format).is_some()).collect::<Vec<_>>()[..] {
                [only] => {
                    format!("is spelled in a way that can have its day or its month first; pass --time-format '{only}'")
                }
                _ => format!(
                    "could have its day or its month first; pass --time-format '{}' or '{}'",
                    formats[0], formats[1]
                ),
            };
        }
        "is not a number or a date such as 2024-03-01 12:00:00; mend it, choose another column, or pass --time-format"
            .into()
    }
}

/// The formats that read a date with its day first, and with its month first.
fn both_orders(text: &str) -> [String; 2] {
    let day = text.split(' ').next().unwrap_or(text);
    let (mark, year) = day
        .rfind(['/', '-', '.'])
        .map_or(("/", "%Y"), |at| (&day[at..=at], if day.len() - at > 3 { "%Y" } else { "%y" }));
    let seconds = if text.matches(':').count() > 1 { ":%S%.f" } else { "" };
    let time = match (text.contains(':'), text.ends_with(['M', 'm'])) {
        (false, _) => String::new(),
        (true, false) => format!(" %H:%M{seconds}"),
        (true, true) => format!(" %I:%M{seconds} %p"),
    };
    [format!("%d{mark}%m{mark}{year}{time}"), format!("%m{mark}%d{mark}{year}{time}")]
}

fn has_open_order(text: &str) -> bool {
    let day = text.split(' ').next().unwrap_or(text);
    day.split(['/', '-', '.']).map(|part| part.parse::<u16>().is_ok()).eq([true; 3])
        && day.find(['/', '-', '.']).is_some_and(|at| at <= 2)
}

/// Whether text looks like a number or a date, and so is no column's name.
pub(crate) fn is_time(text: &str) -> bool {
    text.parse::<f64>().is_ok_and(f64::is_finite) || has_open_order(text) || DateReader::new(None).read(text).is_some()
}
