//! What the figures show, in panels that the page and the SVG files share.

mod board;
mod curves;
mod data;
mod forms;
mod negatives;

pub(super) use self::board::of_board;
pub(super) use self::data::{classes, of_profile};
pub(super) use self::negatives::across_negatives;
use super::arrange::{Arranged, DataSet};
use super::board::Entry;
use super::chart::{Chart, HPos, INK, Paint, Point, Shape};
use super::record::Metric;

const HEIGHT: i32 = 240;

/// Figures that are read together.
pub(super) struct Panel {
    /// The data set, and the protocol and negatives if it has those.
    pub place: Vec<String>,
    pub title: &'static str,
    pub text: String,
    pub key: Vec<(String, Paint)>,
    pub figures: Vec<Figure>,
}

pub(super) struct Figure {
    /// The parts of its file's name.
    pub name: Vec<String>,
    pub title: String,
    /// The page shows it only while this metric is chosen.
    pub metric: Option<Metric>,
    /// Or why there is none.
    pub chart: Result<Chart, &'static str>,
}

impl Figure {
    pub fn new(name: &[&str], title: String, metric: Option<Metric>, chart: Result<Chart, &'static str>) -> Self {
        let name = name.iter().copied().chain(metric.map(Metric::key)).map(String::from).collect();
        Self { name, title, metric, chart }
    }
}

pub(super) fn every_panel(all: &Arranged) -> Vec<Panel> {
    let of_set = |set: &DataSet| -> Vec<Panel> {
        let boards = set.boards().flat_map(|(protocol, board)| of_board(set, protocol, board));
        let profiles = set.profiles.iter().flat_map(|profile| of_profile(set, profile));
        boards.chain(across_negatives(set)).chain(classes(set)).chain(profiles).collect()
    };
    all.sets.iter().flat_map(of_set).collect()
}

fn key<'a>(entries: impl Iterator<Item = &'a Entry<'a>>) -> Vec<(String, Paint)> {
    let by_colour: std::collections::BTreeMap<_, _> = entries.map(|entry| (entry.colour, &entry.name)).collect();
    by_colour.into_iter().map(|(colour, name)| (name.clone(), Paint::Model(colour))).collect()
}

fn label(at: Point, by: (i32, i32), anchor: HPos, text: String) -> Shape {
    Shape::Label { at, by, anchor, colour: INK, text }
}
