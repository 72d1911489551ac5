//! How scores and ranks change with the kind of negatives.

use super::{Figure, HEIGHT, Panel, key, label};
use crate::comparison::arrange::{DataSet, Protocol};
use crate::comparison::axis::Axis;
use crate::comparison::board::Board;
use crate::comparison::chart::{CHARACTER, Chart, HPos, Layer, MUTED, Paint, Point, Shape, WIDTH};
use crate::comparison::markup::clip;
use crate::comparison::record::Metric;
use crate::comparison::tables::show;

/// One line for each model through a protocol's kinds of negatives: of its scores, or of its ranks.
fn slopes(protocol: &Protocol, metric: Metric, by_rank: bool, highest: f64) -> Result<Chart, &'static str> {
    let boards: Vec<_> =
        protocol.boards.iter().filter(|board| board.standings(0, metric).iter().any(Option::is_some)).collect();
    let Some(last) = boards.len().checked_sub(1) else { return Err("None of these negatives gives this metric.") };
    let models = key(boards.iter().flat_map(|board| &board.entries));
    let count = models.len();
    let y = if by_rank {
        let ticks = (1..=count).map(|rank| (-(rank as f64), rank.to_string())).collect();
        Axis::with_ticks(&format!("rank by {}", metric.name()), -(count as f64) - 0.5..-0.5, ticks)
    } else {
        Axis::from_zero(metric.name(), [highest])
    };
    // Ranks leave room on the right for the names.
    let longest = models.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0).min(19);
    let (plot, names) =
        (f64::from(WIDTH - 16 - Chart::left_margin(&y)), if by_rank { longest as f64 * CHARACTER - 4.0 } else { 0.0 });
    let gap = (plot - names.max(22.0) - 22.0) / last.max(1) as f64;
    let x = Axis::blank(-22.0 / gap..(plot - 22.0) / gap);
    let column = |at: usize| if last == 0 && !by_rank { 0.5 } else { at as f64 };
    let is_crowded = boards.iter().any(|board| board.negatives.chars().count() as f64 * CHARACTER > gap);
    let heading = |(at, board): (usize, &&Board)| {
        let room = (2.0 * gap - 8.0).min(if at == 0 || at == last && !by_rank { 84.0 } else { 130.0 });
        let (by, text) =
            ((0, if is_crowded && at % 2 == 1 { 28 } else { 13 }), clip(&board.negatives, (room / CHARACTER) as usize));
        let shapes =
            vec![Shape::Label { at: (column(at), y.range.start), by, anchor: HPos::Center, colour: MUTED, text }];
        Layer { paint: Paint::Rule, tip: board.negatives.clone(), shapes }
    };
    let mut layers: Vec<_> = boards.iter().enumerate().map(heading).collect();
    let mut named = vec![false; 2 * count + 1];
    for (name, paint) in models {
        let standing = |(at, board): (usize, &&Board)| {
            let own = board.entries.iter().position(|entry| entry.name == name)?;
            Some((at, board.standings(0, metric)[own]?))
        };
        let path: Vec<_> = boards.iter().enumerate().filter_map(standing).collect();
        let points: Vec<Point> = path
            .iter()
            .map(|(at, own)| (column(*at), if by_rank { -(own.rank as f64) } else { own.score.mean }))
            .collect();
        let mut shapes: Vec<_> =
            points.iter().map(|&point| Shape::Dot(point)).chain([Shape::Line(points.clone())]).collect();
        if let Some((_, own)) = path.last().filter(|(at, _)| by_rank && *at == last) {
            // Models that tie take the free rows below their rank.
            let row = (own.rank..).find(|&row| !std::mem::replace(&mut named[row], true)).unwrap_or(own.rank);
            shapes.push(label((column(last), -(row as f64)), (8, 0), HPos::Left, clip(&name, longest)));
        }
        let said = path
            .iter()
            .map(|(at, own)| format!("{} {} (rank {})", boards[*at].negatives, show(Some(own.score)), own.rank));
        layers.push(Layer { paint, tip: format!("{name}: {}", said.collect::<Vec<_>>().join("; ")), shapes });
    }
    Ok(Chart { x, y, height: HEIGHT.max(17 * count as i32 + 46), layers })
}

/// `None` if the data set has one board at most.
pub(in crate::comparison) fn across_negatives(set: &DataSet) -> Option<Panel> {
    set.boards().nth(1)?;
    let mut figures = Vec::new();
    for (metric, by_rank) in Metric::ALL.into_iter().flat_map(|metric| [(metric, false), (metric, true)]) {
        let standings = set.boards().flat_map(|(_, board)| board.standings(0, metric)).flatten();
        let (highest, what) =
            (standings.fold(0.0, |highest, own| own.score.mean.max(highest)), if by_rank { "rank" } else { "score" });
        figures.extend(set.protocols.iter().map(|protocol| {
            let chart = slopes(protocol, metric, by_rank, highest);
            Figure::new(
                &[&protocol.label, "negatives", what],
                format!("{what}, {}", protocol.label),
                Some(metric),
                chart,
            )
        }));
    }
    Some(Panel {
        place: vec![set.name.clone()],
        title: "By kind of negatives",
        text: "The same models on all pairs, from easy samples to every negative.".into(),
        key: key(set.boards().flat_map(|(_, board)| &board.entries)),
        figures,
    })
}
