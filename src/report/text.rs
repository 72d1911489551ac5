//! The report as a table for people.

use std::fmt::{self, Display, Formatter};

use comfy_table::{CellAlignment, Table, presets};

use super::{CLASSES, Feature, ModelResult, Report, Slice};

const SHOWN_FEATURES: usize = 5;

/// A count with its thousands marked.
pub(crate) fn grouped(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}

/// A model's own counts in words, unless they are all zero.
pub(crate) fn describe_counts(counts: impl IntoIterator<Item = (&'static str, u64)>) -> Option<String> {
    let words: Vec<_> = counts
        .into_iter()
        .filter(|(_, count)| *count > 0)
        .map(|(name, count)| format!("{} {}", grouped(count), name.replace('_', " ")))
        .collect();
    (!words.is_empty()).then(|| words.join(", "))
}

/// Four decimals, or three significant digits for the small values that exhaustive negatives bring.
pub(crate) fn metric(value: Option<f64>) -> String {
    match value {
        None => "-".into(),
        Some(value) if value > 0.0 && value < 0.001 => format!("{value:.2e}"),
        Some(value) => format!("{value:.4}"),
    }
}

/// Text columns to the left, then numbers to the right.
pub(crate) fn table(header: Vec<String>, text_columns: usize, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    for (at, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        column.set_cell_alignment(if at < text_columns { CellAlignment::Left } else { CellAlignment::Right });
    }
    table.trim_fmt()
}

impl Report {
    fn metrics_table(&self) -> String {
        let name_negatives = self.results.iter().any(|result| result.negatives != "exhaustive");
        let any_pooled = self.results.iter().any(|result| result.pooled.is_some());
        let mut header = vec!["model".to_owned()];
        header.extend(name_negatives.then(|| "negatives".into()));
        header.push("pairs".into());
        let text_columns = header.len();
        header.extend(["AUC", "AP", "MRR"].map(String::from));
        header.extend(self.plan.hits.iter().map(|k| format!("hits@{k}")));
        header.extend(["pooled AUC", "pooled AP"].map(String::from).into_iter().filter(|_| any_pooled));

        let row = |result: &ModelResult, at: usize, (name, slice): (&str, &Slice)| {
            let first_only = |text: &str| if at == 0 { text.escape_debug().to_string() } else { String::new() };
            let mut row = vec![first_only(&result.model)];
            row.extend(name_negatives.then(|| first_only(&result.negatives)));
            row.push(name.into());
            row.extend(
                [slice.auc, slice.ap, slice.mrr].into_iter().chain(slice.hits.iter().map(|hits| hits.1)).map(metric),
            );
            let pooled = result.pooled.as_ref().map(|pooled| pooled.metrics.slices()[at].1);
            row.extend(
                [pooled.and_then(|slice| slice.auc), pooled.and_then(|slice| slice.ap)]
                    .map(metric)
                    .into_iter()
                    .filter(|_| any_pooled),
            );
            row
        };
        let rows = self.results.iter().flat_map(|result| {
            result.summary.metrics.slices().into_iter().enumerate().map(|(at, slice)| row(result, at, slice))
        });
        table(header, text_columns, rows)
    }

    /// The candidates are the same for every model, so the first one's counts stand for all.
    fn counts_table(&self) -> String {
        let first_model = self.results.iter().take_while(|result| result.model == self.results[0].model);
        let any_short = self.results.iter().any(|result| result.summary.filled + result.summary.shortfall > 0);
        let columns = if any_short { 8 } else { 6 };
        let header = ["negatives"].into_iter().chain(CLASSES).chain(["cold pairs", "filled", "shortfall"]);
        let rows = first_model.map(|ModelResult { negatives, summary, .. }| {
            let (seen, unseen) = (&summary.metrics.seen, &summary.metrics.unseen);
            let counts = [
                seen.positives,
                unseen.positives,
                seen.negatives,
                unseen.negatives,
                summary.cold,
                summary.filled,
                summary.shortfall,
            ];
            [negatives.escape_debug().to_string()].into_iter().chain(counts.map(grouped)).take(columns).collect()
        });
        table(header.take(columns).map(String::from).collect(), 1, rows)
    }
}

impl Display for Report {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let (data, columns) = (&self.data, &self.data.columns);
        let count = |count: usize| grouped(count as u64);
        let sides = if self.plan.bipartite == Some(true) { ", bipartite" } else { "" };
        let at_once = if self.plan.forget_after.is_some() { " at a time" } else { "" };
        let held_out = if data.held_out > 0 { format!(" ({} held out)", count(data.held_out)) } else { String::new() };
        writeln!(
            out,
            "{} events, {} nodes{held_out}{at_once}{sides}; columns {columns}",
            count(data.events),
            count(data.nodes)
        )?;
        data.retractions
            .iter()
            .try_for_each(|counts| writeln!(out, "{} of them retracted", grouped(counts.applied)))?;
        let period = if self.plan.period == Some(crate::Period::Validation) { "validation" } else { "test" };
        let (train, validation, test) = (count(data.train), count(data.validation), count(data.test));
        let intervals = format!("{} interval{}", count(self.intervals), if self.intervals == 1 { "" } else { "s" });
        writeln!(out, "{train} train, {validation} validation, {test} test; {period} period in {intervals}\n")?;
        writeln!(out, "{}\n\n{}", self.metrics_table(), self.counts_table())?;
        for result in self.results.chunk_by(|a, b| a.model == b.model).map(|of_model| &of_model[0]) {
            let share = |feature: &Feature| format!("{} {:.0}%", feature.name, 100.0 * feature.importance);
            let first: Vec<_> = result.features.iter().take(SHOWN_FEATURES).map(share).collect();
            if !first.is_empty() {
                write!(out, "\n{} relies on: {}\n", result.model.escape_debug(), first.join(", "))?;
            }
        }
        self.warnings.iter().try_for_each(|warning| write!(out, "\nNote: {warning}\n"))
    }
}
