//! Bar charts and line charts.

use super::{HEIGHT, label};
use crate::comparison::axis::Axis;
use crate::comparison::board::Entry;
use crate::comparison::chart::{CHARACTER, Chart, HPos, Layer, MUTED, Paint, Point, Shape, WIDTH};
use crate::comparison::markup::clip;

/// The height of a bar with its label, in pixels.
const ROW: f64 = 33.0;
/// Among a few lines, one with no more points than this shows each.
pub(super) const MOST_DOTS: usize = 12;

/// One row of a bar chart.
pub(super) struct Bar {
    pub name: String,
    pub figure: String,
    pub tip: String,
    pub paint: Paint,
    pub length: f64,
    pub whisker: Option<(f64, f64)>,
}

/// Each bar lies under its name, so that long names fit a phone.
pub(super) fn bar_chart(x: Axis, bars: Vec<Bar>) -> Chart {
    let (left, right, rows) = (x.range.start, x.range.end, bars.len() as f64);
    let layer = |(row, Bar { name, figure, tip, paint, length, whisker }): (usize, Bar)| {
        let top = rows - row as f64;
        let room = ((f64::from(WIDTH - 24) / CHARACTER) as usize).saturating_sub(figure.chars().count());
        let mut shapes = vec![
            Shape::Area(vec![(left, top - 0.5), (length, top - 0.5), (length, top - 0.82), (left, top - 0.82)]),
            label((left, top - 0.24), (0, 0), HPos::Left, clip(&name, room)),
            Shape::Label { at: (right, top - 0.24), by: (0, 0), anchor: HPos::Right, colour: MUTED, text: figure },
        ];
        let end = |at: f64| [(at, top - 0.66), (at, top - 0.55), (at, top - 0.77), (at, top - 0.66)];
        shapes.extend(whisker.map(|(low, high)| Shape::Whisker([end(low), end(high)].concat())));
        Layer { paint, tip, shapes }
    };
    let layers = bars.into_iter().enumerate().map(layer).collect();
    Chart { x, y: Axis::blank(0.0..rows), height: (rows * ROW) as i32 + 46, layers }
}

pub(super) type Lines<'a> = Vec<(&'a Entry<'a>, Vec<Point>)>;

pub(super) fn line_chart(x: Axis, y: Axis, lines: Lines, missing: &'static str) -> Result<Chart, &'static str> {
    let most_dots = if lines.len() > 6 { 2 } else { MOST_DOTS };
    let layer = |(entry, points): (&Entry, Vec<Point>)| {
        let dots = points.iter().filter(|_| points.len() <= most_dots).map(|&point| Shape::Dot(point));
        let shapes = dots.chain([Shape::Line(points.clone())]).collect();
        Layer { paint: Paint::Model(entry.colour), tip: entry.name.clone(), shapes }
    };
    let layers: Vec<_> = lines.into_iter().filter(|(_, points)| !points.is_empty()).map(layer).collect();
    if layers.is_empty() { Err(missing) } else { Ok(Chart { x, y, height: HEIGHT, layers }) }
}

pub(super) fn heights<'a>(lines: &'a Lines) -> impl Iterator<Item = f64> + 'a {
    lines.iter().flat_map(|(_, points)| points).map(|point| point.1)
}
