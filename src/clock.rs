//! What a tick is in one data set, and so what a duration or a moment that a user writes means.

use arrow_cast::parse::string_to_datetime;
use chrono::{DateTime, Utc};

use crate::event::Time;
use crate::ratio::Ratio;

const NANOS_A_SECOND: i64 = 1_000_000_000;
const UNITS: [(&str, Ratio); 8] = [
    ("ns", Ratio::new(1, NANOS_A_SECOND)),
    ("us", Ratio::new(1, 1_000_000)),
    ("ms", Ratio::new(1, 1_000)),
    ("s", Ratio::new(1, 1)),
    ("m", Ratio::new(60, 1)),
    ("h", Ratio::new(3_600, 1)),
    ("d", Ratio::new(86_400, 1)),
    ("w", Ratio::new(604_800, 1)),
];

/// From a second to half a year.
const ROUND_SECONDS: [u128; 24] = [
    1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1_800, 3_600, 7_200, 10_800, 21_600, 43_200, 86_400, 172_800, 604_800,
    1_209_600, 2_592_000, 7_862_400, 15_724_800,
];

/// Relates ticks to the times in the data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Clock {
    /// Plain numbers, with this many ticks to 1.
    Plain(i64),
    /// Dates or timestamps since 1970 in UTC, with this many ticks to a second.
    Calendar(i64),
}

impl Clock {
    /// A duration above zero, in ticks: `1h` on a calendar, a bare number otherwise.
    pub fn duration(self, text: &str) -> Result<Ratio, String> {
        let number = text.trim_end_matches(char::is_alphabetic);
        let unit = UNITS.iter().find(|(name, _)| *name == &text[number.len()..]).map(|(_, seconds)| *seconds);
        let amount =
            Ratio::parse(number.trim()).filter(|amount| !amount.is_zero() && (unit.is_some() || number == text));
        let amount = amount.ok_or("write a duration above zero, such as 3600 for plain times or 1h for timestamps (units: ns, us, ms, s, m, h, d, w)")?;
        let ticks = match (self, unit) {
            (Self::Plain(ticks), None) => amount.times(Ratio::new(ticks, 1)),
            (Self::Calendar(ticks), Some(unit)) => unit.times(Ratio::new(ticks, 1)).and_then(|unit| amount.times(unit)),
            (Self::Plain(_), Some(unit)) => {
                let seconds = amount.to_f64() * unit.to_f64();
                return Err(format!(
                    "the times are plain numbers of unknown unit, so give a plain number ({seconds} if they are seconds, {} if milliseconds); only if they are Unix seconds, --time-format %s also works",
                    seconds * 1000.0
                ));
            }
            (Self::Calendar(_), None) => {
                return Err(format!("the times are timestamps, so give a unit, such as {number}s or {number}d"));
            }
        };
        ticks.ok_or_else(|| "the duration is too long or too fine to count in these times' ticks".into())
    }

    /// The first tick at or after a moment: a date on a calendar, a bare number otherwise.
    pub fn moment(self, text: &str) -> Result<i128, String> {
        match self {
            Self::Plain(ticks) => {
                let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
                Ok(Ratio::parse(digits).ok_or("the times are plain numbers, so give a number")?.ceil_of(sign * ticks))
            }
            Self::Calendar(ticks) => {
                let moment = string_to_datetime(&Utc, text).map_err(
                    |_| "the times are timestamps, so give a date such as 2024-03-01 or 2024-03-01T12:00:00",
                )?;
                let fraction = Ratio::new(ticks, NANOS_A_SECOND).ceil_of(moment.timestamp_subsec_nanos());
                Ok(i128::from(moment.timestamp()) * i128::from(ticks) + fraction)
            }
        }
    }

    /// What to multiply ticks by, so that equal moments are equal numbers whatever a calendar's unit.
    pub fn common_scale(self) -> i64 {
        if let Self::Calendar(ticks) = self { NANOS_A_SECOND / ticks } else { 1 }
    }

