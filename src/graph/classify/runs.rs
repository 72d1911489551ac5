//! Each run's figures, their means, and the differences between the two kinds of attention.

use serde::Serialize;
use serde_json::json;

use super::split::Parts;
use crate::crew::Crew;
use crate::event::Node;
use crate::graph::Findings;
use crate::learn::gat::{Classification, Scene, Trained, likeliest};
use crate::statistics::{Spread, holm, welch_test};

#[derive(Serialize)]
pub(super) struct Run {
    test_accuracy: Option<f64>,
    validation_accuracy: Option<f64>,
    validation_loss: f64,
    epochs: usize,
    epoch_milliseconds: f64,
}

type Figure = (&'static str, fn(&Run) -> Option<f64>);

const FIGURES: [Figure; 4] = [
    ("test_accuracy", |run| run.test_accuracy),
    ("validation_accuracy", |run| run.validation_accuracy),
    ("validation_loss", |run| Some(run.validation_loss)),
    ("epoch_milliseconds", |run| Some(run.epoch_milliseconds)),
];

impl Run {
    pub fn new(trained: &Trained, problem: &Classification, parts: &Parts, crew: &Crew) -> Self {
        let accuracy = |nodes: &[Node]| {
            let scene = Scene::around(nodes, problem.block, problem.features, false);
            let trace = trained.network.forward(&scene, None, crew);
            let is_right = |&row: &usize| problem.labels[nodes[row] as usize] == Some(likeliest(trace.output(), row).0);
            (!nodes.is_empty()).then(|| (0..nodes.len()).filter(is_right).count() as f64 / nodes.len() as f64)
        };
        Self {
            test_accuracy: accuracy(&parts[2]),
            validation_accuracy: accuracy(&parts[1]),
            validation_loss: trained.validation_loss,
            epochs: trained.epochs,
            epoch_milliseconds: 1e3 * trained.seconds / trained.epochs as f64,
        }
    }
}

fn spread(runs: &[Run], (_, figure): Figure) -> Option<Spread> {
    Spread::of(&Vec::from_iter(runs.iter().filter_map(figure)))
}

pub(super) fn summarise(runs: &[Run], findings: &mut Findings) {
    for (at, figure) in FIGURES.into_iter().enumerate() {
        let spread = spread(runs, figure);
        findings.show(figure.0, spread.map(|own| own.mean));
        if at == 0 && runs.len() > 1 {
            findings.show("test_deviation", spread.and_then(|own| own.deviation));
        }
    }
    findings.record("runs", runs);
}

/// The interactive runs come first. A difference of times is a share of theirs.
pub(super) fn compare(runs: &[Vec<Run>; 2], findings: &mut Findings) {
    let both = |figure: Figure| Some((figure.0, [spread(&runs[0], figure)?, spread(&runs[1], figure)?]));
    let rows = Vec::from_iter(FIGURES.into_iter().filter_map(both));
    let tests = Vec::from_iter(rows.iter().map(|&(_, [one, other])| welch_test(one, other)));
    let corrected = holm(tests.clone());
    let row = |at: usize| {
        let (name, [one, other]) = rows[at];
        let unit = if name == FIGURES[3].0 { one.mean } else { 1.0 };
        vec![
            ("figure", json!(name)),
            ("interactive", json!(one.mean)),
            ("non_interactive", json!(other.mean)),
            ("difference", json!((one.mean - other.mean) / unit)),
            ("p_value", json!(tests[at])),
            ("holm_p_value", json!(corrected[at])),
        ]
    };
    findings.tabulate("comparison", (0..rows.len()).map(row));
}
