//! The figures of the data itself: its classes, new and repeated pairs, and pairs' lifetimes.

use serde_json::Number;

use super::forms::{Bar, bar_chart};
use super::{Figure, HEIGHT, Panel, label};
use crate::comparison::arrange::DataSet;
use crate::comparison::axis::Axis;
use crate::comparison::chart::{Chart, HPos, Layer, Paint, Point, Shape};
use crate::comparison::markup::printable;
use crate::report::{CLASSES, Profile, grouped};

/// More periods than this are averaged.
const MOST_COLUMNS: usize = 150;
const OLD: Paint = Paint::Tone(10);
const REPEATED: Paint = Paint::Tone(0);
const NEW: Paint = Paint::Tone(1);

pub(in crate::comparison) fn classes(set: &DataSet) -> Option<Panel> {
    let mut counts: Vec<_> =
        set.boards().map(|(protocol, board)| (set.label(protocol, board), board.classes())).collect();
    if counts.is_empty() {
        let of_profile = |profile: &&Profile| {
            ("exhaustive".into(), profile.statistics.exhaustive.classes().map(|count| count as f64))
        };
        counts.extend(set.profiles.iter().map(of_profile));
    }
    let highest = counts.iter().flat_map(|(_, counts)| *counts).reduce(f64::max)?;
    let figure = |(title, counts): (String, [f64; 4])| {
        let bar = |((name, length), paint): ((&str, f64), Paint)| {
            let figure = grouped(length.round() as u64);
            Bar { name: name.into(), tip: format!("{name}: {figure}"), figure, paint, length, whisker: None }
        };
        let bars = CLASSES.into_iter().zip(counts).zip([REPEATED, NEW].into_iter().cycle()).map(bar).collect();
        Figure::new(
            &[&title.clone(), "classes"],
            title,
            None,
            Ok(bar_chart(Axis::log("candidates (log)", 1.0..highest), bars)),
        )
    };
    Some(Panel {
        place: vec![set.name.clone()],
        title: "The four classes",
        text: "The candidates of all intervals. Samples hide how far unseen negatives outnumber the rest.".into(),
        key: Vec::new(),
        figures: counts.into_iter().map(figure).collect(),
    })
}

fn time(number: &Number) -> f64 {
    number.as_f64().unwrap_or_default()
}

/// A chart over all of the data's time, with the start of the test period marked.
fn over_the_split(profile: &Profile, span: std::ops::Range<f64>, y: Axis, mut layers: Vec<Layer>) -> Chart {
    let lives = &profile.statistics.lifetimes;
    let (split, top) = (time(&lives.bounds[lives.first_test_bin]), y.range.end);
    let shapes = vec![
        Shape::Line(vec![(split, 0.0), (split, top)]),
        label((split, top), (-5, 2), HPos::Right, "test period →".into()),
    ];
    layers.push(Layer { paint: Paint::Rule, tip: "the start of the test period".into(), shapes });
    Chart { x: Axis::time(span, profile.data.time_unit.as_deref()), y, height: HEIGHT + 20, layers }
}

fn appearance(profile: &Profile) -> Chart {
    let (periods, bounds) = (&profile.statistics.periods, &profile.statistics.lifetimes.bounds);
    let (first, last) = (time(&periods[0].start), time(&periods[periods.len() - 1].start));
    // Empty periods are not listed, so the closest two tell the length.
    let gaps = periods.windows(2).map(|pair| time(&pair[1].start) - time(&pair[0].start));
    let length = gaps.filter(|&gap| gap > 0.0).reduce(f64::min).unwrap_or(time(&bounds[bounds.len() - 1]) - first);
    let width = length * ((last + length - first) / length / MOST_COLUMNS as f64).ceil();
    let column = |start: &Number| ((time(start) - first + length / 2.0) / width).floor();
    let mean = |merged: &[crate::report::PeriodPairs]| {
        let sums = merged
            .iter()
            .fold([0.0; 2], |[old, all], one| [old + one.repeated as f64, all + one.repeated as f64 + one.new as f64]);
        (first + width * column(&merged[0].start), sums.map(|sum| sum / merged.len() as f64))
    };
    let columns: Vec<_> = periods.chunk_by(|a, b| column(&a.start) == column(&b.start)).map(mean).collect();
    let area = |which: usize, paint, tip: &str| {
        let outline = |&(left, tops): &(f64, [f64; 2])| {
            [(left, 0.0), (left, tops[which]), (left + width, tops[which]), (left + width, 0.0)]
        };
        Layer { paint, tip: tip.into(), shapes: vec![Shape::Area(columns.iter().flat_map(outline).collect())] }
    };
    let y = Axis::linear(
        "distinct pairs",
        0.0..1.12 * columns.iter().fold(0.0, |highest, column| column.1[1].max(highest)),
        6,
    );
    let end = columns[columns.len() - 1].0 + width;
    over_the_split(profile, first..end, y, vec![area(1, NEW, "new"), area(0, REPEATED, "repeated")])
}

const SIDES: [(&str, Paint); 3] =
    [("only before the test", OLD), ("before and in it", REPEATED), ("only in the test", NEW)];

fn lifetimes(profile: &Profile) -> Chart {
    let lives = &profile.statistics.lifetimes;
    let layer = |((name, paint), count): ((&str, Paint), u64)| Layer {
        paint,
        tip: format!("{name}: {} pairs", grouped(count)),
        shapes: Vec::new(),
    };
    let (mut layers, mut below): (Vec<_>, _) =
        (SIDES.into_iter().zip(lives.across_the_split()).map(layer).collect(), 0.0);
    for (first, counts) in lives.pairs.iter().enumerate() {
        let lasts: Vec<_> = (first..).zip(counts).filter(|(_, count)| **count > 0).collect();
        for side in lasts.chunk_by(|a, b| lives.side(first, a.0) == lives.side(first, b.0)) {
            let birth = time(&lives.bounds[first]);
            let mut stairs: Vec<Point> = vec![(birth, below)];
            for &(last, &count) in side {
                let death = time(&lives.bounds[last + 1]);
                stairs.extend([(death, below), (death, below + count as f64)]);
                below += count as f64;
            }
            stairs.push((birth, below));
            layers[lives.side(first, side[0].0)].shapes.push(Shape::Area(stairs));
        }
    }
    let span = time(&lives.bounds[0])..time(&lives.bounds[lives.pairs.len()]);
    over_the_split(profile, span, Axis::linear("pairs, by first event", 0.0..1.1 * below, 6), layers)
}

pub(in crate::comparison) fn of_profile(set: &DataSet, profile: &Profile) -> [Panel; 2] {
    let panel = |title, text, key: &[(&str, Paint)], name: &str, chart| Panel {
        place: vec![set.name.clone()],
        title,
        text,
        key: key.iter().map(|&(name, paint)| (name.into(), paint)).collect(),
        figures: vec![Figure::new(&[name], name.to_uppercase(), None, Ok(chart))],
    };
    let period = printable(&profile.statistics.period);
    [
        panel(
            "New and repeated pairs",
            format!("The distinct pairs in a period of {period}. Memory can only find the repeated ones."),
            &[("repeated", REPEATED), ("new", NEW)],
            "tea",
            appearance(profile),
        ),
        panel(
            "Lifetimes of pairs",
            "Each pair is a line from its first event to its last.".into(),
            &SIDES,
            "tet",
            lifetimes(profile),
        ),
    ]
}