    /// The name of a calendar's tick.
    pub fn unit(self) -> Option<&'static str> {
        let Self::Calendar(ticks) = self else { return None };
        UNITS.iter().find(|(_, seconds)| seconds.floor_of(ticks) == 1).map(|(name, _)| *name)
    }

    /// The calendar whose tick has this name.
    pub fn of_unit(unit: &str) -> Option<Self> {
        let seconds = UNITS.iter().take(4).find(|(name, _)| *name == unit)?.1;
        Some(Self::Calendar(saturate(seconds.inverse().floor_of(1))))
    }

    /// The shortest round duration that is at least `least` ticks, and a multiple of `step` unless that is 0.
    pub fn round_duration(self, least: u64, step: u64) -> u64 {
        let (least, step) = (u128::from(least.max(1)), u128::from(step.max(1)));
        let decimal = || (0..20).flat_map(|power| [1, 2, 5].map(|digit| digit * 10u128.pow(power)));
        let round: Vec<u128> = match self {
            Self::Plain(_) => decimal().map(|count| count * step).collect(),
            Self::Calendar(ticks) => {
                let (second, years) = (ticks as u128, decimal().take(30).map(|years| years * 365 * 86_400));
                let seconds = ROUND_SECONDS.into_iter().chain(years).map(|seconds| seconds * second);
                decimal().take_while(|&part| part < second).chain(seconds).collect()
            }
        };
        // A step that divides no round length near enough is taken as often as needed instead.
        let mut near = round.into_iter().filter(|length| (least..=4 * least.max(step)).contains(length));
        let length = near.find(|length| length % step == 0).unwrap_or(least.next_multiple_of(step));
        length.min(Time::MAX as u128) as u64
    }

    /// A number of ticks exactly, as [`duration`](Self::duration) reads it.
    pub fn spell_duration(self, length: u64) -> String {
        match self {
            Self::Plain(ticks) => {
                let (ticks, digits) = (ticks as u64, ticks.ilog10() as usize);
                let text = format!("{}.{:0digits$}", length / ticks, length % ticks);
                text.trim_end_matches('0').trim_end_matches('.').to_owned()
            }
            Self::Calendar(ticks) => {
                let units = UNITS.iter().rev().map(|(name, seconds)| (seconds.floor_of(ticks) as u64, name));
                let mut whole = units.filter(|&(unit, _)| unit > 0 && length.is_multiple_of(unit));
                whole.next().map_or_else(String::new, |(unit, name)| format!("{}{name}", length / unit))
            }
        }
    }

    /// A calendar's duration in its largest whole unit, so that `24h` and `1d` are one text.
    pub fn respell(duration: &str) -> Option<String> {
        let finest = Self::Calendar(NANOS_A_SECOND);
        let ticks = finest.duration(duration).ok().filter(|ticks| ticks.floor_of(1) == ticks.ceil_of(1))?;
        Some(finest.spell_duration(ticks.floor_of(1).try_into().ok()?))
    }

    /// A time as results give it: plain times as the data has them, calendar times in ticks.
    pub fn number(self, time: Time) -> serde_json::Number {
        match self {
            Self::Plain(ticks) if ticks > 1 => {
                serde_json::Number::from_f64(time as f64 / ticks as f64).unwrap_or(time.into())
            }
            _ => time.into(),
        }
    }

    /// A duration as a user would write it, to one decimal on a calendar.
    pub fn show_duration(self, duration: Time) -> String {
        let Self::Calendar(ticks) = self else { return self.number(duration).to_string() };
        let mut counts =
            UNITS.iter().rev().map(|(name, seconds)| (duration as f64 / ticks as f64 / seconds.to_f64(), name));
        counts.find(|(count, _)| *count >= 1.0).map_or("0s".into(), |(count, name)| format!("{count:.1}{name}"))
    }

    /// A time for people to read.
    pub fn show(self, time: Time) -> String {
        let date = match self {
            Self::Calendar(ticks) => DateTime::from_timestamp(
                time.div_euclid(ticks),
                (time.rem_euclid(ticks) * (NANOS_A_SECOND / ticks)) as u32,
            ),
            Self::Plain(_) => None,
        };
        date.map_or_else(|| self.number(time).to_string(), |date| date.naive_utc().to_string().replace(' ', "T"))
    }
}

/// The nearest time that can be represented.
pub(crate) fn saturate(ticks: i128) -> Time {
    ticks.clamp(Time::MIN.into(), Time::MAX.into()) as Time
}
