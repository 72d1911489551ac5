//! What a model is trained on: positives from the lesson's windows, each with a negative, and each asked as of its window's start.

use std::ops::Range;

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::past::{Row, Visit};
use super::{Event, Lesson};
use crate::models::tutor::Window;
use crate::models::{Node, Pair};
use crate::seed::Rng;

/// A negative that is a true link is drawn again, this often at most.
const DRAWS: usize = 8;

/// The source and the true destination, and then the source and the other.
pub(super) type Question = [Visit; 4];

pub(super) struct Syllabus<'a> {
    events: &'a [Event],
    pub windows: Vec<Window>,
    /// The windows for train, and those for validation.
    pub parts: [Range<usize>; 2],
    counts_events: bool,
    /// Every event's pair and row, in order.
    by_pair: Vec<(Pair, usize)>,
    /// For each event, 1 more than the row of its pair's previous one, or 0.
    previous: Vec<usize>,
    /// Each pair's source and first row, and each destination's first row, in order.
    first_links: Vec<(Node, usize)>,
    first_arrivals: Vec<usize>,
}

impl<'a> Syllabus<'a> {
    pub fn new(lesson: &Lesson<'a>) -> Self {
        let (events, (windows, train, validation)) = (lesson.events, lesson.windows());
        let mut by_pair: Vec<_> = events.iter().map(|event| event.pair).zip(0..).collect();
        by_pair.sort_unstable();
        let (mut previous, mut first_links) = (vec![0; events.len()], Vec::new());
        for same in by_pair.chunk_by(|a, b| a.0 == b.0) {
            first_links.push((same[0].0.src, same[0].1));
            same.windows(2).for_each(|two| previous[two[1].1] = two[0].1 + 1);
        }
        first_links.sort_unstable();
        let mut arrived = hashbrown::HashSet::new();
        let first_arrivals = (0..events.len()).filter(|&row| arrived.insert(events[row].pair.dst)).collect();
        let (parts, counts_events) = ([0..train, windows.len() - validation..windows.len()], lesson.counts_events);
        Self { events, windows, parts, counts_events, by_pair, previous, first_links, first_arrivals }
    }

    fn is_linked(&self, pair: Pair, rows: &Range<usize>) -> bool {
        let next = self.by_pair.get(self.by_pair.partition_point(|&one| one < (pair, rows.start)));
        next.is_some_and(|&(other, row)| other == pair && row < rows.end)
    }

    /// About one for each event of these windows, or `most` in all, in order of time.
    ///
    /// As in the papers, negatives come from all destinations up to the last window's end, so some have yet to appear.
    pub fn questions(&self, windows: Range<usize>, most: usize, is_mixed: bool, rng: &mut Rng) -> Vec<Question> {
        let windows = &self.windows[windows];
        let Some((first, last)) = windows.first().zip(windows.last()) else { return Vec::new() };
        let arrivals = &self.first_arrivals[..self.first_arrivals.partition_point(|&row| row < last.rows.end)];
        let share = (most as f64 / (last.rows.end - first.rows.start) as f64).min(1.0);
        let (mut questions, mut positives, mut due) = (Vec::new(), Vec::new(), 0.0);
        for (at, Window { rows, bounds }) in windows.iter().enumerate() {
            // Windows may overlap, so each stands for the events up to the next one.
            due += share * (windows.get(at + 1).map_or(rows.end, |next| next.rows.start) - rows.start) as f64;
            positives.clear();
            positives.extend(rows.clone().filter(|&row| self.counts_events || self.previous[row] <= rows.start));
            for &row in positives.sample(rng, due as usize).collect::<Vec<_>>() {
                let Pair { src, dst } = self.events[row].pair;
                let [from, to] = [0, rows.start].map(|row| self.first_links.partition_point(|&link| link < (src, row)));
                let is_seen = is_mixed && from < to && rng.random_bool(0.5);
                let mut drawn = (0..2 * DRAWS).map(|draw| match is_seen && draw < DRAWS {
                    true => self.first_links[rng.random_range(from..to)].1,
                    false => arrivals[rng.random_range(0..arrivals.len())],
                });
                let unlinked = |row: usize| {
                    Some(self.events[row].pair.dst).filter(|&dst| !self.is_linked(Pair { src, dst }, rows))
                };
                let visit = |node| Visit { node, before: rows.start as Row, time: bounds.start };
                questions.extend(drawn.find_map(unlinked).map(|other| [src, dst, src, other].map(visit)));
            }
            due = due.fract();
        }
        questions
    }
}
