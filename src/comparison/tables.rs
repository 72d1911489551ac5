//! What the tables of a comparison hold.

use std::collections::BTreeSet;

use super::arrange::{Arranged, DataSet, Protocol, find_or_add};
use super::board::{Board, Entry, Standing};
use super::markup::{Cell, Table, printable, spreadsheet_text};
use super::record::{Metric, SLICES, Series, Summary};
use crate::report::{CLASSES, Profile, grouped, metric};
use crate::statistics::Spread;

pub(super) const CSV_COLUMNS: &str =
    "data fingerprint protocol negatives model pairs metric runs mean deviation low high p";

/// A mean, with its deviation if there were several runs.
pub(super) fn show(spread: Option<Spread>) -> String {
    let mean = metric(spread.map(|spread| spread.mean));
    match spread.and_then(|spread| spread.deviation) {
        // Four decimals of a mean need no more of its deviation.
        Some(deviation) if !mean.contains('e') => format!("{mean} ± {deviation:.4}"),
        Some(deviation) => format!("{mean} ± {}", metric(Some(deviation))),
        None => mean,
    }
}

pub(super) fn show_interval((low, high): (f64, f64)) -> String {
    format!("{} to {}", metric(Some(low)), metric(Some(high)))
}

pub(super) fn show_p(p: f64) -> String {
    if p < 0.001 { "< 0.001".into() } else { format!("{p:.3}") }
}

/// Each board's table and each profile's, and then the overviews.
pub(super) fn all(all: &Arranged) -> Vec<Table> {
    let of_set = |set: &DataSet| -> Vec<Table> {
        let boards = set.boards().map(|(protocol, board)| of_board(set, protocol, board, Width::Narrow));
        boards
            .chain(set.profiles.iter().filter(|_| set.protocols.is_empty()).map(|profile| of_profile(set, profile)))
            .collect()
    };
    all.sets.iter().flat_map(of_set).chain(Metric::ALL.into_iter().flat_map(|metric| overviews(all, metric))).collect()
}

fn of_profile(set: &DataSet, profile: &Profile) -> Table {
    let classes = CLASSES.into_iter().zip(profile.statistics.exhaustive.classes());
    let classes = classes.map(|(name, count)| [name.into(), grouped(count), "in an exhaustive run".into()]);
    let rows =
        profile.facts().into_iter().chain(classes).map(|fact| fact.map(|text| Cell::plain(printable(&text))).into());
    Table {
        title: set.label_profile(profile).map_or_else(|| set.name.clone(), |label| format!("{}, {label}", set.name)),
        header: ["figure", "value", "meaning"].map(String::from).into(),
        text_columns: 3,
        rows: rows.collect(),
    }
}

/// A terminal or a sheet of paper has room for one cutoff of hits, and the page for all.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Width {
    Narrow,
    Wide,
}

/// A column's name, whether it is pooled, and its name in a result.
fn columns(board: &Board, width: Width) -> Vec<(String, bool, String)> {
    let series = || board.entries.iter().flat_map(|entry| &entry.runs).map(|run| run.series);
    let names = series().flat_map(|series| series.summary.all.keys());
    let cutoffs: BTreeSet<u32> = names.filter_map(|name| name.strip_prefix("hits@")?.parse().ok()).collect();
    let named = |prefix: &str, metric: Metric| {
        (format!("{prefix}{}", metric.name()), !prefix.is_empty(), metric.key().to_owned())
    };
    let mut columns = Vec::from(Metric::ALL.map(|metric| named("", metric)));
    let nearest_ten = cutoffs.iter().min_by_key(|k| k.abs_diff(10));
    let shown = cutoffs.iter().filter(|&k| width == Width::Wide || Some(k) == nearest_ten);
    columns.extend(shown.map(|k| (format!("hits@{k}"), false, format!("hits@{k}"))));
    columns.extend([Metric::Ap, Metric::Auc].map(|metric| named("pooled ", metric)));
    columns.retain(|(_, pooled, key)| {
        key == "ap" && !pooled
            || series().any(|series| part(series, *pooled).is_some_and(|part| part.get(0, key).is_some()))
    });
    columns
}

