//! A chart's axes: their ranges, and ticks that people can read.

use std::ops::Range;

use chrono::{DateTime, Datelike, NaiveDate};
use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};
use plotters::coord::types::RangedCoordf64;

use crate::clock::Clock;

const DAY: f64 = 86_400.0;
const MAGNITUDES: [(f64, &str); 7] =
    [(1e18, "E"), (1e15, "P"), (1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"), (1.0, "")];

#[derive(Clone)]
pub(super) struct Axis {
    pub title: String,
    pub range: Range<f64>,
    is_log: bool,
    pub ticks: Vec<(f64, String)>,
}

impl Axis {
    pub fn with_ticks(title: &str, range: Range<f64>, ticks: Vec<(f64, String)>) -> Self {
        Self { title: title.into(), range, is_log: false, ticks }
    }

    pub fn blank(range: Range<f64>) -> Self {
        Self::with_ticks("", range, Vec::new())
    }

    pub fn linear(title: &str, range: Range<f64>, most_ticks: usize) -> Self {
        let least = (range.start.abs() * 1e-12).max(1e-12);
        let range =
            if range.end - range.start > least { range } else { range.start..range.start + (1e3 * least).max(1.0) };
        let values = RangedCoordf64::from(range.clone()).key_points(most_ticks);
        let step = if let [first, second, ..] = values[..] { second - first } else { (range.end - range.start) / 10.0 };
        let largest = range.start.abs().max(range.end.abs());
        let fits = |&&(unit, _): &&(f64, &str)| largest >= 10.0 * unit && step >= unit / 100.0 || step >= unit / 2.0;
        let &(unit, suffix) = MAGNITUDES.iter().find(fits).unwrap_or(&(1.0, ""));
        let decimals = (-(step / unit * 1.001).log10().floor()).max(0.0) as usize;
        let label = |value: f64| match value {
            _ if value.abs() < step / 2.0 && range.start <= 0.0 => "0".into(),
            _ if largest < 1e-3 => format!("{value:.1e}").replace(".0e", "e"),
            _ => format!("{:.decimals$}{suffix}", value / unit),
        };
        let ticks = values.into_iter().map(|value| (value, label(value))).collect();
        Self::with_ticks(title, range, ticks)
    }

    /// From zero to a little past the highest value, but not far past 1 for a share.
    pub fn from_zero(title: &str, values: impl IntoIterator<Item = f64>) -> Self {
        let highest = values.into_iter().fold(0.0, f64::max);
        Self::linear(title, 0.0..if (0.85..1.001).contains(&highest) { 1.02 } else { 1.06 * highest }, 6)
    }

    /// Whole powers of ten around a range above zero.
    pub fn log(title: &str, range: Range<f64>) -> Self {
        let low = range.start.max(1e-20).log10().floor() as i32;
        let high = (range.end.log10().ceil() as i32).max(low + 1);
        let label = |power: i32| match MAGNITUDES.iter().find(|(unit, _)| 10f64.powi(power) >= *unit) {
            Some((unit, suffix)) => format!("{:.0}{suffix}", 10f64.powi(power) / unit),
            None if power >= -3 => format!("{:.*}", power.unsigned_abs() as usize, 10f64.powi(power)),
            None => format!("1e{power}"),
        };
        let step = (high - low + 5) / 6;
        let ticks = (low..=high).filter(|power| power % step == 0).map(|power| (10f64.powi(power), label(power)));
        Self { title: title.into(), range: 10f64.powi(low)..10f64.powi(high), is_log: true, ticks: ticks.collect() }
    }

    /// Times as a result gives them.
    pub fn time(range: Range<f64>, unit: Option<&str>) -> Self {
        let dates = unit
            .and_then(Clock::of_unit)
            .and_then(|clock| Self::dates(range.clone(), 1e9 / clock.common_scale() as f64));
        dates.unwrap_or_else(|| Self::linear("time", range, 4))
    }

    fn dates(range: Range<f64>, ticks_a_second: f64) -> Option<Self> {
        let date = |seconds: f64| DateTime::from_timestamp_micros((seconds * 1e6) as i64);
        let (start, end) = (range.start / ticks_a_second, range.end / ticks_a_second);
        let (first, last) = (date(start)?, date(end).filter(|_| end - start >= 4.0)?);
        let (moments, format): (Vec<f64>, _) = if end - start > 100.0 * DAY {
            let [from, to] = [first, last].map(|date| date.year() * 12 + date.month0() as i32);
            let years = Clock::Plain(1).round_duration(((to - from) / 48) as u64, 1) as i32;
            let step = [1, 2, 3, 6].into_iter().find(|step| to - from <= 4 * step).unwrap_or(12 * years);
            let months = (from..=to).filter(|month| month % step == 0);
            let firsts = months
                .filter_map(|month| NaiveDate::from_ymd_opt(month.div_euclid(12), month.rem_euclid(12) as u32 + 1, 1));
            let seconds = firsts.map(|day| day.and_time(chrono::NaiveTime::MIN).and_utc().timestamp() as f64);
            (seconds.collect(), if step < 12 { "%b %Y" } else { "%Y" })
        } else {
            let step = Clock::Calendar(1).round_duration(((end - start) / 4.5).ceil() as u64, 1) as f64;
            let moments = (0..6).map(|count| ((start / step).ceil() + f64::from(count)) * step).collect();
            (
                moments,
                if step >= DAY {
                    "%b %-d"
                } else if step >= 60.0 {
                    "%H:%M"
                } else {
                    "%H:%M:%S"
                },
            )
        };
        let tick = |seconds: f64| Some((seconds * ticks_a_second, date(seconds)?.format(format).to_string()));
        let ticks = moments.into_iter().filter(|seconds| (start..=end).contains(seconds)).filter_map(tick).collect();
        Some(Self::with_ticks(&format!("time from {} (UTC)", first.date_naive()), range, ticks))
    }
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, limit: (i32, i32)) -> i32 {
        let Range { start, end } = self.range;
        let place = |value: f64| if self.is_log { value.max(start).ln() } else { value };
        RangedCoordf64::from(place(start)..place(end)).map(&place(value.max(start).min(end)), limit)
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        self.ticks.iter().map(|tick| tick.0).filter(|_| !hint.weight().allow_light_points()).collect()
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, value: &f64) -> String {
        self.ticks.iter().find(|tick| tick.0 == *value).map(|tick| tick.1.clone()).unwrap_or_default()
    }
}
