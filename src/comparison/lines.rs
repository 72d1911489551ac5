//! A stream's JSON Lines, summed up as a replay would.

use std::collections::{BTreeMap, HashMap};

use super::record::{Interval, Measure, Metric, Record, Series, Settings, Summary, weight};
use super::soundness::{check_interval, check_summary};

/// A stream's lines so far.
#[derive(Default)]
pub(super) struct Stream {
    series: Vec<Lines>,
    places: HashMap<(String, String), usize>,
    time_unit: Option<String>,
    repeats: usize,
    pub warnings: Vec<String>,
}

#[derive(Default)]
struct Lines {
    series: Series,
    /// Each interval's place by the bits of its start.
    starts: HashMap<u64, usize>,
    /// For each slice, each metric's weighted sum and weight.
    sums: [BTreeMap<String, (f64, f64)>; 3],
}

impl Stream {
    pub fn is_empty(&self) -> bool {
        self.series.is_empty()
    }

    pub fn add(
        &mut self,
        key: (String, String),
        unit: Option<String>,
        (start, end): (f64, f64),
        line: Summary,
    ) -> Result<(), String> {
        const MIXED: &str = "so the file mixes several streams; give each a file of its own";
        let [all, seen, unseen] = [0, 1, 2].map(|slice| {
            let [ap, auc, mrr] = Metric::ALL.map(|metric| line.get(slice, metric.key()));
            Measure { positives: line.get(slice, "positives").unwrap_or(0.0), ap, auc, mrr }
        });
        let interval = Interval { start, end, all, seen, unseen };
        check_summary(&line).and_then(|()| check_interval(&interval))?;
        if !self.series.is_empty() && self.time_unit != unit {
            return Err(format!("its times have another unit than the lines before, {MIXED}"));
        }
        self.time_unit = unit;
        let place = *self.places.entry(key).or_insert_with_key(|(model, negatives)| {
            let series = Series { model: model.clone(), negatives: negatives.clone(), ..Series::default() };
            self.series.push(Lines { series, ..Lines::default() });
            self.series.len() - 1
        });
        let Lines { series, starts, sums } = &mut self.series[place];
        if let Some(&earlier) = starts.get(&start.to_bits()) {
            self.repeats += 1;
            let differs = || format!("an earlier line has other figures for its model and interval, {MIXED}");
            return (series.intervals[earlier] == interval).then_some(()).ok_or_else(differs);
        }
        starts.insert(start.to_bits(), series.intervals.len());
        series.intervals.push(interval);
        let Summary { cold, filled, shortfall, .. } = &mut series.summary;
        for (sum, count) in [(cold, line.cold), (filled, line.filled), (shortfall, line.shortfall)] {
            *sum = sum.saturating_add(count);
        }
        for (sums, values) in sums.iter_mut().zip([line.all, line.seen, line.unseen]) {
            let positives = values.get("positives").copied().flatten().unwrap_or(0.0);
            for (name, value) in values {
                let own = if is_count(&name) { 1.0 } else { weight(&name, positives) };
                let (sum, weights) = sums.entry(name).or_default();
                value.inspect(|value| (*sum, *weights) = (*sum + own * value, *weights + own));
            }
        }
        Ok(())
    }

    pub fn finish(mut self, name: &str) -> Option<Record> {
        let summarise = |Lines { mut series, sums, .. }| {
            let figure = |(name, (sum, weight)): (String, (f64, f64))| {
                let value = if is_count(&name) { Some(sum) } else { (weight > 0.0).then(|| sum / weight) };
                (name, value)
            };
            let summary = &mut series.summary;
            [summary.all, summary.seen, summary.unseen] = sums.map(|sums| sums.into_iter().map(figure).collect());
            series.intervals.sort_by(|a, b| a.start.total_cmp(&b.start));
            series
        };
        let series: Vec<Series> = self.series.into_iter().map(summarise).collect();
        if self.repeats > 0 {
            self.warnings.push(format!("{} repeated line(s) count once", self.repeats));
        }
        let (time_unit, warnings) = (self.time_unit, self.warnings);
        (!series.is_empty()).then(|| Record {
            source: name.into(),
            version: None,
            plan: Settings::new(),
            data: None,
            time_unit,
            warnings,
            series,
        })
    }
}

fn is_count(name: &str) -> bool {
    name == "positives" || name == "negatives"
}