fn part(series: &Series, pooled: bool) -> Option<&Summary> {
    if pooled { series.pooled.as_ref() } else { Some(&series.summary) }
}

fn figure(entry: &Entry, slice: usize, pooled: bool, key: &str) -> Option<Spread> {
    entry.spread(|series| part(series, pooled)?.get(slice, key))
}

/// The highest of several figures stands out.
fn cells(figures: &[Option<Spread>]) -> Vec<Cell> {
    let means = || figures.iter().flatten().map(|spread| spread.mean);
    let best = means().max_by(f64::total_cmp).filter(|&best| means().any(|mean| mean < best));
    let cell = |figure: &Option<Spread>| Cell {
        text: show(*figure),
        is_best: best.is_some() && figure.map(|spread| spread.mean) == best,
    };
    figures.iter().map(cell).collect()
}

pub(super) fn of_board(set: &DataSet, protocol: &Protocol, board: &Board, width: Width) -> Table {
    let (columns, several) = (columns(board, width), board.has_several_runs());
    let mut header: Vec<String> =
        ["pairs", "model"].into_iter().chain(several.then_some("runs")).map(String::from).collect();
    let after_ap = header.len() + 1;
    header.extend(columns.iter().map(|column| column.0.clone()));
    header.splice(after_ap..after_ap, ["95% interval".into(), "p".into()]);
    let mut rows = Vec::new();
    for (slice, pairs) in SLICES.into_iter().enumerate() {
        let column = |(_, pooled, key): &(String, bool, String)| {
            cells(&board.entries.iter().map(|entry| figure(entry, slice, *pooled, key)).collect::<Vec<_>>())
        };
        let figures: Vec<_> = columns.iter().map(column).collect();
        for (at, (entry, standing)) in board.entries.iter().zip(board.standings(slice, Metric::Ap)).enumerate() {
            let names = [if at == 0 { pairs.into() } else { String::new() }, entry.name.clone()];
            let mut row: Vec<_> =
                names.into_iter().chain(several.then(|| entry.runs.len().to_string())).map(Cell::plain).collect();
            row.extend(figures.iter().map(|column| column[at].clone()));
            let trust =
                [standing.and_then(|own| own.interval).map(show_interval), standing.and_then(|own| own.p).map(show_p)];
            row.splice(after_ap..after_ap, trust.map(|text| Cell::plain(text.unwrap_or("-".into()))));
            rows.push(row);
        }
    }
    for at in [after_ap + 1, after_ap] {
        if rows.iter().all(|row| row[at].text == "-") {
            header.remove(at);
            rows.iter_mut().for_each(|row| _ = row.remove(at));
        }
    }
    Table {
        title: format!("{}, {}, {} negatives", set.name, protocol.label, board.negatives),
        header,
        text_columns: 2,
        rows,
    }
}

/// For each protocol that several data sets share, one metric of all pairs with a column for each.
pub(super) fn overviews(all: &Arranged, metric: Metric) -> Vec<Table> {
    let mut shared: Vec<Vec<(&DataSet, &Protocol)>> = Vec::new();
    for (set, protocol) in all.sets.iter().flat_map(|set| set.protocols.iter().map(move |protocol| (set, protocol))) {
        // Nothing says that two streams had one protocol.
        let is_same =
            |group: &Vec<(&DataSet, &Protocol)>| set.data.is_some() && group[0].1.settings == protocol.settings;
        let at = find_or_add(&mut shared, is_same, Vec::new);
        shared[at].push((set, protocol));
    }
    shared
        .iter()
        .filter(|group| group.len() > 1)
        .map(|group| overview(group, metric))
        .filter(|table| !table.rows.is_empty())
        .collect()
}

