//! The figures of one board: its leaderboard, its metrics over time, and its curves.

use super::curves::{precision_recall, ranks, roc};
use super::forms::{Bar, Lines, MOST_DOTS, bar_chart, heights, line_chart};
use super::{Figure, Panel, key};
use crate::comparison::arrange::{DataSet, Protocol};
use crate::comparison::axis::Axis;
use crate::comparison::board::{Board, Entry, Standing};
use crate::comparison::chart::{Chart, Paint};
use crate::comparison::record::{Metric, SLICES};
use crate::comparison::tables::{show, show_interval, show_p};
use crate::statistics::LEAST_BLOCKS;

/// A line over time has this many points at most, and fewer once a data set's lines would have more than this in all.
const MOST_POINTS: (usize, usize) = (100, 50_000);

pub(super) fn undefined(metric: Metric, slice: usize, board: &Board) -> &'static str {
    if board.count(|summary| summary.get(slice, "positives").unwrap_or(0.0)) == 0.0 {
        "There is no such positive."
    } else if metric == Metric::Mrr {
        "These negatives are whole pairs, which belong to no positive and so give no ranks."
    } else {
        "No interval has both a positive and a negative of this kind."
    }
}

fn leaderboard(board: &Board, slice: usize, metric: Metric) -> Result<Chart, &'static str> {
    let standings = board.entries.iter().zip(board.standings(slice, metric));
    let mut ranked: Vec<_> = standings.filter_map(|(entry, standing)| Some((entry, (*standing)?))).collect();
    ranked.sort_by_key(|(_, standing)| standing.rank);
    let bar = |&(entry, Standing { score, interval, p, .. }): &(&Entry, Standing)| {
        let p = p.map(|p| format!("p {}{}", if p < 0.001 { "" } else { "= " }, show_p(p)));
        let trust = interval.map(|interval| format!("95% interval {}", show_interval(interval)));
        let said = [Some(format!("{}: {} {}", entry.name, metric.name(), show(Some(score)))), trust, p.clone()];
        Bar {
            name: entry.name.clone(),
            figure: p.map_or_else(String::new, |p| format!("({p}) ")) + &show(Some(score)),
            tip: said.into_iter().flatten().collect::<Vec<_>>().join("; "),
            paint: Paint::Model(entry.colour),
            length: score.mean,
            whisker: interval,
        }
    };
    let ends = ranked.iter().map(|(_, own)| own.interval.map_or(0.0, |interval| interval.1).max(own.score.mean));
    let chart = bar_chart(Axis::from_zero(metric.name(), ends), ranked.iter().map(bar).collect());
    if ranked.is_empty() { Err(undefined(metric, slice, board)) } else { Ok(chart) }
}

fn over_time(board: &Board, slice: usize, metric: Metric, most: usize) -> Result<Chart, &'static str> {
    let (bounds, count) = (&board.bounds, most.min(board.bounds.len()));
    let (Some(first), Some(last)) = (bounds.first(), bounds.last()) else {
        return Err("The result lists no intervals.");
    };
    // `--rows` cuts through timestamps, so on coarse times many intervals would fall on one point.
    let by_time = 2 * bounds.chunk_by(|a, b| a.0 == b.0).count() > bounds.len();
    let place = |block: usize| {
        let (from, to) = ((block * bounds.len()).div_ceil(count), ((block + 1) * bounds.len()).div_ceil(count) - 1);
        if by_time { (bounds[from].0 + bounds[to].1) / 2.0 } else { (from + to) as f64 / 2.0 }
    };
    let line = |entry| {
        let blocks = board.blocks(entry, slice, metric, count).into_iter().enumerate();
        (entry, blocks.filter_map(|(at, block)| Some((place(at), block.mean()?))).collect())
    };
    let lines: Lines = board.entries.iter().map(line).collect();
    let x = if by_time {
        Axis::time(first.0..last.1, board.time_unit)
    } else {
        Axis::linear("interval", 0.0..bounds.len() as f64, 4)
    };
    line_chart(x, Axis::from_zero(metric.name(), heights(&lines)), lines, undefined(metric, slice, board))
}

/// The leaderboard comes first.
pub(in crate::comparison) fn of_board(set: &DataSet, protocol: &Protocol, board: &Board) -> Vec<Panel> {
    let place = vec![set.name.clone(), protocol.label.clone(), board.negatives.clone()];
    let panel = |title, text: String, figures| Panel {
        place: place.clone(),
        title,
        text,
        key: key(board.entries.iter()),
        figures,
    };
    let figure = |name: &str, slice: usize, metric, chart| {
        Figure::new(&[name, SLICES[slice]], format!("{} pairs", SLICES[slice]), metric, chart)
    };
    let by_metric = |name: &str, draw: &dyn Fn(usize, Metric) -> Result<Chart, &'static str>| {
        let each = Metric::ALL.into_iter().flat_map(|metric| (0..SLICES.len()).map(move |slice| (slice, metric)));
        each.map(|(slice, metric)| figure(name, slice, Some(metric), draw(slice, metric))).collect()
    };
    let by_slice = |name: &str, draw: fn(&Board, usize) -> Result<Chart, &'static str>| {
        (0..SLICES.len()).map(|slice| figure(name, slice, None, draw(board, slice))).collect()
    };
    let intervals = board.bounds.len();
    let mut trust = if intervals >= LEAST_BLOCKS {
        let test = if board.entries.len() > 1 { " p is from a paired test against the best model." } else { "" };
        format!("Whiskers are 95% bootstrap intervals over the test period.{test}")
    } else {
        format!("Bootstrap intervals and tests need {LEAST_BLOCKS} intervals, and there are {intervals}.")
    };
    trust += if board.has_several_runs() { " ± is the standard deviation over seeds." } else { "" };
    let lines: usize = set.boards().map(|(_, board)| 9 * board.entries.len()).sum();
    let most = (MOST_POINTS.1 / lines).clamp(MOST_DOTS, MOST_POINTS.0);
    let points = match intervals.div_ceil(most) {
        0 | 1 => "Each point is an interval.".into(),
        merged => format!("Each point is the mean of up to {} intervals.", crate::report::grouped(merged as u64)),
    };
    let mut panels = vec![
        Panel {
            key: Vec::new(),
            ..panel(
                "Leaderboard",
                format!("A pair is seen if it occurred before its interval. {trust}"),
                by_metric("leaderboard", &|slice, metric| leaderboard(board, slice, metric)),
            )
        },
        panel("Over time", points, by_metric("over-time", &|slice, metric| over_time(board, slice, metric, most))),
    ];
    let has_curves = |entry: &Entry| entry.runs.iter().any(|run| run.series.curves.is_some());
    if board.entries.iter().any(has_curves) {
        let lacking = if board.entries.iter().all(has_curves) { "" } else { " Some models' results hold no curves." };
        panels.extend([
            panel(
                "Precision and recall",
                format!("The mean of the intervals' curves. The area under it is AP.{lacking}"),
                by_slice("precision-recall", precision_recall),
            ),
            panel(
                "ROC",
                format!("The mean of the intervals' curves. On a plain scale, the area under it is AUC.{lacking}"),
                by_slice("roc", roc),
            ),
            panel(
                "Ranks",
                format!("The share of positives within each rank among their own negatives.{lacking}"),
                by_slice("ranks", ranks),
            ),
        ]);
    }
    panels
}
