//! Edge events, held as columns.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A node's dense number. Nodes are numbered from 0 as they first appear.
pub type Node = u32;

/// An id in one word: an integer stands for itself, anything else for its place in the table of ids.
pub(crate) type Key = i64;

/// The length that a list by node needs to hold all of these.
pub(crate) fn room_for(nodes: &[Node]) -> usize {
    nodes.iter().copied().max().map_or(0, |highest| highest as usize + 1)
}

/// A point in time, as a count of ticks.
pub type Time = i64;

/// An ordered pair of nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Pair {
    /// The source.
    pub src: Node,
    /// The destination.
    pub dst: Node,
}

impl Pair {
    /// The pair as one number that sorts as the pair does.
    pub(crate) fn packed(self) -> u64 {
        (u64::from(self.src) << 32) | u64::from(self.dst)
    }

    pub(crate) fn unpack(packed: u64) -> Self {
        Self { src: (packed >> 32) as Node, dst: packed as Node }
    }
}

/// Events in time order, one column a field.
///
/// Weights, labels and features are empty unless the data has them and a model
/// [asks](crate::models::Needs) for them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Events<Id = Node> {
    /// Each event's source.
    pub src: Vec<Id>,
    /// Each event's destination.
    pub dst: Vec<Id>,
    /// Each event's time.
    pub time: Vec<Time>,
    /// Each event's weight.
    pub weights: Vec<f64>,
    /// Each event's label.
    pub labels: Vec<f64>,
    /// Each event's features in turn, [`feature_width`](Self::feature_width) values an event.
    pub features: Vec<f32>,
}

impl<Id: Copy> Events<Id> {
    /// The number of events.
    pub fn len(&self) -> usize {
        self.time.len()
    }

    /// Whether there is no event.
    pub fn is_empty(&self) -> bool {
        self.time.is_empty()
    }

    /// The number of features that each event has.
    pub fn feature_width(&self) -> usize {
        self.features.len().checked_div(self.len()).unwrap_or(0)
    }

    pub(crate) fn slice(&self, rows: Range<usize>) -> Self {
        fn cut<T: Copy>(column: &[T], len: usize, rows: &Range<usize>) -> Vec<T> {
            let width = column.len().checked_div(len).unwrap_or(0);
            column[rows.start * width..rows.end * width].to_vec()
        }
        Self {
            src: cut(&self.src, self.len(), &rows),
            dst: cut(&self.dst, self.len(), &rows),
            time: cut(&self.time, self.len(), &rows),
            weights: cut(&self.weights, self.len(), &rows),
            labels: cut(&self.labels, self.len(), &rows),
            features: cut(&self.features, self.len(), &rows),
        }
    }

    /// The given rows, in the given order.
    pub(crate) fn take(&self, rows: &[usize]) -> Self {
        fn pick<T: Copy>(column: &[T], len: usize, rows: &[usize]) -> Vec<T> {
            match column.len().checked_div(len).unwrap_or(0) {
                0 => Vec::new(),
                1 => rows.iter().map(|&row| column[row]).collect(),
                width => rows.iter().flat_map(|row| &column[row * width..][..width]).copied().collect(),
            }
        }
        Self {
            src: pick(&self.src, self.len(), rows),
            dst: pick(&self.dst, self.len(), rows),
            time: pick(&self.time, self.len(), rows),
            weights: pick(&self.weights, self.len(), rows),
            labels: pick(&self.labels, self.len(), rows),
            features: pick(&self.features, self.len(), rows),
        }
    }

    pub(crate) fn reserve(&mut self, rows: usize) {
        self.src.reserve(rows);
        self.dst.reserve(rows);
        self.time.reserve(rows);
    }

    /// Puts the events in time order, with equal times in their present order.
    pub(crate) fn sort(&mut self) {
        if !self.time.is_sorted() {
            let mut order: Vec<(Time, usize)> = self.time.iter().copied().zip(0..).collect();
            order.sort_by_key(|&(time, _)| time);
            *self = self.take(&order.into_iter().map(|(_, row)| row).collect::<Vec<_>>());
        }
    }

    pub(crate) fn append(&mut self, mut later: Self) {
        if self.time.capacity() == 0 {
            *self = later;
            return;
        }
        self.src.append(&mut later.src);
        self.dst.append(&mut later.dst);
        self.time.append(&mut later.time);
        self.weights.append(&mut later.weights);
        self.labels.append(&mut later.labels);
        self.features.append(&mut later.features);
    }
}

impl<Id> Events<Id> {
    pub(crate) fn renamed<New>(self, name: impl Fn(&Id) -> New) -> Events<New> {
        let (src, dst) = (self.src.iter().map(&name).collect(), self.dst.iter().map(&name).collect());
        self.with_ends(src, dst)
    }

    /// The same events with their ends named another way.
    pub(crate) fn with_ends<New>(self, src: Vec<New>, dst: Vec<New>) -> Events<New> {
        let Self { time, weights, labels, features, .. } = self;
        Events { src, dst, time, weights, labels, features }
    }
}

impl Events {
    /// Each event's pair.
    pub fn pairs(&self) -> impl ExactSizeIterator<Item = Pair> + '_ {
        self.src.iter().zip(&self.dst).map(|(&src, &dst)| Pair { src, dst })
    }

    /// Appends an event that has no weight, label or features.
    pub(crate) fn push(&mut self, pair: Pair, time: Time) {
        self.src.push(pair.src);
        self.dst.push(pair.dst);
        self.time.push(time);
    }

    pub(crate) fn pair(&self, row: usize) -> Pair {
        Pair { src: self.src[row], dst: self.dst[row] }
    }

    /// Each event followed by its reverse, unless it is a self-loop, and the row that each came from.
    pub(crate) fn mirrored(&self) -> (Self, Vec<usize>) {
        let copies = |(row, pair): (usize, Pair)| std::iter::repeat_n(row, 1 + usize::from(pair.src != pair.dst));
        let rows: Vec<usize> = self.pairs().enumerate().flat_map(copies).collect();
        let mut both = self.take(&rows);
        for at in (1..rows.len()).filter(|&at| rows[at] == rows[at - 1]) {
            std::mem::swap(&mut both.src[at], &mut both.dst[at]);
        }
        (both, rows)
    }
}

/// A row that takes back one copy of an event.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Retraction {
    pub src: Key,
    pub dst: Key,
    pub time: Time,
    /// From when it is known, if the row says.
    pub at: Option<Time>,
    /// How many of the events that it arrived with came before it.
    pub after: usize,
}

/// The times that an interval covers: `start` is included and `end` is not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bounds {
    /// The earliest time in the interval.
    pub start: Time,
    /// The first time after the interval.
    pub end: Time,
}