fn overview(group: &[(&DataSet, &Protocol)], metric: Metric) -> Table {
    let mut kinds: Vec<(&str, Vec<&str>)> = Vec::new();
    for board in group.iter().flat_map(|(_, protocol)| &protocol.boards) {
        let at = find_or_add(&mut kinds, |kind| kind.0 == board.negatives, || (&board.negatives, Vec::new()));
        board
            .entries
            .iter()
            .for_each(|entry| _ = find_or_add(&mut kinds[at].1, |name| *name == entry.name, || &entry.name));
    }
    let mut rows = Vec::new();
    for (negatives, models) in kinds {
        let column = |(_, protocol): &(_, &Protocol)| -> Vec<_> {
            let entries =
                protocol.boards.iter().filter(|board| board.negatives == negatives).flat_map(|board| &board.entries);
            let score =
                |model: &&str| figure(entries.clone().find(|entry| entry.name == *model)?, 0, false, metric.key());
            models.iter().map(score).collect()
        };
        let figures: Vec<_> = group.iter().map(column).collect();
        if figures.iter().flatten().any(Option::is_some) {
            let columns: Vec<_> = figures.iter().map(|column| cells(column)).collect();
            for (at, model) in models.into_iter().enumerate() {
                let names = [if at == 0 { negatives } else { "" }, model].map(|name| Cell::plain(name.into()));
                rows.push(names.into_iter().chain(columns.iter().map(|column| column[at].clone())).collect());
            }
        }
    }
    let header =
        ["negatives", "model"].into_iter().chain(group.iter().map(|(set, _)| set.name.as_str())).map(String::from);
    Table {
        title: format!("{} of all pairs, {}", metric.name(), group[0].1.label),
        header: header.collect(),
        text_columns: 2,
        rows,
    }
}

/// A row for every figure of every model, or of every profile that has no results, at full precision.
pub(super) fn csv(all: &Arranged) -> csv::Result<String> {
    let mut out = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
    out.write_record(CSV_COLUMNS.split(' '))?;
    let number = |value: Option<f64>| value.map(|value| value.to_string()).unwrap_or_default();
    for set in &all.sets {
        let fingerprint = set.data.map_or(String::new(), |data| printable(&data.fingerprint));
        let mut write = |names: [&str; 5], score: Spread, standing: Option<Standing>| {
            let (low, high) = standing.and_then(|own| own.interval).unzip();
            let figures =
                [Some(score.runs as f64), Some(score.mean), score.deviation, low, high, standing.and_then(|own| own.p)];
            let names = [&set.name, &fingerprint].map(String::as_str).into_iter().chain(names);
            out.write_record(names.map(spreadsheet_text).chain(figures.map(number)))
        };
        for (protocol, board) in set.boards() {
            for (at, entry) in board.entries.iter().enumerate() {
                let keys: BTreeSet<_> = entry.runs.iter().flat_map(|run| run.series.summary.all.keys()).collect();
                let pooled = ["ap", "auc", "pr_auc"].map(|key| (true, key));
                let keys: Vec<_> = keys.into_iter().map(|key| (false, key.as_str())).chain(pooled).collect();
                for (slice, &(pooled, key)) in
                    (0..SLICES.len()).flat_map(|slice| keys.iter().map(move |key| (slice, key)))
                {
                    let Some(score) = figure(entry, slice, pooled, key) else { continue };
                    let metric = Metric::ALL.into_iter().find(|metric| !pooled && metric.key() == key);
                    let name = printable(&format!("{}{key}", if pooled { "pooled_" } else { "" }));
                    let names = [&protocol.label, &board.negatives, &entry.name, SLICES[slice], &name];
                    write(names, score, metric.and_then(|metric| board.standings(slice, metric)[at]))?;
                }
            }
        }
        for profile in set.profiles.iter().filter(|_| set.protocols.is_empty()) {
            let label = set.label_profile(profile).unwrap_or_default();
            for (name, value) in profile.numbers() {
                write([&label, "", "", "", name], Spread { runs: 1, mean: value, deviation: None }, None)?;
            }
        }
    }
    Ok(String::from_utf8_lossy(&out.into_inner().map_err(csv::IntoInnerError::into_error)?).into_owned())
}
