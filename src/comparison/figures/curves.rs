//! Precision and recall, ROC, and the distribution of ranks.

use super::board::undefined;
use super::forms::{Lines, heights, line_chart};
use crate::comparison::axis::Axis;
use crate::comparison::board::{Board, Entry};
use crate::comparison::chart::{Chart, Point};
use crate::comparison::record::Metric;
use crate::report::SliceCurves;

/// Each model's curve, as the mean over the runs that have it. A run's last value goes on to the end of the longest.
fn mean_curves<'a>(
    board: &'a Board,
    slice: usize,
    values: impl Fn(&SliceCurves) -> Vec<f64>,
    points: impl Fn(Vec<f64>) -> Vec<Point>,
) -> Lines<'a> {
    let line = |entry: &'a Entry| {
        let curves = entry.runs.iter().filter_map(|run| run.series.curves.as_ref());
        let runs: Vec<_> = curves
            .map(|curves| values([&curves.all, &curves.seen, &curves.unseen][slice]))
            .filter(|run| !run.is_empty())
            .collect();
        let mean = |at: usize| runs.iter().map(|run| run[at.min(run.len() - 1)]).sum::<f64>() / runs.len() as f64;
        (entry, runs.iter().map(Vec::len).max().map_or(Vec::new(), |length| points((0..length).map(mean).collect())))
    };
    board.entries.iter().map(line).collect()
}

/// Each value at the middle of its part of recall.
fn by_recall(values: Vec<f64>) -> Vec<Point> {
    values.iter().enumerate().map(|(part, &value)| ((part as f64 + 0.5) / values.len() as f64, value)).collect()
}

fn share(title: &str) -> Axis {
    Axis::linear(title, 0.0..1.0, 6)
}

pub(super) fn precision_recall(board: &Board, slice: usize) -> Result<Chart, &'static str> {
    let lines = mean_curves(board, slice, |curves| curves.precision.clone(), by_recall);
    line_chart(
        share("recall"),
        Axis::from_zero("precision", heights(&lines)),
        lines,
        undefined(Metric::Ap, slice, board),
    )
}

pub(super) fn roc(board: &Board, slice: usize) -> Result<Chart, &'static str> {
    let flipped = |rates| by_recall(rates).into_iter().map(|(recall, rate)| (rate, recall)).collect();
    let mut lines = mean_curves(board, slice, |curves| curves.false_positive_rate.clone(), flipped);
    let [positives, negatives] =
        ["positives", "negatives"].map(|name| board.count(|summary| summary.get(slice, name).unwrap_or(0.0)));
    // Among many negatives, all that matters happens at low rates.
    let x = if negatives > 100.0 * positives {
        let lowest = lines.iter().flat_map(|(_, points)| points).map(|point| point.0).filter(|&rate| rate > 0.0);
        Axis::log("false positive rate (log)", lowest.fold(0.1, f64::min)..1.0)
    } else {
        lines.iter_mut().filter(|(_, points)| !points.is_empty()).for_each(|(_, points)| points.insert(0, (0.0, 0.0)));
        share("false positive rate")
    };
    lines.iter_mut().filter(|(_, points)| !points.is_empty()).for_each(|(_, points)| points.push((1.0, 1.0)));
    line_chart(x, Axis::from_zero("true positive rate", [1.0]), lines, undefined(Metric::Auc, slice, board))
}

pub(super) fn ranks(board: &Board, slice: usize) -> Result<Chart, &'static str> {
    let within = |curves: &SliceCurves| {
        let through = |last: usize| curves.ranks[..last].iter().map(|&count| count as f64).sum::<f64>();
        let all = through(curves.ranks.len());
        (1..=curves.ranks.len()).filter(|_| all > 0.0).map(|last| through(last) / all).collect()
    };
    let lines = mean_curves(board, slice, within, |shares| (0..).map(|power| 2f64.powi(power)).zip(shares).collect());
    let highest = lines.iter().filter_map(|(_, points)| points.last()).fold(1.0, |highest, point| point.0.max(highest));
    let y = Axis::from_zero("share of positives", [1.0]);
    line_chart(Axis::log("rank at most (log)", 1.0..highest), y, lines, undefined(Metric::Mrr, slice, board))
}
